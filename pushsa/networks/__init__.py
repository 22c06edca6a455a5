"""Who talks to whom, and with what weights."""
