"""The same work, written without pushsa."""
