"""Where to draw the nodes of a small network."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from pushsa.reporting.charts import WIDEST
from pushsa_agent.arrays import Floats, Integers

_SWEEPS = 80


def places(nodes: int, source: Integers, target: Integers) -> Floats:
    """Around the origin, with distances near to the number of hops."""
    turn = 2 * np.pi * np.arange(nodes) / nodes
    found = np.column_stack([np.sin(turn), np.cos(turn)])
    graph = csr_array((np.ones(len(source)), (source, target)), shape=(nodes, nodes))
    hops = shortest_path(graph, directed=False, unweighted=True)
    # A dense network has no shape to show, and one in pieces has no distances.
    if np.isfinite(hops).all() and (hops == 1).sum() < 0.4 * nodes * (nodes - 1):
        found = _least_stress(hops, _principal_axes(hops) + 0.1 * found)
    found -= (found.max(axis=0) + found.min(axis=0)) / 2
    found /= max(*np.ptp(found, axis=0) / (WIDEST, 1), 1e-9)
    return found


def _principal_axes(hops: Floats) -> Floats:
    """Classical multidimensional scaling."""
    centring = np.eye(len(hops)) - 1 / len(hops)
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    axes: Floats = vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0))
    return axes


def _least_stress(hops: Floats, found: Floats) -> Floats:
    """Stress majorisation, with each pair weighted by 1 / hops²."""
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    solver = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    for _ in range(_SWEEPS):
        points = found[:, 0] + 1j * found[:, 1]
        pull = weights * hops / abs(points - points[:, None]).clip(1e-9)
        found = solver @ (pull.sum(axis=1)[:, None] * found - pull @ found)
    return found
