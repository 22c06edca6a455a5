"""`--serve`: a page, JSON, metrics and health for a run that is going on."""
