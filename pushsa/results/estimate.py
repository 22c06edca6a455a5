"""The run's answer, and its 95% interval, from the recorded path alone."""

import numpy as np

from pushsa_agent.arrays import Floats

# The 97.5% point of W(1) / √∫ (W(s) − s W(1))² ds (Abadir and Paruolo, 1997).
_RANDOM_SCALING_QUANTILE = 6.747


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
    half_width = _RANDOM_SCALING_QUANTILE * spread
    return np.stack([estimate - half_width, estimate + half_width], axis=-1)
