"""What both kinds of agent do: start an epoch, take tuning and answers, and report."""

from abc import abstractmethod
from collections.abc import Generator
from itertools import count

from pushsa_agent.arrays import Floats, State
from pushsa_agent.learning.learner import Reading
from pushsa_agent.protocol.exchange import Waiting
from pushsa_agent.protocol.member import Context, Member
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR
from pushsa_agent.protocol.messages import Answer, Message, Report, Snapshot, Start, Tuning


class Reporter(Member):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.answer: Answer | None = None  # the latest
        self.life: Waiting = iter(())  # all that it does in this epoch
        self._tuning: Tuning | None = None
        self._sequence = count()

    @abstractmethod
    def start(self, start: Start) -> Waiting: ...

    @abstractmethod
    def theta(self) -> Floats | None:
        """The agent's own, once it has one."""

    def handle(self, sender: int, message: Message) -> bool:
        match message:
            case Start() if sender == COORDINATOR and message.epoch > self.epoch:
                self.epoch, self.round, self.ready = message.epoch, message.round, False
                self._sequence = count()
                self.context.network.disconnect()
                self.context.network.connect(COLLECTOR, message.collector)
                self.life = self.start(message)
            case Tuning() if sender == COORDINATOR and message.is_after(self._tuning):
                self._tuning = message
            case Answer() if sender == COORDINATOR:
                self.answer = message
                return False  # does not count as progress
            case _:
                return False
        return True

    def next_tuning(self) -> Generator[tuple[int, ...], None, Tuning]:
        while not (
            (tuning := self._tuning)
            and tuning.epoch == self.epoch
            and tuning.stretch.end > self.round
        ):
            yield (COORDINATOR,)
        return tuning

    def report(self, reading: Reading | None, snapshot: Snapshot | None, sums: State) -> None:
        report = Report(self.epoch, next(self._sequence), self.round, reading, snapshot, sums)
        self.context.network.send([COLLECTOR], report)
