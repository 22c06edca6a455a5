"""The oracle: publishes X_t as far as the coordinator gives credit."""

import math
from dataclasses import dataclass

import numpy as np

from pushsa_agent.protocol.member import Context, Member
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR
from pushsa_agent.protocol.messages import Grant, Message, Position, Probe, SampleBlock, Start
from pushsa_agent.protocol.ports import EVERYONE
from pushsa_coordinator.services.interfaces import Source
from pushsa_coordinator.services.probing import Prober


@dataclass(frozen=True)
class OracleJob:
    source: Source
    own_samples: bool
    max_block_samples: int


class Oracle(Member):
    def __init__(self, context: Context, job: OracleJob) -> None:
        super().__init__(context)
        self._job = job
        self._topics = range(len(context.agent_names)) if job.own_samples else [EVERYONE]
        self._grants: dict[int, Grant] = {}  # by first round
        self._grant: Grant | None = None
        self._sample = 0  # the number of the next
        self._prober: Prober | None = None

    def handle(self, sender: int, message: Message) -> bool:
        match message:
            case Start() if sender == COORDINATOR and message.epoch > self.epoch:
                self._start(message)
            case Grant(self.epoch) if sender == COORDINATOR and message.first >= self.round:
                self._grants[message.first] = message
                self._prober = None  # credit comes only once every agent has received a probe
            case _:
                return False
        return True

    def _start(self, start: Start) -> None:
        network = self.context.network
        self.epoch, self.round, self.ready = start.epoch, start.round, True
        self._grants, self._grant, self._sample = {}, None, 0
        self._job.source.restore(start.snapshot.state)
        network.reset(start.epoch_id)
        network.connect(COLLECTOR, start.collector)
        self._prober = Prober(self.context, Probe(self.epoch))
        self.beat_soon()

    def work(self) -> float:
        if self._prober:
            return self._prober.probe(self._topics)
        self._grant = grant = self._grant or self._grants.pop(self.round, None)
        self.waiting_for = () if grant else (COORDINATOR,)
        if grant is None:
            return math.inf

        network, source = self.context.network, self._job.source
        self._sample = max(self._sample, grant.first_sample)
        wanted = min(grant.end_sample - self._sample, self._job.max_block_samples)
        samples = source.take(wanted) if wanted else np.empty(0)
        if samples.dtype.kind == "i" and samples.max(initial=0) < 256:
            samples = samples.astype(np.uint8)  # every byte is encrypted once for each agent
        for topic in self._topics if len(samples) else ():
            part = samples if topic == EVERYONE else samples[:, :, topic]
            network.publish(topic, SampleBlock(self.epoch, self._sample, part))
        self._sample += len(samples)
        self.note_progress()
        if self._sample == grant.end_sample:
            self._grant, self.round = None, grant.end
            if grant.checkpoint:
                network.send([COLLECTOR], Position(self.epoch, self.round, source.save()))
        return 0.0
