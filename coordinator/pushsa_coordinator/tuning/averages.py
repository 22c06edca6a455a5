"""The answer of a run with fixed steps, and its 95% interval, from its running sum alone."""

import numpy as np

from pushsa_agent.arrays import NORMAL_QUANTILE, Floats
from pushsa_coordinator.tuning.intervals import around

# The 97.5% point of W(1) / √∫ (W(s) − s W(1))² ds (Abadir and Paruolo, 1997).
_RANDOM_SCALING_QUANTILE = 6.747
_ROUNDING = 1e-10  # of a long sum, which is all the error that a problem with no noise has
_MANY_REPLICAS = 10


def last_estimate(theta: Floats, push_weight: Floats) -> Floats:
    """Σ θ̃ / Σ y for each replica, which is the plain mean where y = 1."""
    estimate: Floats = np.einsum("rnk,n->rk", theta, push_weight) / push_weight.sum()
    return estimate


def averaged_estimate(rounds: Floats, totals: Floats) -> Floats:
    """The mean term of the running sum, between the first and last of these rounds."""
    estimate: Floats = (totals[-1] - totals[0]) / (rounds[-1] - rounds[0])
    return estimate


def interval(rounds: Floats, totals: Floats) -> Floats:
    """By random scaling: how far the sum strays from a straight line sets the width."""
    since, estimate = rounds - rounds[0], averaged_estimate(rounds, totals)
    bridge = totals - totals[0] - np.multiply.outer(since, estimate)
    spread = np.sqrt(np.trapezoid(bridge**2, since, axis=0) / since[-1] ** 3)
    return _around(estimate, _RANDOM_SCALING_QUANTILE * spread)


def pooled_interval(rounds: Floats, totals: Floats, steps: Floats) -> Floats:
    """For the mean over replicas. `steps` has the typical one between each two rounds.

    A chain with memory biases every replica alike, in proportion to the step, and more replicas do
    not shrink that. So the interval reaches as far as where the terms head for at a step of zero.
    """
    if totals.shape[1] < _MANY_REPLICAS:
        return interval(rounds, totals.mean(axis=1))
    lengths = np.diff(rounds)
    mean_step = np.average(steps, weights=lengths)
    slope = (steps - mean_step) / (lengths @ (steps - mean_step) ** 2)
    estimates = averaged_estimate(rounds, totals)
    extrapolated = estimates - mean_step * np.einsum("t,trk->rk", slope, np.diff(totals, axis=0))
    both = _mean_interval(estimates), _mean_interval(extrapolated)
    return np.stack([np.minimum(*both)[:, 0], np.maximum(*both)[:, 1]], axis=-1)


def _mean_interval(values: Floats) -> Floats:
    """Student's. The first two terms of its quantile's series are within 2% from 10 values on."""
    count, z = len(values), NORMAL_QUANTILE
    quantile = z + (z**3 + z) / (4 * (count - 1))
    return _around(values.mean(axis=0), quantile * values.std(axis=0, ddof=1) / np.sqrt(count))


def _around(centre: Floats, half_width: Floats) -> Floats:
    return around(centre, np.maximum(half_width, _ROUNDING * abs(centre)))
