"""The arithmetic of a round: rules, drifts and running sums."""
