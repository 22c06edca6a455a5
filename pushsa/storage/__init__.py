"""The run folder: writing it, and checking it."""
