"""The agent: follows the schedule and the samples, round by round, and reports on the way."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from pushsa_agent.arrays import Samples
from pushsa_agent.learning.learner import Learner, Learning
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
    learning: Learning
    own_samples: bool
    faults: Faults | None = None  # None on reliable links
    deadline_s: float = 0.0

    def exchange(
        self,
        agent: int,
        channel: PeerChannel,
        clock: Clock,
        epoch: int,
        round: int,
        saved: Snapshot,
    ) -> Exchange:
        """The agent's learner and links, as they were at a checkpoint."""
        learner = Learner(self.learning, range(agent, agent + 1))
        common = agent, learner, channel, clock, epoch, round
        exchange = (
            ReliableExchange(*common)
            if self.faults is None
            else LossyExchange(*common, deadline_s=self.deadline_s, faults=self.faults)
        )
        if saved.state:
            learner.restore(saved.state)
            exchange.restore(saved.links)
        return exchange


class Agent(Member):
    def __init__(self, context: Context, job: AgentJob) -> None:
        super().__init__(context)
        self._job = job
        self._exchange: Exchange | None = None
        self._rounds: Waiting = iter(())
        self._schedule: dict[int, ScheduleBlock] = {}  # by first round
        self._samples: dict[int, Samples] = {}
        self._unheard: set[int] = set()

    def handle(self, sender: int, message: Message) -> bool:
        if sender >= 0:
            return self._exchange is not None and self._exchange.accept(sender, message)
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
        if self._exchange is None:
            return math.inf
        self._exchange.pause_at = self._clock() + self.context.timing.heartbeat_s / 2
        self.waiting_for, self.round = next(self._rounds), self._exchange.round
        return self._exchange.patience_s() if self.waiting_for else 0.0

    def _start(self, start: Start) -> None:
        me, network = self.context.identity.member, self.context.network
        self.epoch, self.round, self.ready = start.epoch, start.round, False
        self._schedule, self._samples, self._unheard = {}, {}, {COORDINATOR, ORACLE}
        network.disconnect()
        network.subscribe(COORDINATOR, f":{start.schedule_port}", me)
        network.subscribe(ORACLE, start.oracle, me if self._job.own_samples else EVERYONE)
        network.connect(COLLECTOR, start.collector)
        self._exchange = self._job.exchange(
            me, network, self.context.clock, start.epoch, start.round, start.snapshot
        )
        self._rounds = self._run(self._exchange)

    def _run(self, exchange: Exchange) -> Waiting:
        """The agent's whole life in one epoch."""
        while self._unheard:
            yield tuple(self._unheard)
        reports, sampled = count(), exchange.round
        samples: Iterator[Any] = iter(())
        while True:
            while (block := self._schedule.pop(exchange.round, None)) is None:
                yield (COORDINATOR,)
            for neighbour, address in block.addresses:
                self.context.network.connect(neighbour, address)
            arounds, steps = (
                iter(block.graphs.neighbourhoods(exchange.agent)),
                iter(block.steps.tolist()),
            )
            end, records = block.first + len(block.steps), set(block.records)
            for stop in sorted({*records, end}):
                while exchange.round < stop:
                    if exchange.round == sampled:
                        while (new := self._samples.pop(sampled, None)) is None:
                            yield (ORACLE,)
                        samples, sampled = (
                            iter(exchange.learner.drift.prepare(new)),
                            sampled + len(new),
                        )
                    rounds = zip(arounds, samples, steps, strict=False)
                    yield from exchange.run(islice(rounds, min(stop, sampled) - exchange.round))
                self.round, is_checkpoint = stop, block.checkpoint and stop == end
                if stop in records or is_checkpoint:
                    self._report(exchange, next(reports), stop in records, is_checkpoint)
            self.beat()  # earns the credit for another block

    def _report(self, exchange: Exchange, sequence: int, record: bool, checkpoint: bool) -> None:
        reading = exchange.learner.reading() if record else None
        snapshot = Snapshot(exchange.learner.save(), exchange.save()) if checkpoint else None
        report = Report(self.epoch, sequence, self.round, reading, snapshot)
        self.context.network.send([COLLECTOR], report)
