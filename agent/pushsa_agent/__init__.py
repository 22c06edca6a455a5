"""One node of a pushsa cluster: update rules, the wire protocol and the agent process."""
