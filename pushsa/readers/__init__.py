"""Reading the files that an experiment names."""
