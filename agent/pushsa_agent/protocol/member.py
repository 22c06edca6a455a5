"""What agents, the oracle and the collector have in common: keeping up with the coordinator."""

import logging
import math
import traceback
from abc import ABC, abstractmethod
from typing import NamedTuple

from pushsa_agent.learning.divergence import DivergenceError
from pushsa_agent.protocol.members import COORDINATOR, label
from pushsa_agent.protocol.messages import (
    Heartbeat,
    Identity,
    KeepAlive,
    Message,
    Outcome,
    Start,
    Stop,
)
from pushsa_agent.protocol.ports import Clock, LinkError, Messenger, Timing

log = logging.getLogger("pushsa")

ERROR_IN_CODE = "An error stopped"
STOPPED = Outcome("left", "Stopped by a signal.")


def describe_error(who: str, error: Exception) -> str:
    """With the traceback from where the user's code begins, if that is where it arose."""
    first = error.__traceback__
    while first and first.tb_frame.f_globals.get("__name__", "").startswith("pushsa"):
        first = first.tb_next
    lines = traceback.format_exception(type(error), error, first or error.__traceback__)
    return f"{ERROR_IN_CODE} {who}:\n{''.join(lines).rstrip()}"


class Context(NamedTuple):
    """A process's place in the cluster."""

    identity: Identity
    agent_names: list[str]
    timing: Timing
    network: Messenger
    clock: Clock
    has_oracle: bool = True
    is_masked: bool = False

    def label(self, member: int) -> str:
        return label(member, self.agent_names)


class Member(ABC):
    def __init__(self, context: Context) -> None:
        self.outcome: Outcome | None = None
        self.context = context
        self.epoch = 0
        self.round = 0
        self.ready = False
        self.waiting_for: tuple[int, ...] = ()
        self.present: tuple[int, ...] | None = None  # for its heartbeats
        self.verdict: Outcome | None = None  # this process's own reason to end the run
        self._clock = context.clock
        self._received = 0
        self._joined = self._has_worked = False
        self._heard_at = self._complained_at = self._clock()
        self._beat_at = self._clock()
        self._leave_at = math.inf

    @abstractmethod
    def handle(self, sender: int, message: Message) -> bool:
        """Take a message of the role's own, and say whether it was of use."""

    @abstractmethod
    def work(self) -> float:
        """As `Role.advance`."""

    def close(self, outcome: Outcome) -> None:  # noqa: B027 (only the collector has any to do)
        """The last act before leaving."""

    def receive(self, sender: int, message: Message) -> None:
        if sender == COORDINATOR:
            self._heard_at = self._clock()
            if not self._joined:
                self._joined = True
                log.info("Joined the coordinator.")
            if isinstance(message, Stop):
                self._leave(message.outcome)
            if isinstance(message, Stop | KeepAlive):
                return
            for agent, name, public_key in message.added if isinstance(message, Start) else ():
                if agent == len(self.context.agent_names):
                    self.context.agent_names.append(name)
                    self.context.network.admit(agent, public_key)
        if self.verdict is None:
            try:
                self._received += self.handle(sender, message)
            except Exception as error:
                self.fail(error)

    def advance(self) -> float:
        delay = math.inf
        if self.verdict is None:
            try:
                delay = self.work()
            except Exception as error:
                self.fail(error)
        now = self._clock()
        if now >= self._beat_at and self.outcome is None:
            self.beat()
            self._mind_deadlines(now)
        return min(delay, self._beat_at - now)

    def interrupt(self) -> None:
        # A scheduler signals every process at once: stay for the coordinator's last checkpoint.
        stay_s = self.context.timing.shutdown_s * self.ready
        self._leave_at = min(self._leave_at, self._clock() + stay_s)

    def beat(self) -> None:
        self._beat_at = self._clock() + self.context.timing.heartbeat_s
        self._received, self._has_worked = self._received + self._has_worked, False
        progress = self.epoch, self.ready, self.round, self._received, self.waiting_for
        leaving = self.outcome is not None
        heartbeat = Heartbeat(self.context.identity, *progress, self.verdict, leaving, self.present)
        self.context.network.send([COORDINATOR], heartbeat)

    def note_progress(self) -> None:
        """Of work within a round, which must not look like a stall. Nobody learns how much."""
        self._has_worked = True

    def beat_soon(self) -> None:
        self._beat_at = -math.inf

    def _mind_deadlines(self, now: float) -> None:
        timing, silence = self.context.timing, now - self._heard_at
        if now >= self._leave_at:
            self._leave(self.verdict or STOPPED)
        elif silence > (timing.timeout_s if self._joined else timing.join_timeout_s):
            reason = f"The coordinator has not answered for {silence:.0f} s."
            self._leave(self.verdict or Outcome("failed", reason))
        elif min(silence, now - self._complained_at) > timing.liveness_s:
            self._complained_at = now
            log.warning("Waiting for the coordinator, silent for %.0f s.", silence)

    def fail(self, error: Exception) -> None:
        me = self.context.label(self.context.identity.member)
        if isinstance(error, DivergenceError):
            self.verdict = Outcome("diverged", error.describe(self.context.label(error.agent)))
        elif isinstance(error, LinkError):
            self.verdict = Outcome("failed", f"No link from {me} to {error}")
        else:
            self.verdict = Outcome("failed", self.explain(error))
        self.beat_soon()

    def explain(self, error: Exception) -> str:
        me = self.context.label(self.context.identity.member)
        return describe_error(me, error)

    def _leave(self, outcome: Outcome) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self.close(outcome)
            if outcome.status != "left":
                self.beat()
