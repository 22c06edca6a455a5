"""Every decision about a run, made once."""
