"""ZeroMQ with CURVE, the datagrams of lossy links, and the loop that a process runs."""
