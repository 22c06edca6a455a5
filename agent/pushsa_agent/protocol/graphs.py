"""A stretch of the schedule: who sends to whom in each round, and with what weight."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats, Integers, ranges


@dataclass(slots=True)
class Neighbourhood:
    """One agent's view of one round."""

    senders: list[int]  # ascending, the agent itself among them
    weights: Floats  # one for each sender
    receivers: list[int]  # without the agent itself
    shares: list[float]  # one for each receiver
    is_alone: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_alone = len(self.senders) == 1 and not self.receivers and bool(self.weights[0] == 1)


class Graphs(NamedTuple):
    """Each distinct graph is listed once. Arcs are sorted by graph, target and source.

    Every agent has a self-arc in every graph.
    """

    of_round: Integers
    graph: Integers
    source: Integers
    target: Integers
    weight: Floats

    def bounds(self) -> Integers:
        """Graph g owns the arcs from bounds[g] up to bounds[g + 1]."""
        return np.searchsorted(self.graph, np.arange(self.graph[-1] + 2, dtype=self.graph.dtype))

    def messages(self) -> Integers:
        """In each round. An agent sends none to itself."""
        counts: Integers = np.diff(self.bounds()) - (self.target[-1] + 1)
        return counts[self.of_round]

    def only(self, graphs: Integers, bounds: Integers) -> "Graphs":
        """These graphs, one a round."""
        starts, ends = bounds[graphs], bounds[graphs + 1]
        arcs, rounds = ranges(starts, ends), np.arange(len(graphs))
        graph = np.repeat(rounds.astype(np.int32), ends - starts)
        return Graphs(rounds, graph, self.source[arcs], self.target[arcs], self.weight[arcs])

    def split(self, agents: int) -> Iterator["Graphs"]:
        """For each agent in turn, the arcs that touch it."""
        between = np.flatnonzero(self.source != self.target)
        arcs = np.concatenate([np.arange(len(self.target)), between])
        owners = np.concatenate([self.target, self.source[between]])
        arcs = arcs[np.lexsort((arcs, owners))]
        for own in np.split(arcs, np.cumsum(np.bincount(owners, minlength=agents))[:-1]):
            yield Graphs._make([self.of_round, *(column[own] for column in self[1:])])

    def neighbourhoods(self, agent: int) -> list[Neighbourhood]:
        """The agent's view of each round."""
        edges = np.arange(self.graph[-1] + 2)
        inward = self.target == agent
        outward = (self.source == agent) & ~inward
        ins = np.searchsorted(self.graph[inward], edges).tolist()
        outs = np.searchsorted(self.graph[outward], edges).tolist()
        senders, weights = self.source[inward].tolist(), self.weight[inward]
        receivers, shares = self.target[outward].tolist(), self.weight[outward].tolist()
        distinct = [
            Neighbourhood(senders[a:b], weights[a:b], receivers[c:d], shares[c:d])
            for a, b, c, d in zip(ins, ins[1:], outs, outs[1:], strict=False)
        ]
        return [distinct[graph] for graph in self.of_round.tolist()]
