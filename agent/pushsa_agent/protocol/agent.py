"""The agent: follows the schedule and the samples, round by round, and reports on the way."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from pushsa_agent.arrays import Samples
from pushsa_agent.learning.learner import Learner
from pushsa_agent.protocol.exchange import Exchange, ReliableExchange, Waiting
from pushsa_agent.protocol.faults import Faults
from pushsa_agent.protocol.lossy_exchange import LossyExchange
from pushsa_agent.protocol.member import Context, Member
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE
from pushsa_agent.protocol.messages import (
    Message,
    Probe,
    Report,
    SampleBlock,
    ScheduleBlock,
    Snapshot,
    Start,
)
from pushsa_agent.protocol.ports import EVERYONE, Clock, PeerChannel


@dataclass(frozen=True)
class AgentJob:
    new_learner: Callable[[int], Learner]  # from the agent's number
    own_samples: bool
    faults: Faults | None  # None on reliable links
    deadline_s: float

    def links(
        self,
        agent: int,
        channel: PeerChannel,
        clock: Clock,
        epoch: int,
        round: int,
        snapshot: Snapshot,
    ) -> Exchange:
        """The agent's learner and links, as they were at a checkpoint."""
        common = agent, self.new_learner(agent), channel, clock, epoch, round
        links = (
            ReliableExchange(*common)
            if self.faults is None
            else LossyExchange(*common, deadline_s=self.deadline_s, faults=self.faults)
        )
        if snapshot.state:
            links.learner.restore(snapshot.state)
            links.restore(snapshot.links)
        return links


class Agent(Member):
    def __init__(self, context: Context, job: AgentJob) -> None:
        super().__init__(context)
        self._job = job
        self._links: Exchange | None = None
        self._rounds: Waiting = iter(())
        self._schedule: dict[int, ScheduleBlock] = {}  # by first round
        self._samples: dict[int, Samples] = {}
        self._unheard: set[int] = set()

    def handle(self, sender: int, message: Message) -> bool:
        if sender >= 0:
            return self._links is not None and self._links.accept(sender, message)
        match message:
            case Start() if sender == COORDINATOR and message.epoch > self.epoch:
                self._start(message)
            case Probe(self.epoch) if sender in self._unheard:
                self._unheard.remove(sender)
                self.ready = not self._unheard
                self.beat_soon()
            case ScheduleBlock(self.epoch) if sender == COORDINATOR and message.first >= self.round:
                self._schedule[message.first] = message
            case SampleBlock(self.epoch) if sender == ORACLE and message.first >= self.round:
                self._samples[message.first] = message.samples
            case _:
                return False
        return True

    def work(self) -> float:
        if self._links is None:
            return math.inf
        self._links.pause_at = self._clock() + self.context.timing.heartbeat_s / 2
        self.waiting_for, self.round = next(self._rounds), self._links.round
        return self._links.patience_s() if self.waiting_for else 0.0

    def _start(self, start: Start) -> None:
        me, network = self.context.identity.member, self.context.network
        self.epoch, self.round, self.ready = start.epoch, start.round, False
        self._schedule, self._samples, self._unheard = {}, {}, {COORDINATOR, ORACLE}
        network.disconnect()
        network.subscribe(COORDINATOR, f":{start.schedule_port}", me)
        network.subscribe(ORACLE, start.oracle, me if self._job.own_samples else EVERYONE)
        network.connect(COLLECTOR, start.collector)
        self._links = self._job.links(
            me, network, self.context.clock, start.epoch, start.round, start.snapshot
        )
        self._rounds = self._run(self._links)

    def _run(self, links: Exchange) -> Waiting:
        """The agent's whole life in one epoch."""
        while self._unheard:
            yield tuple(self._unheard)
        reports, sampled = count(), links.round
        samples: Iterator[Any] = iter(())
        while True:
            while (block := self._schedule.pop(links.round, None)) is None:
                yield (COORDINATOR,)
            for neighbour, address in block.addresses:
                self.context.network.connect(neighbour, address)
            arounds, steps = (
                iter(block.graphs.neighbourhoods(links.agent)),
                iter(block.steps.tolist()),
            )
            end, records = block.first + len(block.steps), set(block.records)
            for stop in sorted({*records, end}):
                while links.round < stop:
                    if links.round == sampled:
                        while (new := self._samples.pop(sampled, None)) is None:
                            yield (ORACLE,)
                        samples, sampled = iter(links.learner.prepare(new)), sampled + len(new)
                    rounds = zip(arounds, samples, steps, strict=False)
                    yield from links.run(islice(rounds, min(stop, sampled) - links.round))
                self.round, is_checkpoint = stop, block.checkpoint and stop == end
                if stop in records or is_checkpoint:
                    self._report(links, next(reports), stop in records, is_checkpoint)
            self.beat()  # earns the credit for another block

    def _report(self, links: Exchange, sequence: int, record: bool, checkpoint: bool) -> None:
        reading = links.learner.reading() if record else None
        snapshot = Snapshot(links.learner.save(), links.save()) if checkpoint else None
        report = Report(self.epoch, sequence, self.round, reading, snapshot)
        self.context.network.send([COLLECTOR], report)
