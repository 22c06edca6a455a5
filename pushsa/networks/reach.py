"""How long it takes a repeating schedule to connect everyone: the window L and the diameter."""

from bisect import bisect_left
from typing import Any

import numpy as np
import scipy

from pushsa.networks.topology import Cycle
from pushsa_agent.arrays import Integers, ranges

_BATCH_ARCS = 200_000
_DIAMETER_WORK = 30_000_000
_MAX_WINDOWS = 256
_MAX_ALL_PAIRS_AGENTS = 1_000


class Reach:
    """For a cycle whose union is strongly connected. Rounds are those that communicate."""

    def __init__(self, cycle: Cycle) -> None:
        arcs, between = cycle.arcs, cycle.arcs.source != cycle.arcs.target
        self._agents, self._order = arcs.agents, cycle.order
        self._source, self._target = arcs.source[between], arcs.target[between]
        self._bounds = np.searchsorted(arcs.graph[between], np.arange(arcs.graphs + 1))
        sizes = np.diff(self._bounds)[cycle.order]
        self._arcs_per_round, busy = float(sizes.mean()), np.flatnonzero(sizes)
        self._busy = np.r_[busy, busy + len(sizes), busy + 2 * len(sizes)]  # rounds with any arc

    def _unions(self, firsts: Integers | list[int], length: int) -> Any:
        """The union of each window's graphs, side by side in one sparse matrix."""
        starts, ends = (self._busy.searchsorted(np.add(firsts, n)) for n in (0, length))
        graphs = self._order[self._busy[ranges(starts, ends)] % len(self._order)]
        sizes = self._bounds[graphs + 1] - self._bounds[graphs]
        arcs = ranges(self._bounds[graphs], self._bounds[graphs + 1])
        shift = (np.arange(len(firsts)) * self._agents).repeat(ends - starts).repeat(sizes)
        nodes = self._source[arcs] + shift, self._target[arcs] + shift
        return scipy.sparse.csr_array(
            (np.ones(len(arcs)), nodes), shape=(len(firsts) * self._agents,) * 2
        )

    def _connect(self, firsts: Integers | list[int], length: int) -> bool:
        parts = scipy.sparse.csgraph.connected_components(
            self._unions(firsts, length), connection="strong"
        )[0]
        return bool(parts == len(firsts))

    def _shortest(self, firsts: Integers | list[int], at_least: int) -> int:
        """The least length at which all these windows are strongly connected."""
        enough = at_least
        while not self._connect(firsts, enough):
            at_least, enough = enough + 1, min(2 * enough, len(self._order))
        lengths = range(at_least, enough)
        return at_least + bisect_left(lengths, True, key=lambda n: self._connect(firsts, n))

    def window(self) -> int:
        """The least L such that any L rounds in a row are together strongly connected."""
        period, length, first = len(self._order), self._shortest([0], 1), 1
        while first < period and length < period:
            batch = 1 + int(_BATCH_ARCS / (2 * length * self._arcs_per_round + self._agents))
            firsts = np.arange(first, min(first + min(batch, first), period))
            length = self._shortest(firsts, length)
            first = self._first_start_too_late(int(firsts[-1]), length)
        return length

    def _first_start_too_late(self, first: int, length: int) -> int:
        """Every start from which this window's end is still enough needs no test of its own."""
        end = first + length
        starts = range(first, end)
        return first + bisect_left(starts, True, key=lambda s: not self._connect([s], end - s))

    def diameter(self, window: int) -> tuple[int, bool]:
        """The largest diameter of a window's union, and whether that is exact or only a bound."""
        agents, period = self._agents, len(self._order)
        windows = 1 if window == period else period
        if windows > _MAX_WINDOWS:
            return agents - 1, False
        work = windows * agents * window * self._arcs_per_round
        is_exact, longest = work <= _DIAMETER_WORK and agents <= _MAX_ALL_PAIRS_AGENTS, 0.0
        for first in range(windows):
            graph = self._unions([first], window)
            if is_exact:
                longest = max(
                    longest, scipy.sparse.csgraph.shortest_path(graph, unweighted=True).max()
                )
            else:  # any path can go by way of agent 0
                ways = (
                    scipy.sparse.csgraph.shortest_path(g, unweighted=True, indices=0)
                    for g in (graph, graph.T)
                )
                longest = max(longest, sum(way.max() for way in ways))
        return min(int(longest), agents - 1), is_exact
