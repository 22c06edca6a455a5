"""The experiment: its keys, and reading it."""
