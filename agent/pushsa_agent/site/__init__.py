"""A deployed process: the files that `pushsa deploy` gave it, and how an agent starts from them."""
