"""Functions of the Python interface that join several layers."""
