"""The engine for lossy links and rules that take one agent at a time: the agents' own loops."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pushsa.engines.engine import Rounds
from pushsa_agent.arrays import State
from pushsa_agent.learning.learner import Reading
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.protocol.agent import AgentJob
from pushsa_agent.protocol.exchange import Exchange
from pushsa_agent.protocol.graphs import Graphs, Neighbourhood
from pushsa_agent.protocol.messages import Message, Snapshot
from pushsa_agent.protocol.ports import PeerChannel
from pushsa_coordinator.services.interfaces import Checkpoint, stack, stacked


class _DirectChannel(PeerChannel):
    def __init__(self, sender: int, exchanges: list[Exchange]) -> None:
        self._sender, self._exchanges = sender, exchanges

    def send(self, members: Iterable[int], message: Message) -> None:
        for member in members:
            self._exchanges[member].accept(self._sender, message)


class LockstepEngine:
    def __init__(self, agents: int, job: AgentJob, checkpoint: Checkpoint) -> None:
        self._own_samples = job.own_samples
        self.agent: int | None = None  # the one whose code runs now, to be named if it raises
        # Time stands still here, so no deadline passes: only injected faults lose a message.
        self._exchanges: list[Exchange] = []
        for agent in range(agents):
            saved = checkpoint.round, checkpoint.snapshot(agent)
            self._exchanges.append(
                job.exchange(agent, _DirectChannel(agent, self._exchanges), float, 0, *saved)
            )

    def tune(self, stretch: Stretch, round: int, tuning: State) -> None:
        for exchange in self._exchanges:
            exchange.learner.tune(stretch, round, tuning)

    def sums(self) -> State:
        return stacked([exchange.learner.sums() for exchange in self._exchanges])

    def advance(self, rounds: Rounds) -> Iterator[int]:
        parts = rounds.graphs.split(len(self._exchanges))
        inputs = [self._inputs(agent, own, rounds) for agent, own in enumerate(parts)]
        for span in rounds.spans():
            busy = {
                agent: exchange.run(islice(inputs[agent], len(span)))
                for agent, exchange in enumerate(self._exchanges)
            }
            while busy:
                for agent, waiting in list(busy.items()):
                    self.agent = agent
                    if next(waiting, None) is None:
                        del busy[agent]
            self.agent = None
            yield rounds.first + span.stop

    def _inputs(
        self, agent: int, graphs: Graphs, rounds: Rounds
    ) -> Iterator[tuple[Neighbourhood, Any, float]]:
        samples = rounds.samples[:, :, :, agent] if self._own_samples else rounds.samples
        seen = self._exchanges[agent].learner.drift.prepare(samples)
        return zip(graphs.neighbourhoods(agent), seen, rounds.steps.tolist(), strict=True)

    def reading(self) -> Reading:
        return stack([exchange.learner.reading() for exchange in self._exchanges])

    def checkpoint(self, round: int, source: State) -> Checkpoint:
        snapshots = [
            Snapshot(exchange.learner.save(), exchange.save()) for exchange in self._exchanges
        ]
        return Checkpoint.of(round, dict(enumerate(snapshots)), len(snapshots), source)
