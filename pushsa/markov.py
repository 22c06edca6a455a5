"""The long run of a sparse row-stochastic matrix."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from pushsa_agent.arrays import Floats, Integers


def reachable(matrix: Any, starts: Integers) -> Any:
    """A mask of the nodes that some start leads to."""
    steps = scipy.sparse.csgraph.dijkstra(matrix, indices=starts, unweighted=True, min_only=True)
    return np.isfinite(steps)


class LongRun:
    """Pinning one node of each closed class makes I − P invertible; one LU then serves twice."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix = scipy.sparse.csr_array(matrix)
        count, self.labels = scipy.sparse.csgraph.connected_components(matrix, connection="strong")
        source, target = (self.labels[ends] for ends in matrix.nonzero())
        closed = np.setdiff1d(np.arange(count), source[source != target])
        # The heaviest node is returned to soonest, which keeps the system well conditioned.
        mass = np.ones(matrix.shape[0])
        for _ in range(16):
            mass = (mass + mass @ matrix) / 2
        heaviest_first = np.argsort(-mass, kind="stable")
        first_of_class = np.unique(self.labels[heaviest_first], return_index=True)[1]
        self.pins: Integers = heaviest_first[first_of_class[closed]]
        self._free = np.ones(len(mass))
        self._free[self.pins] = 0

    @cached_property
    def _factors(self) -> Any:
        stopped = self.matrix @ scipy.sparse.diags_array(self._free)
        return scipy.sparse.linalg.splu(
            scipy.sparse.csc_array(scipy.sparse.eye_array(len(self._free)) - stopped)
        )

    def law(self, pins: Integers) -> Floats:
        """The stationary laws of the pins' classes, side by side: each sums to 1."""
        once = np.zeros(len(self._free))
        once[pins] = 1
        visits = self._factors.solve(once, trans="T")  # between two returns to the pin
        visits = np.where(np.isin(self.labels, self.labels[pins]), np.maximum(visits, 0), 0)
        totals = np.bincount(self.labels, visits)[self.labels]
        law: Floats = visits / np.where(totals > 0, totals, 1)
        return law

    def accumulate(self, values: Floats, backwards: bool = False) -> Floats:
        """A solution of u = values + P u, or with Pᵀ, for values that leave it one."""
        solution: Floats = self._factors.solve(values, trans="T" if backwards else "N")
        return solution

    def period(self, pin: int) -> int:
        depth = scipy.sparse.csgraph.dijkstra(self.matrix, indices=pin, unweighted=True)
        source, target = self.matrix.nonzero()
        inside = np.isfinite(depth[source])
        return int(np.gcd.reduce((depth[source[inside]] + 1 - depth[target[inside]]).astype(int)))
