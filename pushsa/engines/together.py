"""The NumPy engine: one learner holds the paths of all agents, on links that lose nothing."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import scipy

from pushsa.engines.engine import Rounds
from pushsa.networks.schedules import Mixing, mixings
from pushsa_agent.arrays import Floats, Integers, Samples, State
from pushsa_agent.learning.algorithm import Heard, Inbox, Payload, by_count
from pushsa_agent.learning.divergence import CEILING, require_below
from pushsa_agent.learning.learner import Reading
from pushsa_agent.protocol.agent import AgentJob
from pushsa_agent.protocol.graphs import Graphs
from pushsa_coordinator.services.interfaces import Checkpoint

_DENSE_ENTRIES = 2**11
_KEPT_ENTRIES = 2**24  # in the tables of graphs that come again


class Senders:
    """One round's graph, as tables of (senders, paths). They are made only if a rule asks."""

    def __init__(self, mixing: Mixing, replicas: int) -> None:
        self.mixing, self.replicas = mixing, replicas

    def _table(self, by_arc: Any, filler: float) -> Any:
        target = self.mixing.target
        place = np.arange(len(target)) - np.searchsorted(target, target)
        table = np.full((place.max() + 1, target[-1] + 1), filler, by_arc.dtype)
        table[place, target] = by_arc
        return table.repeat(self.replicas, axis=1)

    @cached_property
    def agents(self) -> Integers:
        return self._table(self.mixing.source.astype(int), -1)  # type: ignore[no-any-return]

    @cached_property
    def weights(self) -> Floats:
        return self._table(self.mixing.weight, 0)  # type: ignore[no-any-return]

    @cached_property
    def paths(self) -> Integers:
        """Each sender's path of the same replica, or −1."""
        replica = np.arange(self.agents.shape[1]) % self.replicas
        return np.where(self.agents >= 0, self.agents * self.replicas + replica, -1)

    @cached_property
    def parts(self) -> list[tuple[Integers | None, Integers, Floats, Integers]]:
        """The paths with each number of senders, and their part of the three tables."""
        return [
            (paths, self.paths[part], self.weights[part], self.agents[part])
            for count, paths in by_count(self.agents)
            for part in [np.s_[:count, slice(None) if paths is None else paths]]
        ]

    @cached_property
    def matrix(self) -> Any:
        source, target, weight = self.mixing
        agents = int(target[-1]) + 1
        if agents**2 > _DENSE_ENTRIES + 8 * len(weight):
            firsts = np.searchsorted(target, np.arange(agents + 1, dtype=target.dtype))
            return scipy.sparse.csr_array((weight, source, firsts), shape=(agents, agents))
        matrix = np.zeros((agents, agents))
        matrix[target, source] = weight
        return matrix


class MixingInbox(Inbox):
    def __init__(self, sent: Payload, senders: Senders) -> None:
        self._sent, self._senders = sent, senders

    def weighted_sum(self) -> Payload:
        matrix = self._senders.matrix
        return {
            name: matrix.dot(sent.reshape(matrix.shape[0], -1)).reshape(sent.shape)
            for name, sent in self._sent.items()
        }

    def payloads(self) -> Payload:
        return {name: sent.take(self._senders.paths, 0) for name, sent in self._sent.items()}

    def parts(self) -> Iterator[Heard]:
        for paths, sources, weights, senders in self._senders.parts:
            payloads = {name: sent.take(sources, 0) for name, sent in self._sent.items()}
            yield Heard(paths, payloads, weights, senders)

    def weights(self) -> Floats:
        return self._senders.weights

    def senders(self) -> Integers:
        return self._senders.agents


def _square(values: Floats) -> float:
    """A quick bound on the largest, which spares most rounds a search."""
    return float(values.dot(values))


def by_path(samples: Samples) -> Samples:
    """From (round, batch, replica, agent) to (round, batch, path)."""
    return samples.swapaxes(2, 3).reshape(*samples.shape[:2], -1, *samples.shape[4:])


class TogetherEngine:
    def __init__(self, agents: int, job: AgentJob, checkpoint: Checkpoint) -> None:
        learning, own_samples = job.learning, job.own_samples
        self._agents, self._replicas, self._own_samples = agents, learning.replicas, own_samples
        self._learner = learning.learner(range(agents))
        self._arcs: tuple[Any, ...] = ()
        self._kept: dict[int, Senders] = {}
        self.tune, self.sums = self._learner.tune, self._learner.sums
        if checkpoint.learners:
            self._learner.restore(checkpoint.learners)

    @property
    def agent(self) -> int | None:
        return self._learner.drift.agent

    def advance(self, rounds: Rounds) -> Iterator[int]:
        learner, (first, graphs, samples, steps, _) = self._learner, rounds
        prepared = learner.drift.prepare(by_path(samples) if self._own_samples else samples)
        each = enumerate(zip(self._senders(graphs), prepared, steps.tolist(), strict=True), first)
        for span in rounds.spans():
            for round, (senders, sample, step) in islice(each, len(span)):
                sent = learner.send(sample, step)
                for array in sent.values():
                    if array.dtype.kind == "f" and not _square(array.ravel()) < CEILING:
                        require_below(CEILING, round, array.reshape(self._agents, -1).astype(float))
                learner.receive(MixingInbox(sent, senders))
            yield first + span.stop

    def _senders(self, graphs: Graphs) -> Iterator[Senders]:
        """Each round's. Those of graphs that come again are kept, from block to block too."""
        if not (self._arcs and all(map(np.array_equal, graphs[1:], self._arcs))):
            self._arcs, self._kept = graphs[1:], {}
        for graph, mixing in zip(graphs.of_round.tolist(), mixings(graphs), strict=True):
            if (senders := self._kept.get(graph)) is None:
                senders = Senders(mixing, self._replicas)
                if len(self._kept) * len(mixing.weight) * self._replicas < _KEPT_ENTRIES:
                    self._kept[graph] = senders
            yield senders

    def reading(self) -> Reading:
        return self._learner.reading()

    def checkpoint(self, round: int, source: State) -> Checkpoint:
        return Checkpoint(round, self._learner.save(), [], source)
