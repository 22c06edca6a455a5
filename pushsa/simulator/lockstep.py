"""The NumPy engine: the agents' own code, with messages passed by hand."""

from collections.abc import Iterable
from functools import partial

from pushsa_agent.agent import AgentJob
from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.graphs import Graphs
from pushsa_agent.learner import Reading
from pushsa_agent.messages import Message, Snapshot
from pushsa_coordinator.interfaces import Checkpoint, stack


class LockstepEngine:
    def __init__(self, job: AgentJob, agents: int, checkpoint: Checkpoint) -> None:
        self._own_samples = job.own_samples
        self.agent: int | None = None  # the one whose code runs now, to be named if it raises
        # Time stands still here, so no deadline passes: only injected faults lose a message.
        self._links = [
            job.links(
                agent,
                partial(self._send, agent),
                float,
                0,
                checkpoint.round,
                checkpoint.snapshot(agent),
            )
            for agent in range(agents)
        ]

    def _send(self, sender: int, receivers: Iterable[int], message: Message) -> None:
        for receiver in receivers:
            self._links[receiver].accept(sender, message)

    def advance(self, first: int, graphs: Graphs, samples: Samples, steps: Floats) -> None:
        parts = graphs.split(len(self._links))
        views = [part.neighbourhoods(agent) for agent, part in enumerate(parts)]
        for step, sample, *arounds in zip(steps.tolist(), samples, *views, strict=True):
            busy = {
                agent: links.exchange(
                    around, sample[:, agent] if self._own_samples else sample, step
                )
                for agent, (links, around) in enumerate(zip(self._links, arounds, strict=True))
            }
            while busy:
                for agent, exchange in list(busy.items()):
                    self.agent = agent
                    if next(exchange, None) is None:
                        del busy[agent]
        self.agent = None

    def reading(self) -> Reading:
        return stack([links.learner.reading() for links in self._links])

    def checkpoint(self, round: int, source: State) -> Checkpoint:
        snapshots = [Snapshot(links.learner.save(), links.save()) for links in self._links]
        return Checkpoint.of(round, snapshots, source)
