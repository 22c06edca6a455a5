"""Rounds of exchange with the neighbours, over links that lose nothing."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

from pushsa_agent.arrays import State
from pushsa_agent.learning.divergence import DivergenceError
from pushsa_agent.learning.learner import Learner
from pushsa_agent.protocol.graphs import Neighbourhood
from pushsa_agent.protocol.messages import MAX_LEAD_ROUNDS, Message, Share
from pushsa_agent.protocol.packing import Alone, packing_for
from pushsa_agent.protocol.ports import Clock, PeerChannel

# For each round: the neighbours, the sample as the learner has prepared it, and the step.
Rounds = Iterable[tuple[Neighbourhood, Any, float]]
# A piece of work that pauses, yielding the members that it waits for, if any.
Waiting = Iterator[tuple[int, ...]]

_LOOK_EVERY = 32  # rounds without neighbours: for divergence, and at the clock


class Exchange(ABC):
    def __init__(
        self,
        agent: int,
        learner: Learner,
        channel: PeerChannel,
        clock: Clock,
        epoch: int,
        round: int,
    ) -> None:
        self.agent = agent
        self.learner = learner
        self.packing = packing_for(learner.algorithm.blank_payload(learner.state))
        self.channel = channel
        self.clock = clock
        self.epoch = epoch
        self.round = round
        self.pause_at = math.inf

    @abstractmethod
    def accept(self, sender: int, message: Message) -> bool:
        """Keep a neighbour's message if it is of use, and say whether it was."""

    @abstractmethod
    def run(self, rounds: Rounds) -> Waiting:
        """Take the learner through these rounds, pausing after any that ends past `pause_at`."""

    def patience_s(self) -> float:
        """How much longer the present wait may last."""
        return math.inf

    def save(self) -> State:
        return {}

    def restore(self, state: State) -> None:  # noqa: B027 (reliable links remember nothing)
        pass


class ReliableExchange(Exchange):
    """Waits for each in-neighbour's message of this round, and keeps the early ones."""

    def __init__(self, *common: Any) -> None:
        super().__init__(*common)
        self._inbox: dict[tuple[int, int], bytes] = {}  # by round and sender

    def accept(self, sender: int, message: Message) -> bool:
        return type(message) is Share and self._keep(sender, *message)

    def _keep(self, sender: int, epoch: int, round: int, values: bytes) -> bool:
        return (
            epoch == self.epoch
            and 0 <= round - self.round < MAX_LEAD_ROUNDS
            and len(values) == self.packing.size
            and self._inbox.setdefault((round, sender), values) is values
        )

    def run(self, rounds: Rounds) -> Waiting:
        learner, packing, channel, inbox = self.learner, self.packing, self.channel, self._inbox
        agent, epoch, try_receive = self.agent, self.epoch, channel.try_receive
        alone, may_skip = Alone(agent), not learner.algorithm.is_users
        for around, sample, step in rounds:
            if around.is_alone and may_skip and self.round % _LOOK_EVERY:
                alone.payload = learner.send(sample, step)
                learner.receive(alone)
                self.round += 1
                continue
            round, own = self.round, packing.pack(learner.send(sample, step))
            channel.share(around.receivers, epoch, round, own)
            parts, heard = [], None
            for sender in around.senders:  # in order, so that no sum depends on who was quickest
                values = own if sender == agent else inbox.pop((round, sender), None)
                while values is None:
                    if not (heard := try_receive()):
                        yield (sender,)
                        values = inbox.pop((round, sender), None)
                        continue
                    source, its_epoch, its_round, values = heard
                    is_now = its_round == round and its_epoch == epoch and len(values) == len(own)
                    if not (is_now and source == sender):  # else it skips the inbox, for speed
                        self._keep(source, its_epoch, its_round, values)
                        values = None
                parts.append(values)
            if not packing.is_sane(joined := b"".join(parts)):
                place = [*map(packing.is_sane, parts)].index(False)
                raise DivergenceError(round, around.senders[place], packing.values(parts[place]))
            learner.receive(packing.inbox(joined, around.senders, around.weights))
            self.round = round + 1
            if not heard and self.clock() > self.pause_at:  # `try_receive` minds the time too
                yield ()
