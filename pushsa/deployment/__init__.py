"""A cluster on many machines: the files that `pushsa deploy` writes, and running from them."""
