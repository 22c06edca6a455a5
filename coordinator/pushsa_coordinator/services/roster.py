"""Which process runs each member, and when a new process may replace it."""

import logging
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE, everyone
from pushsa_agent.protocol.messages import Heartbeat, Identity, KeepAlive, Message, Outcome, Stop
from pushsa_agent.protocol.ports import LinkError
from pushsa_agent.protocol.quitting import QUIT
from pushsa_agent.transport import addresses
from pushsa_coordinator.services.attendance import Attendance

log = logging.getLogger("pushsa")

_FREE_ADMISSIONS = 3  # of an agent that may be a liar. Each costs all the rest a recovery
_REMOVED = Outcome("removed", "This agent was removed from the run.")


@dataclass
class Presence:
    latest: Heartbeat
    heard_at: float
    progress_at: float


class Roster:
    def __init__(self, context: Context, attendance: Attendance | None) -> None:
        self.present: dict[int, Presence] = {}
        self.taking_part: tuple[int, ...] = ()  # the agents of the epoch
        self.arrivals = 0  # counts admissions and dismissals, so a change calls for a new epoch
        self.admitted_at = self.opened_at = self._began_at = context.clock()
        self.liars = attendance.liars if attendance else 0
        self._context = context
        self._members = everyone(len(context.agent_names), context.has_oracle)[1:]
        self._removed = attendance.removed if attendance else frozenset()
        self._dismissed: set[int] = set()
        self._claims: dict[str, float] = {}  # when each possible duplicate first asked to join
        self._evicted_at: dict[int, float] = {}
        self._admissions: Counter[int] = Counter()
        self._admissible_at: dict[int, float] = {}

    def __getitem__(self, member: int) -> Heartbeat:
        return self.present[member].latest

    def knows(self, member: int) -> bool:
        is_listed = COLLECTOR <= member < len(self._context.agent_names)
        return is_listed and (member != ORACLE or self._context.has_oracle)

    def awaited(self) -> list[int]:
        """All but the agents that the run has gone on without, or may."""
        last = self[COLLECTOR].present if COLLECTOR in self.present else None
        if last is None and not (self._removed or self._dismissed):
            return self._members
        agents = {*(self._members if last is None else last), *self.taking_part}
        agents -= self._removed | self._dismissed
        return [member for member in self._members if member < 0 or member in agents]

    def is_complete(self) -> bool:
        everybody = len(self.present) == len(self._members)
        return everybody or all(member in self.present for member in self.awaited())

    def available(self) -> list[int]:
        """Those that are here, without any agent that a service has not been told of."""
        planned = [
            self[m].identity.agents for m in self.present if m < 0 and self[m].identity.agents
        ]
        most = min(planned, default=len(self._context.agent_names))
        return [member for member in self._members if member in self.present and member < most]

    def begin(self, agents: Iterable[int]) -> None:
        self.taking_part = tuple(sorted(agent for agent in agents if agent in self.present))
        self._dismissed.difference_update(self.taking_part)

    def active(self) -> dict[int, Heartbeat]:
        """Of the services and the epoch's agents or, before any epoch, of all."""
        members = (
            [*(m for m in self._members if m < 0), *self.taking_part]
            if self.taking_part
            else self._members
        )
        return {member: self[member] for member in members if member in self.present}

    def slowest_round(self) -> int:
        rounds = sorted(beat.round for member, beat in self.active().items() if member >= 0)
        return min(rounds[self.liars :], default=0)

    def send(self, member: int, message: Message) -> None:
        """To the process that runs this member now."""
        self._context.network.reply(self[member].identity.incarnation, message)

    def accept_heartbeat(self, sender: int, heartbeat: Heartbeat) -> bool:
        """Note a heartbeat, and say whether it came from the member's admitted process."""
        now, identity = self._context.clock(), heartbeat.identity
        current = self.present.get(sender)
        if current is None or current.latest.identity.incarnation != identity.incarnation:
            if heartbeat.leaving or not self._admits(sender, heartbeat, current):
                return False
            log.info("Admitted %s from %s.", self._context.label(sender), identity.address)
            self._context.network.reply(identity.incarnation, KeepAlive())
            self.arrivals += 1
            self.admitted_at = progress_at = now
            self._admissions[sender] += 1
            if (
                self.liars
                and sender >= 0
                and (extra := self._admissions[sender] - _FREE_ADMISSIONS) > 0
            ):
                self._admissible_at[sender] = now + 2**extra * self._context.timing.liveness_s
        elif _progress(heartbeat) < _progress(current.latest):
            return False  # overtaken by a later one
        else:
            progress_at = (
                now if _progress(heartbeat) > _progress(current.latest) else current.progress_at
            )
        self.present[sender] = Presence(heartbeat, now, progress_at)
        return True

    def _admits(self, sender: int, heartbeat: Heartbeat, current: Presence | None) -> bool:
        context, now, identity = self._context, self._context.clock(), heartbeat.identity
        who = context.label(sender)
        if identity.member != sender or sender == COORDINATOR:
            reason = f"It holds the key of {who}, and claims to be another member."
            return self._refuse(identity, reason)
        is_same = identity.experiment_digest == context.identity.experiment_digest
        if not is_same and heartbeat.outcome != QUIT:
            return self._refuse(identity, f"The experiment of {who} is not the coordinator's.")
        if sender in self._removed:
            context.network.reply(identity.incarnation, Stop(_REMOVED))
            return False
        try:
            addresses.split(identity.address)
        except LinkError as error:
            return self._refuse(identity, str(error))
        if now < self._admissible_at.get(sender, now):
            context.network.reply(identity.incarnation, KeepAlive())
            return False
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

    def dismiss(self, agents: Iterable[int]) -> None:
        """Wait for them no longer. They are admitted again if they are heard."""
        for agent in agents:
            self.present.pop(agent, None)
            self._dismissed.add(agent)
            self.arrivals += 1

    def drop_silent_bystanders(self) -> None:
        """So that the next epoch does not take in an agent that has died meanwhile."""
        for agent in self.present.keys() - {*self.awaited(), *self.taking_part}:
            if self.silence_s(agent) > self._context.timing.liveness_s:
                del self.present[agent]

    def silence_s(self, member: int) -> float:
        current = self.present.get(member)
        since = current.heard_at if current else self._evicted_at.get(member, self._began_at)
        return self._context.clock() - since

    def missing(self) -> list[int]:
        liveness_s = self._context.timing.liveness_s
        return [
            m for m in self.awaited() if m not in self.present or self.silence_s(m) > liveness_s
        ]

    def latecomers(self) -> list[int]:
        """Those that have never been heard, and may yet start."""
        timeout_s = self._context.timing.timeout_s
        unheard = (member for member in self.awaited() if not self._admissions[member])
        return [member for member in unheard if self.silence_s(member) < timeout_s]

    def stalled_s(self) -> float:
        """For how long every process has been alive and none has made progress.

        A slow process is silent or moves, so only a lost message can make this grow.
        """
        services, agents = (
            [self.present[m] for m in self.active() if (m >= 0) == is_agent]
            for is_agent in (False, True)
        )
        # Liars can feign silence, or progress.
        heard = sorted(each.heard_at for each in agents)[self.liars :]
        moved = sorted((each.progress_at for each in agents), reverse=True)[self.liars :]
        heard_at = min(*heard[:1], *(each.heard_at for each in services), math.inf)
        return heard_at - max(*moved[:1], *(each.progress_at for each in services), self.opened_at)


def _progress(heartbeat: Heartbeat) -> tuple[int, int, int]:
    return heartbeat.epoch, heartbeat.round, heartbeat.received
