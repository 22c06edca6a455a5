"""One round's exchange with the neighbours, over links that lose nothing."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pushsa_agent.arrays import Samples, State
from pushsa_agent.graphs import Neighbourhood
from pushsa_agent.learner import DivergenceError, Learner, is_sane
from pushsa_agent.messages import MAX_LEAD_ROUNDS, Message, Share
from pushsa_agent.ports import Send

# A piece of work that pauses, yielding the members that it waits for.
Waiting = Iterator[tuple[int, ...]]


class Links(ABC):
    def __init__(self, agent: int, learner: Learner, send: Send, epoch: int, round: int) -> None:
        self.agent = agent
        self.learner = learner
        self.send = send
        self.epoch = epoch
        self.round = round

    @abstractmethod
    def accept(self, sender: int, message: Message) -> bool:
        """Keep a neighbour's message if it is of use, and say whether it was."""

    @abstractmethod
    def exchange(self, around: Neighbourhood, sample: Samples, step: float) -> Waiting:
        """Take the learner through one round."""

    def patience_s(self) -> float:
        """How much longer the present wait may last."""
        return math.inf

    def save(self) -> State:
        return {}

    def restore(self, state: State) -> None:  # noqa: B027 (reliable links remember nothing)
        pass

    def is_current(self, epoch: int, round: int) -> bool:
        return epoch == self.epoch and 0 <= round < self.round + MAX_LEAD_ROUNDS


class ReliableLinks(Links):
    """Waits for each in-neighbour's message of this round, and keeps the early ones."""

    def __init__(self, agent: int, learner: Learner, send: Send, epoch: int, round: int) -> None:
        super().__init__(agent, learner, send, epoch, round)
        self._inbox: defaultdict[int, dict[int, bytes]] = defaultdict(dict)

    def accept(self, sender: int, message: Message) -> bool:
        if type(message) is not Share:
            return False
        epoch, round, values = message
        if round < self.round or len(values) != self.learner.state.nbytes:
            return False
        if not self.is_current(epoch, round):
            return False
        return self._inbox[round].setdefault(sender, values) is values

    def exchange(self, around: Neighbourhood, sample: Samples, step: float) -> Waiting:
        round, senders = self.round, around.senders
        own = self.learner.message(sample, step)
        arrived = self._inbox[round]
        arrived[self.agent] = own.tobytes()
        if around.receivers:
            self.send(around.receivers, Share(self.epoch, round, arrived[self.agent]))
        for sender in senders:
            while sender not in arrived:
                yield (sender,)

        # In sender order, so that the sum never depends on who was quickest.
        stacked = bytearray().join([arrived[sender] for sender in senders])
        messages = np.ndarray((len(senders), *own.shape), np.float64, stacked)
        if not is_sane(messages):
            worst = int(np.abs(messages).reshape(len(senders), -1).max(axis=1).argmax())
            raise DivergenceError(round, senders[worst], messages[worst])
        self.learner.combine(messages, around.weights)
        del self._inbox[round]
        self.round += 1
