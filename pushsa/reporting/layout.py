"""Where to draw the nodes of a small network. NetworkX's layout takes far longer to load."""

import numpy as np
import scipy

from pushsa.reporting.charts import DIAGRAM_WIDTH
from pushsa_agent.arrays import Floats, Integers

_ITERATIONS = 80


def node_positions(nodes: int, source: Integers, target: Integers) -> Floats:
    """Around the origin, with distances near to the number of hops."""
    turn = 2 * np.pi * np.arange(nodes) / nodes
    positions = np.column_stack([np.sin(turn), np.cos(turn)])
    graph = scipy.sparse.csr_array((np.ones(len(source)), (source, target)), shape=(nodes, nodes))
    hops = scipy.sparse.csgraph.shortest_path(graph, directed=False, unweighted=True)
    # A dense network has no shape to show, and one in pieces has no distances.
    if np.isfinite(hops).all() and (hops == 1).sum() < 0.4 * nodes * (nodes - 1):
        positions = _minimise_stress(hops, _principal_axes(hops) + 0.1 * positions)
    positions -= (positions.max(axis=0) + positions.min(axis=0)) / 2
    positions /= max(*np.ptp(positions, axis=0) / (DIAGRAM_WIDTH, 1), 1e-9)
    return positions


def _principal_axes(hops: Floats) -> Floats:
    """Classical multidimensional scaling."""
    centring = np.eye(len(hops)) - 1 / len(hops)
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    axes: Floats = vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0))
    return axes


def _minimise_stress(hops: Floats, positions: Floats) -> Floats:
    """Stress majorisation, with each pair weighted by 1 / hops²."""
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    solver = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    for _ in range(_ITERATIONS):
        points = positions[:, 0] + 1j * positions[:, 1]
        pull = weights * hops / abs(points - points[:, None]).clip(1e-9)
        positions = solver @ (pull.sum(axis=1)[:, None] * positions - pull @ positions)
    return positions
