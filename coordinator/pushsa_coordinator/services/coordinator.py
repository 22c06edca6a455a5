"""The coordinator: opens epochs, gives credit, and decides when a run is over.

There is one way to recover. Whenever a process is replaced, the agents change or the run stalls,
the collector is asked for a new epoch, every member is started from the last checkpoint, and
publishing begins again once all are ready. The coordinator stores nothing, so its own restart is
the same case.
"""

import logging
import math
from dataclasses import dataclass, field, replace

from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE
from pushsa_agent.protocol.messages import (
    Answer,
    Heartbeat,
    KeepAlive,
    Message,
    Open,
    Outcome,
    Probe,
    Restored,
    Start,
    Stop,
    Tuning,
)
from pushsa_agent.protocol.patience import Patience
from pushsa_agent.protocol.quitting import QUIT, failure_of
from pushsa_agent.transport import addresses
from pushsa_coordinator.services import diagnosis
from pushsa_coordinator.services.interfaces import messages_at
from pushsa_coordinator.services.overview import Overviews
from pushsa_coordinator.services.pacing import CoordinatorJob, Pacer
from pushsa_coordinator.services.probing import Prober
from pushsa_coordinator.services.roster import Roster
from pushsa_coordinator.services.stalls import StallHistory

log = logging.getLogger("pushsa")

INTERRUPTED = Outcome("interrupted", "Stopped by a signal.")
_SAME_SIGNAL_S = 0.5  # a scheduler signals this process, and so does its parent


@dataclass
class _Attempt:
    """One epoch, from the request for it onwards."""

    request_id: str
    arrivals: int
    members: int
    job: CoordinatorJob
    patience: Patience
    epoch: int = -1
    first_round: int = 0
    messages: float = 0.0  # before that
    restored: dict[int, Restored] = field(default_factory=dict)
    unready: set[int] = field(default_factory=set)
    prober: Prober | None = None
    pacer: Pacer | None = None


