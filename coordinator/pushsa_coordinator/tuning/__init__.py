"""What the collector makes of the agents' sums: the next stretch, and the answer."""
