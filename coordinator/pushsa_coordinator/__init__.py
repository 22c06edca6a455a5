"""The coordinator, oracle and collector of a pushsa cluster, and the launchers."""
