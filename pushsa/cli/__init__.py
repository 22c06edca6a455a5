"""The `pushsa` command."""
