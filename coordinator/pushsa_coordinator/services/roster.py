"""Which process runs each member, and when a new process may replace it."""

import logging
from dataclasses import dataclass

from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE, everyone
from pushsa_agent.protocol.messages import Heartbeat, Identity, KeepAlive, Message, Outcome, Stop

log = logging.getLogger("pushsa")


@dataclass
class Presence:
    latest: Heartbeat
    heard_at: float


class Roster:
    def __init__(self, context: Context) -> None:
        self.expected = everyone(len(context.agent_names), context.has_oracle)[1:]
        self.present: dict[int, Presence] = {}
        self.arrivals = 0  # counts admissions, so a change means that a process is new
        self.progress_at = context.clock()
        self._context = context
        self._claims: dict[str, float] = {}  # when each possible duplicate first asked to join
        self._evicted_at: dict[int, float] = {}
        self._began_at = context.clock()

    def __getitem__(self, member: int) -> Heartbeat:
        return self.present[member].latest

    def knows(self, member: int) -> bool:
        is_listed = COLLECTOR <= member < len(self._context.agent_names)
        return is_listed and (member != ORACLE or self._context.has_oracle)

    def is_complete(self) -> bool:
        return len(self.present) == len(self.expected)

    def send(self, member: int, message: Message) -> None:
        """To the process that runs this member now."""
        self._context.network.reply(self[member].identity.incarnation, message)

    def accept_heartbeat(self, sender: int, heartbeat: Heartbeat) -> bool:
        """Note a heartbeat, and say whether it came from the member's admitted process."""
        now, identity = self._context.clock(), heartbeat.identity
        current = self.present.get(sender)
        if current is None or current.latest.identity.incarnation != identity.incarnation:
            if heartbeat.leaving or not self._admits(sender, identity, current):
                return False
            log.info("Admitted %s from %s.", self._context.label(sender), identity.address)
            self._context.network.reply(identity.incarnation, KeepAlive())
            self.arrivals += 1
            self.progress_at = now
        elif _progress(heartbeat) < _progress(current.latest):
            return False  # overtaken by a later one
        elif _progress(heartbeat) > _progress(current.latest):
            self.progress_at = now
        self.present[sender] = Presence(heartbeat, now)
        return True

    def _admits(self, sender: int, identity: Identity, current: Presence | None) -> bool:
        context, now = self._context, self._context.clock()
        who = context.label(sender)
        if identity.member != sender or sender == COORDINATOR:
            reason = f"It holds the key of {who}, and claims to be another member."
            return self._refuse(identity, reason)
        if identity.experiment_digest != context.identity.experiment_digest:
            return self._refuse(identity, f"The experiment of {who} is not the coordinator's.")
        if current is None or identity.restarts > current.latest.identity.restarts:
            return True
        if identity.restarts < current.latest.identity.restarts:
            return False  # a late heartbeat of a dead process
        if now - current.heard_at > context.timing.liveness_s:
            return True
        claimed_at = self._claims.setdefault(identity.incarnation, now)
        if current.heard_at - claimed_at > context.timing.liveness_s:
            holder = current.latest.identity
            reason = f"It is a duplicate: {who} already runs on {holder.host}, pid {holder.pid}."
            return self._refuse(identity, reason)
        context.network.reply(identity.incarnation, KeepAlive())
        return False

    def _refuse(self, identity: Identity, reason: str) -> bool:
        log.warning("Refused pid %d on %s. %s", identity.pid, identity.host, reason)
        refusal = Outcome("refused", f"The coordinator refused this process. {reason}")
        self._context.network.reply(identity.incarnation, Stop(refusal))
        return False

    def evict(self, member: int, reason: str) -> None:
        self._refuse(self.present.pop(member).latest.identity, reason)
        self._evicted_at[member] = self._context.clock()

    def silence_s(self, member: int) -> float:
        current = self.present.get(member)
        since = current.heard_at if current else self._evicted_at.get(member, self._began_at)
        return self._context.clock() - since

    def missing(self) -> list[int]:
        liveness_s = self._context.timing.liveness_s
        return [m for m in self.expected if m not in self.present or self.silence_s(m) > liveness_s]

    def stalled_s(self) -> float:
        """For how long every process has been alive and none has made progress.

        A slow process is silent or moves, so only a lost message can make this grow.
        """
        return min(presence.heard_at for presence in self.present.values()) - self.progress_at


def _progress(heartbeat: Heartbeat) -> tuple[int, int, int]:
    return heartbeat.epoch, heartbeat.round, heartbeat.received
