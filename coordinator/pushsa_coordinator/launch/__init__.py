"""Starting, watching and restarting the processes of a run: on this machine, or on Ray."""
