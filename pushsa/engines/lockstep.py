"""The NumPy engine: the agents' own code, with messages passed by hand."""

from collections.abc import Iterable

from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.learner import Reading
from pushsa_agent.protocol.agent import AgentJob
from pushsa_agent.protocol.exchange import Exchange, Waiting
from pushsa_agent.protocol.graphs import Graphs
from pushsa_agent.protocol.messages import Message, Snapshot
from pushsa_agent.protocol.ports import PeerChannel
from pushsa_coordinator.services.interfaces import Checkpoint, stack


class _ByHand(PeerChannel):
    def __init__(self, sender: int, links: list[Exchange]) -> None:
        self._sender, self._links = sender, links

    def send(self, members: Iterable[int], message: Message) -> None:
        for member in members:
            self._links[member].accept(self._sender, message)


class LockstepEngine:
    def __init__(self, job: AgentJob, agents: int, checkpoint: Checkpoint) -> None:
        self._own_samples = job.own_samples
        self.agent: int | None = None  # the one whose code runs now, to be named if it raises
        # Time stands still here, so no deadline passes: only injected faults lose a message.
        self._links: list[Exchange] = []
        for agent in range(agents):
            saved = checkpoint.round, checkpoint.snapshot(agent)
            self._links.append(job.links(agent, _ByHand(agent, self._links), float, 0, *saved))

    def advance(self, first: int, graphs: Graphs, samples: Samples, steps: Floats) -> None:
        parts = graphs.split(len(self._links))
        busy = {agent: self._run(agent, own, samples, steps) for agent, own in enumerate(parts)}
        while busy:
            for agent, rounds in list(busy.items()):
                self.agent = agent
                if next(rounds, None) is None:
                    del busy[agent]
        self.agent = None

    def _run(self, agent: int, graphs: Graphs, samples: Samples, steps: Floats) -> Waiting:
        links = self._links[agent]
        seen = links.learner.prepare(samples[:, :, agent] if self._own_samples else samples)
        return links.run(zip(graphs.neighbourhoods(agent), seen, steps.tolist(), strict=True))

    def reading(self) -> Reading:
        return stack([links.learner.reading() for links in self._links])

    def checkpoint(self, round: int, source: State) -> Checkpoint:
        snapshots = [Snapshot(links.learner.save(), links.save()) for links in self._links]
        return Checkpoint.of(round, snapshots, source)
