"""The coordinator, the oracle and the collector. Nothing here touches a socket or a clock."""
