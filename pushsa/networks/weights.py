"""The weight on each arc. The coordinator loads this, so it needs only NumPy."""

import numpy as np

from pushsa.networks.arcs import Arcs
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.learning.algorithm import Side

_SINKHORN_WORK = 200_000_000  # arcs visited
_SINKHORN_SWEEPS = 20_000


def summed_over(arcs: Arcs, side: Side) -> Integers:
    """The node at which each arc counts towards a sum of 1."""
    return arcs.head if side == "row" else arcs.tail


def uniform(arcs: Arcs, side: Side) -> Floats:
    node = summed_over(arcs, side)
    return 1 / np.bincount(node)[node]


def metropolis(arcs: Arcs, side: Side) -> Floats:
    degree = np.bincount(arcs.head)
    between = 1 / np.maximum(degree[arcs.head], degree[arcs.tail])
    return _fill_self_arcs(arcs, np.where(arcs.source == arcs.target, np.nan, between), side)


def balanced(arcs: Arcs, side: Side) -> Floats:
    """Sinkhorn's scaling. The rule's own side is scaled last, so it is exact even if cut short."""
    exact, other = (arcs.head, arcs.tail) if side == "row" else (arcs.tail, arcs.head)
    weight = uniform(arcs, side)
    for _ in range(min(_SINKHORN_SWEEPS, _SINKHORN_WORK // len(weight))):
        sums = np.bincount(other, weight)
        if abs(sums - 1).max() < 1e-13:
            break
        weight /= sums[other]
        weight /= np.bincount(exact, weight)[exact]
    return weight


def given(arcs: Arcs, side: Side) -> Floats:
    assert arcs.given is not None
    return _fill_self_arcs(arcs, arcs.given, side)


def _fill_self_arcs(arcs: Arcs, weight: Floats, side: Side) -> Floats:
    node = summed_over(arcs, side)
    return np.where(np.isnan(weight), 1 - np.bincount(node, np.nan_to_num(weight))[node], weight)


BY_NAME = {"uniform": uniform, "metropolis": metropolis, "balanced": balanced, "file": given}
