"""The coordinator's knowledge of who is there, and of who may take whose seat."""

import logging
from dataclasses import dataclass

from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE
from pushsa_agent.protocol.messages import Heartbeat, Identity, KeepAlive, Outcome, Stop

log = logging.getLogger("pushsa")


@dataclass
class Presence:
    latest: Heartbeat
    heard_at: float


class Roster:
    def __init__(self, context: Context) -> None:
        self.expected = [ORACLE, COLLECTOR, *range(len(context.agent_names))]
        self.present: dict[int, Presence] = {}
        self.arrivals = 0  # counts every process seated, so a change means someone is new
        self.progress_at = context.clock()
        self._context = context
        self._claims: dict[str, float] = {}  # when each newcomer first asked for a taken seat
        self._vacated_at: dict[int, float] = {}
        self._began_at = context.clock()

    def __getitem__(self, member: int) -> Heartbeat:
        return self.present[member].latest

    def knows(self, member: int) -> bool:
        return COLLECTOR <= member < len(self._context.agent_names)

    def is_complete(self) -> bool:
        return len(self.present) == len(self.expected)

    def hear(self, sender: int, heartbeat: Heartbeat) -> bool:
        """Note a heartbeat, and say whether it came from the process that has the seat."""
        now, identity = self._context.clock(), heartbeat.identity
        seated = self.present.get(sender)
        if seated is None or seated.latest.identity.incarnation != identity.incarnation:
            if heartbeat.leaving or not self._admits(sender, identity, seated):
                return False
            log.info("Seated %s from %s.", self._context.label(sender), identity.address)
            self._context.network.reply(identity.incarnation, KeepAlive())
            self.arrivals += 1
            self.progress_at = now
        elif _progress(heartbeat) < _progress(seated.latest):
            return False  # overtaken by a later one
        elif _progress(heartbeat) > _progress(seated.latest):
            self.progress_at = now
        self.present[sender] = Presence(heartbeat, now)
        return True

    def _admits(self, sender: int, identity: Identity, seated: Presence | None) -> bool:
        context, now = self._context, self._context.clock()
        who = context.label(sender)
        if identity.member != sender or sender == COORDINATOR:
            return self.refuse(identity, f"It holds the key of {who}, and claims another seat.")
        if identity.experiment_digest != context.identity.experiment_digest:
            return self.refuse(identity, f"The experiment of {who} is not the coordinator's.")
        if seated is None or identity.restarts > seated.latest.identity.restarts:
            return True
        if identity.restarts < seated.latest.identity.restarts:
            return False  # the last word of a dead process
        if now - seated.heard_at > context.timing.liveness_s:
            return True
        claimed_at = self._claims.setdefault(identity.incarnation, now)
        if seated.heard_at - claimed_at > context.timing.liveness_s:
            holder = seated.latest.identity
            reason = f"It is a duplicate: {who} already runs on {holder.host}, pid {holder.pid}."
            return self.refuse(identity, reason)
        context.network.reply(identity.incarnation, KeepAlive())
        return False

    def refuse(self, identity: Identity, reason: str) -> bool:
        log.warning("Refused pid %d on %s. %s", identity.pid, identity.host, reason)
        refusal = Outcome("refused", f"The coordinator refused this process. {reason}")
        self._context.network.reply(identity.incarnation, Stop(refusal))
        return False

    def evict(self, member: int, reason: str) -> None:
        self.refuse(self.present.pop(member).latest.identity, reason)
        self._vacated_at[member] = self._context.clock()

    def silence_s(self, member: int) -> float:
        seated = self.present.get(member)
        since = seated.heard_at if seated else self._vacated_at.get(member, self._began_at)
        return self._context.clock() - since

    def missing(self) -> list[int]:
        liveness_s = self._context.timing.liveness_s
        return [m for m in self.expected if m not in self.present or self.silence_s(m) > liveness_s]

    def standstill_s(self) -> float:
        """For how long every process has been alive and none has made progress.

        A slow process is silent or moves, so only a lost message can make this grow.
        """
        return min(presence.heard_at for presence in self.present.values()) - self.progress_at


def _progress(heartbeat: Heartbeat) -> tuple[int, int, int]:
    return heartbeat.epoch, heartbeat.round, heartbeat.received
