"""The mean-square error, in advance."""
