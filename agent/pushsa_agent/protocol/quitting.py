"""Telling the others that a process cannot take part, where nobody is there to mend it.

The cause stays in that process's own log, as it may quote private data.
"""

import math

from pushsa_agent.protocol.member import STOPPED, Context, Member
from pushsa_agent.protocol.members import COORDINATOR, everyone
from pushsa_agent.protocol.messages import Heartbeat, Message, Outcome, Stop
from pushsa_agent.protocol.ports import Role

QUIT = Outcome("quit")


def failure_of(who: str) -> Outcome:
    return Outcome("failed", f"The run cannot go on without {who}, whose own log has the cause.")


def quitting_role(context: Context) -> Role:
    return (_Coordinator if context.identity.member == COORDINATOR else _Member)(context)


class _Member(Member):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.verdict = QUIT

    def handle(self, sender: int, message: Message) -> bool:
        return False

    def work(self) -> float:
        return math.inf


class _Coordinator:
    def __init__(self, context: Context) -> None:
        self.outcome: Outcome | None = None
        self._context = context
        self._untold = {*everyone(len(context.agent_names), context.has_oracle)} - {COORDINATOR}
        self._leave_at = context.clock() + context.timing.join_timeout_s

    def receive(self, sender: int, message: Message) -> None:
        if isinstance(message, Heartbeat) and message.leaving:
            self._untold.discard(sender)
        elif isinstance(message, Heartbeat):
            stop = Stop(failure_of(self._context.label(COORDINATOR)))
            self._context.network.reply(message.identity.incarnation, stop)

    def advance(self) -> float:
        if not self._untold or self._context.clock() > self._leave_at:
            self.outcome = QUIT
        return math.inf

    def interrupt(self) -> None:
        self.outcome = STOPPED
