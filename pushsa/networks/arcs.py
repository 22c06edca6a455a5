"""Many directed graphs on the same agents, as one sorted list of arcs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pushsa_agent.arrays import Floats, Integers


@dataclass(frozen=True)
class Arcs:
    """Sorted by graph, target and source, with no repeats, and with every self-arc."""

    agents: int
    graphs: int
    graph: Integers
    source: Integers
    target: Integers
    given: Floats | None = None  # the user's weights; NaN on implied self-arcs

    @classmethod
    def of(
        cls,
        agents: int,
        source: ArrayLike,
        target: ArrayLike,
        graph: ArrayLike = 0,
        graphs: int = 1,
        given: Floats | None = None,
    ) -> "Arcs":
        listed = (np.asarray(graph, np.int64) * agents + np.asarray(target, np.int64)) * agents
        listed = listed + np.asarray(source, np.int64)
        nodes = np.arange(graphs * agents)
        keys = np.concatenate([listed.ravel(), nodes * agents + nodes % agents])
        if given is None:
            keys.sort()
            keys = keys[np.diff(keys, prepend=-1) != 0]
        else:
            keys, first = np.unique(keys, return_index=True)
            given = np.concatenate([given, np.full(len(nodes), np.nan)])[first]
        columns = np.unravel_index(keys, (graphs, agents, agents))
        graph, target, source = (column.astype(np.int32) for column in columns)
        return cls(agents, graphs, graph, source, target, given)

    @property
    def head(self) -> Integers:
        """Each arc's target, numbered apart for every graph."""
        return self.graph.astype(np.int64) * self.agents + self.target

    @property
    def tail(self) -> Integers:
        return self.graph.astype(np.int64) * self.agents + self.source

    def one_way(self) -> Integers:
        """The arcs that have no twin in the other direction."""
        forward = self.head * self.agents + self.source
        return np.flatnonzero(~np.isin(self.tail * self.agents + self.target, forward))

    def union(self) -> "Arcs":
        return self if self.graphs == 1 else Arcs.of(self.agents, self.source, self.target)
