"""Sweeps: one experiment, run for every combination of some values."""
