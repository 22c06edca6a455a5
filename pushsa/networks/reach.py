"""How long it takes a repeating schedule to connect everyone: the window L and the diameter."""

from bisect import bisect_left

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from pushsa.networks.network import components
from pushsa.networks.topology import Cycle
from pushsa_agent.arrays import Integers

_EXACT_DIAMETER_WORK = 30_000_000
_MAX_WINDOWS = 256


class Reach:
    """For a cycle whose union is strongly connected. Rounds are those that communicate."""

    def __init__(self, cycle: Cycle) -> None:
        self._arcs, self._order = cycle.arcs, cycle.order
        self._bounds = np.searchsorted(cycle.arcs.graph, np.arange(cycle.arcs.graphs + 1))
        self._between = np.flatnonzero(cycle.arcs.source != cycle.arcs.target)
        self._bounds = np.searchsorted(self._between, self._bounds)

    def _union(self, first: int, end: int) -> tuple[Integers, Integers]:
        used = np.unique(self._order[np.arange(first, end) % len(self._order)])
        sizes = self._bounds[used + 1] - self._bounds[used]
        offsets = np.repeat(self._bounds[used + 1] - np.cumsum(sizes), sizes)
        arcs = self._between[np.arange(sizes.sum()) + offsets]
        return self._arcs.source[arcs], self._arcs.target[arcs]

    def _connects(self, first: int, end: int) -> bool:
        return not components(self._arcs.agents, *self._union(first, end)).any()

    def window(self) -> int:
        """The least L such that any L rounds in a row are together strongly connected."""
        period, length, first = len(self._order), 1, 0
        while first < period and length < period:
            if not self._connects(first, first + length):
                longer = range(length + 1, period + 1)
                length = longer[
                    bisect_left(longer, True, key=lambda n: self._connects(first, first + n))
                ]
            # Every start from which this window's end is still enough needs no test of its own.
            end = first + length
            first += 1 + bisect_left(
                range(first + 1, end), True, key=lambda s: not self._connects(s, end)
            )
        return length

    def diameter(self, window: int) -> tuple[int, bool]:
        """The largest diameter of a window's union, and whether that is exact or a bound."""
        agents, period = self._arcs.agents, len(self._order)
        windows = 1 if window == period else period
        if windows > _MAX_WINDOWS:
            return agents - 1, False
        exact = windows * agents * len(self._between) * window / period <= _EXACT_DIAMETER_WORK
        longest = 0
        for first in range(windows):
            ends = self._union(first, first + window)
            graph = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(agents, agents))
            if exact and agents <= 1_000:
                longest = max(longest, int(shortest_path(graph, unweighted=True).max()))
            else:  # any path can go by way of agent 0
                ways = (shortest_path(g, unweighted=True, indices=0) for g in (graph, graph.T))
                longest, exact = max(longest, sum(int(way.max()) for way in ways)), False
        return min(longest, agents - 1), exact