class Coordinator:
    def __init__(self, context: Context, job: CoordinatorJob) -> None:
        self.outcome: Outcome | None = None
        self._context = context
        self._job = job
        self._roster = Roster(context, job.attendance)
        self._attempt: _Attempt | None = None
        self._attempts = 0
        self._check_at = self._noticed_at = context.clock()
        self._overviews = Overviews(context, self._roster)
        self._stalls = StallHistory(context.timing.timeout_s)
        self._interrupted_at = math.inf
        self._ending: Outcome | None = None
        self._ending_at = math.inf
        self._tuning: Tuning | None = None
        self._answer: Answer | None = None
        self._doubted: set[int] = set()  # agents whose failure has been logged

    def receive(self, sender: int, message: Message) -> None:
        if isinstance(message, Heartbeat) and message.outcome == QUIT and self._can_spare(sender):
            self._context.network.reply(message.identity.incarnation, Stop(QUIT))
        elif isinstance(message, Heartbeat) and self._roster.accept_heartbeat(sender, message):
            self._on_heartbeat(sender, message)
        elif isinstance(message, Restored) and sender == COLLECTOR and self._ending is None:
            self._on_restored(message)
        elif isinstance(message, Tuning) and sender == COLLECTOR:
            if message.is_after(self._tuning):
                self._tuning = message
                self._tell_agents(message)
        elif isinstance(message, Answer) and sender == COLLECTOR:
            self._answer = message
            self._tell_agents(message)

    def _can_spare(self, member: int) -> bool:
        attendance = self._job.attendance
        return member >= 0 and bool(attendance and (attendance.min_agents or attendance.liars))

    def _tell_agents(self, message: Message) -> None:
        for member in self._roster.present:
            if member >= 0:
                self._roster.send(member, message)

    def interrupt(self) -> None:
        now, first = self._context.clock(), self._interrupted_at
        self._interrupted_at = min(first, now)
        if self._attempt and self._attempt.pacer and first == math.inf:
            log.info("Stopping at a checkpoint.")
            self._attempt.pacer.stop_at_checkpoint()
        elif abs(now - first) > _SAME_SIGNAL_S:
            self._end(INTERRUPTED)

    def advance(self) -> float:
        now, attempt = self._context.clock(), self._attempt
        if now >= self._check_at:
            self._check_at = now + self._context.timing.heartbeat_s
            if self._ending:
                self._stop_members(self._ending)
            else:
                self._check_members(now)
            return 0.0
        delay = self._check_at - now
        if self._ending:
            return delay
        if attempt is None or attempt.arrivals != self._roster.arrivals:
            if self._roster.is_complete():
                self._open()
        elif attempt.pacer and self._tuning and self._tuning.epoch == attempt.epoch:
            attempt.pacer.publish(self._tuning.stretch)
        elif attempt.prober and not attempt.pacer:
            if min(attempt.unready, default=0) >= 0 and not attempt.patience.wait_s(
                attempt.unready
            ):
                start = attempt.epoch, attempt.first_round, attempt.messages
                attempt.pacer = Pacer(self._context, attempt.job, self._roster, *start)
                return 0.0
            return min(delay, attempt.prober.probe(m for m in attempt.unready if m >= 0))
        return delay

    def _open(self) -> None:
        if self._interrupted_at < math.inf:
            self._end(INTERRUPTED)
            return
        self._attempts += 1
        context, roster = self._context, self._roster
        request_id = f"{context.identity.incarnation}/{self._attempts}"
        members = [roster[member].identity for member in roster.available()]
        patience = Patience(roster.liars, context.clock, context.timing)
        self._attempt = _Attempt(request_id, roster.arrivals, len(members), self._job, patience)
        roster.opened_at = context.clock()
        roster.send(COLLECTOR, Open(request_id, (context.identity, *members)))

    def _on_restored(self, restored: Restored) -> None:
        """Start every member, once the whole checkpoint has come."""
        attempt, roster = self._attempt, self._roster
        if not attempt or (attempt.request_id, attempt.arrivals) != (
            restored.request_id,
            roster.arrivals,
        ):
            return
        if restored.refusal:
            if restored.member in roster.present:
                roster.evict(restored.member, restored.refusal)
            self._attempt = None
            return
        attempt.restored[restored.member] = restored
        if len(attempt.restored) == attempt.members:
            self._start_members(attempt)

    def _start_members(self, attempt: _Attempt) -> None:
        context, roster, job = self._context, self._roster, self._job
        own = attempt.restored.pop(COORDINATOR)
        log.info("Epoch %d starts at round %s.", own.epoch, f"{own.round:,}")
        attempt.epoch, attempt.first_round = own.epoch, own.round
        attempt.messages = messages_at(own.round, own.snapshot.state)
        agents = range(len(context.agent_names))
        roster.begin(
            attempt.restored.keys() & (own.membership.present if own.membership else agents)
        )
        port = addresses.split(context.identity.address)[1]
        oracle = roster[ORACLE].identity.address if context.has_oracle else ""
        services = port, oracle, roster[COLLECTOR].identity.address
        incarnations = {agent: roster[agent].identity.incarnation for agent in roster.taking_part}
        nonces = tuple(incarnations.get(agent, "") for agent in agents if context.is_masked)
        attempt.unready = {*roster.taking_part, *[ORACLE] * context.has_oracle}
        for member in sorted(attempt.unready):
            start = own.epoch, own.round, attempt.restored[member].snapshot
            roster.send(
                member,
                Start(*start, *services, nonces, own.membership, job.added, attempt.request_id),
            )
        attempt.restored, attempt.request_id = {}, ""
        if schedule := job.schedule:
            if job.attendance and own.membership:
                schedule = job.attendance.groups.schedule(
                    own.membership.present, own.membership.first
                )
            schedule.restore(own.round, own.snapshot.state)
            attempt.job = replace(job, schedule=schedule)
            attempt.prober = Prober(context, Probe(attempt.epoch))

    def _on_heartbeat(self, member: int, heartbeat: Heartbeat) -> None:
        attempt = self._attempt
        if self._ending:
            if heartbeat.leaving:
                self._check_at = min(self._check_at, self._context.clock() + 0.02)
        elif heartbeat.outcome and (heartbeat.outcome.status != "finished" or member == COLLECTOR):
            self._on_verdict(member, heartbeat.outcome)
        elif not attempt or heartbeat.epoch != attempt.epoch or not heartbeat.ready:
            return
        elif not attempt.pacer:
            attempt.unready.discard(member)
        else:
            attempt.pacer.note_progress(member, heartbeat.round)
            # A run that finishes in that very round says so in the same heartbeat.
            if member == COLLECTOR and heartbeat.round == attempt.pacer.stop_round:
                self._end(INTERRUPTED)
            elif member == COLLECTOR and heartbeat.round == attempt.pacer.turn:
                self._attempt = None

    def _on_verdict(self, member: int, outcome: Outcome) -> None:
        """Liars can claim any failure, so more agents than there may be liars must have one."""
        verdicts = [
            beat.outcome for m, beat in self._roster.active().items() if m >= 0 and beat.outcome
        ]
        if outcome == QUIT:
            self._end(failure_of(self._context.label(member)))
        elif member < 0 or not self._roster.liars or len(verdicts) > self._roster.liars:
            self._end(outcome)
        elif member not in self._doubted:
            self._doubted.add(member)
            log.warning(
                "Going on, though %s says: %.2000r", self._context.label(member), outcome.reason
            )

    def _check_members(self, now: float) -> None:
        """Once a heartbeat: send keep-alives, and look for missing members or a stall."""
        roster, timing = self._roster, self._context.timing
        roster.drop_silent_bystanders()
        for member in roster.present:
            self._roster.send(member, KeepAlive())
        notice, missing = "", roster.missing()
        may_be_liars = len(missing) <= roster.liars and min(missing, default=0) >= 0
        if now - self._interrupted_at > timing.shutdown_s - 2 * timing.heartbeat_s:
            self._end(INTERRUPTED)
        elif (
            self._attempt
            and may_be_liars
            and roster.is_complete()
            and roster.stalled_s() > timing.liveness_s / 2 * self._stalls.backoff
        ):
            notice = self._recover(self._attempt, now)
        elif missing:
            notice = self._wait_for_missing(missing, now)
            self._stalls.since += timing.heartbeat_s  # this wait has a timeout of its own
        if COLLECTOR in roster.present:
            if self._attempt and self._attempt.pacer and self._attempt.pacer.finished:
                self._overviews.arcs.note(*self._attempt.pacer.finished)
            self._roster.send(COLLECTOR, self._overviews.current(notice))

    def _wait_for_missing(self, missing: list[int], now: float) -> str:
        roster, timing = self._roster, self._context.timing
        began = self._attempts or any(presence.latest.epoch for presence in roster.present.values())
        waited_s = max(map(roster.silence_s, missing))
        who = diagnosis.names(self._context, missing)
        overdue = [member for member in missing if roster.silence_s(member) > timing.timeout_s]
        others = sum(m >= 0 for m in {*roster.available(), *missing} - {*overdue})
        attendance = self._job.attendance if min(overdue, default=-1) >= 0 else None
        if attendance and attendance.can_go_on_with(others):
            if began or now - roster.admitted_at > timing.timeout_s:
                roster.dismiss(overdue)
        elif waited_s > (timing.timeout_s if began else timing.join_timeout_s):
            reason = f"No heartbeat from {who} for {waited_s:.0f} s."
            if attendance and attendance.min_agents:
                reason += (
                    f" That leaves {others}, and `cluster.min_agents` is {attendance.min_agents}."
                )
            self._end(Outcome("failed", reason))
        notice = f"Waiting for {who}." if waited_s > 2 * timing.heartbeat_s else ""
        if notice and now >= self._noticed_at:
            self._noticed_at = now + timing.liveness_s
            log.warning("%s", notice)
        return notice

    def _recover(self, attempt: _Attempt, now: float) -> str:
        published = attempt.pacer.published if attempt.pacer else None
        link = diagnosis.broken_link(self._context, self._roster, attempt.epoch, published)
        if self._stalls.should_give_up(
            link, self._roster.slowest_round(), attempt.first_round > 0, now
        ):
            self._end(Outcome("failed", link))
        else:
            log.warning("%s Going back to the last checkpoint.", link)
            self._open()
        return link

    def _end(self, outcome: Outcome) -> None:
        if self._ending is None:
            self._ending, self._ending_at = outcome, self._context.clock()
            self._check_at = -math.inf

    def _stop_members(self, outcome: Outcome) -> None:
        """Stop the collector last: it alone can tell a restarted coordinator the run is over."""
        roster, timing = self._roster, self._context.timing
        waited_s = (now := self._context.clock()) - self._ending_at
        running = [
            member
            for member, presence in roster.present.items()
            if not presence.latest.leaving and roster.silence_s(member) < timing.liveness_s
        ]
        others = [member for member in running if member != COLLECTOR]
        # A new coordinator gives those that it has not heard from a moment to connect.
        if (others or not roster.is_complete()) and waited_s < 4 * timing.heartbeat_s:
            running = others
        elif (late := roster.latecomers()) and self._interrupted_at == math.inf:
            if now >= self._noticed_at:
                self._noticed_at = now + timing.liveness_s
                log.info(
                    "The run is over. Waiting to tell %s.", diagnosis.names(self._context, late)
                )
        elif not running or now - max(self._ending_at, roster.admitted_at) > timing.liveness_s:
            self.outcome = outcome
        for member in running:
            if self._answer and member >= 0:
                self._roster.send(member, self._answer)
            self._roster.send(member, Stop(outcome))
