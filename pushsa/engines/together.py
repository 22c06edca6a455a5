"""The NumPy engine: one learner holds the paths of all agents, on links that lose nothing."""

import numpy as np

from pushsa.networks.schedules import Mixing, mixings
from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.algorithm import Inbox, Payload
from pushsa_agent.learning.divergence import CEILING, require_below
from pushsa_agent.learning.learner import Learning, Reading
from pushsa_agent.protocol.graphs import Graphs
from pushsa_coordinator.services.interfaces import Checkpoint


class MixingInbox(Inbox):
    def __init__(self, sent: Payload, mixing: Mixing, replicas: int) -> None:
        self._sent = {name: v.reshape(-1, replicas, *v.shape[1:]) for name, v in sent.items()}
        self._mixing, self._replicas = mixing, replicas

    def weighted_sum(self) -> Payload:
        mixed = {name: self._mixing.mix(sent) for name, sent in self._sent.items()}
        return {name: array.reshape(-1, *array.shape[2:]) for name, array in mixed.items()}

    def payloads(self) -> Payload:
        source = self._mixing.source
        return {name: self._by_sender(sent[source], np.nan) for name, sent in self._sent.items()}

    def weights(self) -> Floats:
        return self._by_sender(self._mixing.weight[:, None].repeat(self._replicas, 1), 0.0)

    def _by_sender(self, by_arc: Floats, filler: float) -> Floats:
        target = self._mixing.target
        place = np.arange(len(target)) - np.searchsorted(target, target)
        table = np.full((place.max() + 1, target[-1] + 1, *by_arc.shape[1:]), filler)
        table[place, target] = by_arc
        return table.reshape(len(table), -1, *by_arc.shape[2:])


def by_path(samples: Samples, agents: int, own_samples: bool) -> Samples:
    """From (round, batch) and then the axes of a source, to (round, batch, path)."""
    own = samples.swapaxes(2, 3) if own_samples else samples[:, :, None].repeat(agents, axis=2)
    return own.reshape(*samples.shape[:2], -1, *own.shape[4:])


class TogetherEngine:
    def __init__(
        self, learning: Learning, agents: int, own_samples: bool, checkpoint: Checkpoint
    ) -> None:
        self._agents, self._replicas, self._own_samples = agents, learning.replicas, own_samples
        self._learner = learning.learner(range(agents))
        self.tune, self.sums = self._learner.tune, self._learner.sums
        if checkpoint.learners:
            self._learner.restore(checkpoint.learners)

    @property
    def agent(self) -> int | None:
        return self._learner.drift.agent

    def advance(self, first: int, graphs: Graphs, samples: Samples, steps: Floats) -> None:
        learner = self._learner
        prepared = learner.drift.prepare(by_path(samples, self._agents, self._own_samples))
        rounds = zip(mixings(graphs), prepared, steps.tolist(), strict=True)
        for round, (mixing, sample, step) in enumerate(rounds, first):
            sent = learner.send(sample, step)
            for array in sent.values():
                require_below(CEILING, round, array.reshape(self._agents, -1))
            learner.receive(MixingInbox(sent, mixing, self._replicas))

    def reading(self) -> Reading:
        return self._learner.reading()

    def checkpoint(self, round: int, source: State) -> Checkpoint:
        return Checkpoint(round, self._learner.save(), [], source)
