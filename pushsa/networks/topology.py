"""The two ways in which a network changes: it repeats, or it is drawn anew each round."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pushsa.networks.arcs import Arcs
from pushsa_agent.arrays import Floats, Integers


@dataclass(frozen=True)
class Cycle:
    arcs: Arcs
    order: Integers  # the graph of each round of the period

    @classmethod
    def through(cls, arcs: Arcs) -> "Cycle":
        return cls(arcs, np.arange(arcs.graphs))

    @property
    def agents(self) -> int:
        return self.arcs.agents

    def union(self) -> Arcs:
        return self.arcs.union()


@dataclass(frozen=True)
class Drawn(ABC):
    agents: int

    @property
    @abstractmethod
    def two_way(self) -> bool: ...

    @property
    @abstractmethod
    def work_per_round(self) -> float: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, rounds: int) -> Arcs: ...

    def union(self) -> Arcs | None:
        """Every arc that can occur; None if all can, and all agents are alike."""
        return None


@dataclass(frozen=True)
class RandomArcs(Drawn):
    probability: float

    @property
    def two_way(self) -> bool:
        return self.probability == 1

    @property
    def work_per_round(self) -> float:
        return self.agents * (1 + self.probability * self.agents)

    def draw(self, rng: np.random.Generator, rounds: int) -> Arcs:
        # The gaps between successes are geometric, so the N² failures cost nothing.
        slots = rounds * self.agents**2
        batch = int(1.1 * slots * self.probability) + 64
        chosen = np.array([-1])
        while chosen[-1] < slots:
            gaps = np.minimum(rng.geometric(self.probability, batch), slots + 1)
            chosen = np.concatenate([chosen, chosen[-1] + np.cumsum(gaps)])
        shape = rounds, self.agents, self.agents
        graph, target, source = np.unravel_index(chosen[1:][chosen[1:] < slots], shape)
        return Arcs.of(self.agents, source, target, graph, rounds)


@dataclass(frozen=True)
class Gossip(Drawn):
    @property
    def two_way(self) -> bool:
        return True

    @property
    def work_per_round(self) -> float:
        return self.agents

    def draw(self, rng: np.random.Generator, rounds: int) -> Arcs:
        one = rng.integers(self.agents, size=rounds)
        other = (one + rng.integers(1, max(self.agents, 2), size=rounds)) % self.agents
        return Arcs.of(self.agents, [one, other], [other, one], np.arange(rounds), rounds)


@dataclass(frozen=True)
class ChanceArcs(Drawn):
    """Each listed link is there with its own probability; an undirected one, both ways at once."""

    source: Integers
    target: Integers
    probability: Floats
    directed: bool

    @property
    def two_way(self) -> bool:
        return not self.directed

    @property
    def work_per_round(self) -> float:
        return self.agents + len(self.source)

    def draw(self, rng: np.random.Generator, rounds: int) -> Arcs:
        graph, link = np.nonzero(rng.random((rounds, len(self.source))) < self.probability)
        return self._arcs(link, graph, rounds)

    def union(self) -> Arcs:
        return self._arcs(np.arange(len(self.source)), np.array(0), 1)

    def _arcs(self, link: Integers, graph: Integers, graphs: int) -> Arcs:
        ends = np.array([self.source[link], self.target[link]])
        source, target = ends if self.directed else (ends, ends[::-1])
        return Arcs.of(self.agents, source, target, graph, graphs)


Topology = Cycle | Drawn
