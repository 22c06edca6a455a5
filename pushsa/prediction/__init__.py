"""What a run will do: the paper's assumptions and bounds, the forecast, and baselines."""
