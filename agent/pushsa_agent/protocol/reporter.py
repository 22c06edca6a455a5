"""What both kinds of agent do: start an epoch, take tuning and answers, and report."""

import logging
import math
from abc import abstractmethod
from collections.abc import Generator
from itertools import count

from pushsa_agent.arrays import Floats, State
from pushsa_agent.errors import InputError
from pushsa_agent.learning.learner import Reading
from pushsa_agent.privacy.masks import Masks
from pushsa_agent.protocol.exchange import Waiting
from pushsa_agent.protocol.member import Context, Member
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR
from pushsa_agent.protocol.messages import Answer, Message, Outcome, Report, Snapshot, Start, Tuning
from pushsa_agent.protocol.ports import LinkError

log = logging.getLogger("pushsa")


class Reporter(Member):
    def __init__(self, context: Context, masks: Masks | None) -> None:
        super().__init__(context)
        self._masks = masks
        self.answer: Answer | None = None  # the latest
        self.life: Waiting = iter(())  # all that it does in this epoch
        self._tuning: Tuning | None = None
        self._sequence = count()
        self.has_other_sites = False  # under masks, than when its checkpoint was made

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
                self.context.network.reset(message.epoch_id)
                self.context.network.connect(COLLECTOR, message.collector)
                self.life = self.start(self._unsealed(message))
            case Tuning() if sender == COORDINATOR and message.is_after(self._tuning):
                self._tuning = message
            case Answer() if sender == COORDINATOR:
                self.answer = message
                return False  # does not count as progress
            case _:
                return False
        return True

    def _unsealed(self, start: Start) -> Start:
        if not self._masks:
            return start
        changes = start.membership.changes if start.membership else 0
        self._masks.add_sites(start.added)
        self._masks.begin(start.epoch, self.context.identity.incarnation, start.nonces, changes)
        state, self.has_other_sites = self._masks.unseal(start.snapshot.state)
        return start._replace(snapshot=Snapshot(state, {}))

    def fail(self, error: Exception) -> None:
        """What went wrong may quote the site's data."""
        if isinstance(error, InputError):  # the others wait, as for any absent agent
            self.outcome = Outcome("refused", str(error))
            return
        super().fail(error)
        if self._masks and self.verdict and not isinstance(error, LinkError):
            log.error("%s", self.verdict.reason)
            me = self.context.label(self.context.identity.member)
            self.verdict = self.verdict._replace(
                reason=f"An error stopped {me}. Its own log has it."
            )

    def next_tuning(self) -> Generator[tuple[int, ...], None, Tuning]:
        while not (
            (tuning := self._tuning)
            and tuning.epoch == self.epoch
            and tuning.stretch.end > self.round
        ):
            yield (COORDINATOR,)
        return tuning

    def report(
        self,
        reading: Reading | None,
        snapshot: Snapshot | None,
        sums: State,
        messages: float = math.nan,
    ) -> None:
        if self._masks:  # the one place where sums and states leave
            sums, snapshot = (
                self._masks.hide(sums),
                snapshot and Snapshot(self._masks.seal(snapshot.state), {}),
            )
        report = Report(
            self.epoch, next(self._sequence), self.round, reading, snapshot, sums, messages
        )
        self.context.network.send([COLLECTOR], report)
