"""The experiment: its keys, and reading and writing it."""
