"""What is known before a run: θ*, the default step, and whether the run can work."""
