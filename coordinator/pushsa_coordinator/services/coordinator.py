"""The coordinator: opens epochs, gives credit, and decides when a run is over.

There is one way to recover. Whenever a process is replaced, or the run stalls, the collector
is asked for a new epoch, every member is started from the last checkpoint, and publishing begins
again once all are ready. The coordinator stores nothing, so its own restart is the same case.
"""

import logging
import math
from dataclasses import dataclass, field

from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE
from pushsa_agent.protocol.messages import (
    Answer,
    Heartbeat,
    KeepAlive,
    Message,
    Open,
    Outcome,
    Overview,
    Probe,
    Restored,
    Start,
    Stop,
    Tuning,
)
from pushsa_agent.transport import addresses
from pushsa_coordinator.services import diagnosis
from pushsa_coordinator.services.pacing import CoordinatorJob, Pacer
from pushsa_coordinator.services.probing import Prober
from pushsa_coordinator.services.roster import Roster
from pushsa_coordinator.services.stalls import StallHistory

log = logging.getLogger("pushsa")

INTERRUPTED = Outcome("interrupted", "Stopped by a signal.")


@dataclass
class _Attempt:
    """One epoch, from the request for it onwards."""

    request_id: str
    arrivals: int
    epoch: int = -1
    first_round: int = 0
    restored: dict[int, Restored] = field(default_factory=dict)
    unready: set[int] = field(default_factory=set)
    prober: Prober | None = None
    pacer: Pacer | None = None


class Coordinator:
    def __init__(self, context: Context, job: CoordinatorJob) -> None:
        self.outcome: Outcome | None = None
        self._context = context
        self._job = job
        self._roster = Roster(context)
        self._attempt: _Attempt | None = None
        self._attempts = 0
        self._check_at = self._noticed_at = context.clock()
        self._shown = context.clock(), 0, 0.0  # time, round and rate of the last overview
        self._stalls = StallHistory(context.timing.timeout_s)
        self._interrupted_at = math.inf
        self._ending: Outcome | None = None
        self._ending_at = math.inf
        self._tuning: Tuning | None = None
        self._answer: Answer | None = None

    def receive(self, sender: int, message: Message) -> None:
        if isinstance(message, Heartbeat) and self._roster.accept_heartbeat(sender, message):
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

    def _tell_agents(self, message: Message) -> None:
        for member in self._roster.present:
            if member >= 0:
                self._roster.send(member, message)

    def interrupt(self) -> None:
        if self._attempt and self._attempt.pacer and self._interrupted_at == math.inf:
            log.info("Stopping at a checkpoint.")
            self._interrupted_at = self._context.clock()
            self._attempt.pacer.stop_at_checkpoint()
        else:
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
        if self._ending or not self._roster.is_complete():
            return delay
        if attempt is None or attempt.arrivals != self._roster.arrivals:
            self._open()
        elif attempt.pacer and self._tuning and self._tuning.epoch == attempt.epoch:
            attempt.pacer.publish(self._tuning.stretch)
        elif attempt.prober and not attempt.pacer:
            return min(delay, attempt.prober.probe(m for m in attempt.unready if m >= 0))
        return delay

    def _open(self) -> None:
        if self._interrupted_at < math.inf:
            self._end(INTERRUPTED)
            return
        self._attempts += 1
        me = self._context.identity
        self._attempt = _Attempt(f"{me.incarnation}/{self._attempts}", self._roster.arrivals)
        self._roster.progress_at = self._context.clock()
        members = (self._roster[member].identity for member in self._roster.expected)
        self._roster.send(COLLECTOR, Open(self._attempt.request_id, (me, *members)))

    def _on_restored(self, restored: Restored) -> None:
        """Start every member, once the whole checkpoint has come."""
        attempt, roster = self._attempt, self._roster
        if not attempt or (attempt.request_id, attempt.arrivals) != (
            restored.request_id,
            roster.arrivals,
        ):
            return
        if (
            restored.member >= 0
            and restored.data_digest != roster[restored.member].identity.data_digest
        ):
            who = self._context.label(restored.member)
            roster.evict(restored.member, f"The private file of {who} changed since the run began.")
            self._attempt = None
            return
        attempt.restored[restored.member] = restored
        if len(attempt.restored) < len(roster.expected):
            return

        log.info("Epoch %d starts at round %s.", restored.epoch, f"{restored.round:,}")
        attempt.epoch, attempt.first_round = restored.epoch, restored.round
        own = attempt.restored.pop(COORDINATOR).snapshot
        port = addresses.split(self._context.identity.address)[1]
        oracle = roster[ORACLE].identity.address if self._context.has_oracle else ""
        services = port, oracle, roster[COLLECTOR].identity.address
        agents = range(len(self._context.agent_names) * self._context.is_masked)
        nonces = tuple(roster[agent].identity.incarnation for agent in agents)
        attempt.unready = set(attempt.restored)
        for member, part in attempt.restored.items():
            self._roster.send(
                member, Start(part.epoch, part.round, part.snapshot, *services, nonces)
            )
        attempt.restored, attempt.request_id = {}, ""
        if self._job.schedule:
            self._job.schedule.restore(restored.round, own.state)
            attempt.prober = Prober(self._context, Probe(attempt.epoch))

    def _on_heartbeat(self, member: int, heartbeat: Heartbeat) -> None:
        attempt = self._attempt
        if self._ending:
            if heartbeat.leaving:
                self._check_at = min(self._check_at, self._context.clock() + 0.02)
        elif heartbeat.outcome and (heartbeat.outcome.status != "finished" or member == COLLECTOR):
            self._end(heartbeat.outcome)
        elif not attempt or heartbeat.epoch != attempt.epoch or not heartbeat.ready:
            return
        elif attempt.pacer:
            attempt.pacer.note_progress(member, heartbeat.round)
            # A run that finishes in that very round says so in the same heartbeat.
            if member == COLLECTOR and heartbeat.round == attempt.pacer.stop_round:
                self._end(INTERRUPTED)
        else:
            attempt.unready.discard(member)
            if not attempt.unready and self._job.schedule:
                start = attempt.epoch, attempt.first_round
                attempt.pacer = Pacer(self._context, self._job, self._roster, *start)

    def _check_members(self, now: float) -> None:
        """Once a heartbeat: send keep-alives, and look for missing members or a stall."""
        roster, timing = self._roster, self._context.timing
        for member in roster.present:
            self._roster.send(member, KeepAlive())
        notice = ""
        if now - self._interrupted_at > timing.shutdown_s - 2 * timing.heartbeat_s:
            self._end(INTERRUPTED)
        elif missing := roster.missing():
            notice = self._wait_for_missing(missing, now)
        elif self._attempt and roster.stalled_s() > timing.liveness_s / 2 * self._stalls.backoff:
            notice = self._recover(self._attempt, now)
        if COLLECTOR in roster.present:
            self._roster.send(COLLECTOR, self._overview(now, notice))

    def _wait_for_missing(self, missing: list[int], now: float) -> str:
        roster, timing = self._roster, self._context.timing
        began = self._attempts or any(presence.latest.epoch for presence in roster.present.values())
        waited_s = max(map(roster.silence_s, missing))
        who = diagnosis.names(self._context, missing)
        if waited_s > (timing.timeout_s if began else timing.join_timeout_s):
            self._end(Outcome("failed", f"No heartbeat from {who} for {waited_s:.0f} s."))
        notice = f"Waiting for {who}." if waited_s > 2 * timing.heartbeat_s else ""
        if notice and now >= self._noticed_at:
            self._noticed_at = now + timing.liveness_s
            log.warning("%s", notice)
        return notice

    def _recover(self, attempt: _Attempt, now: float) -> str:
        published = attempt.pacer.published if attempt.pacer else None
        link = diagnosis.broken_link(self._context, self._roster, attempt.epoch, published)
        if self._stalls.should_give_up(link, self._slowest_round(), attempt.first_round > 0, now):
            self._end(Outcome("failed", link))
        else:
            log.warning("%s Going back to the last checkpoint.", link)
            self._open()
        return link

    def _slowest_round(self) -> int:
        present = self._roster.present
        return min((present[member].latest.round for member in present if member >= 0), default=0)

    def _overview(self, now: float, notice: str) -> Overview:
        shown_at, shown_round, rate = self._shown
        round = self._slowest_round()
        if now > shown_at:
            current = max(0, round - shown_round) / (now - shown_at) if shown_round else 0.0
            rate = (rate + current) / 2 if rate else current
        self._shown = now, round, rate
        return Overview(round, rate, diagnosis.waits(self._context, self._roster), notice)

    def _end(self, outcome: Outcome) -> None:
        if self._ending is None:
            self._ending, self._ending_at = outcome, self._context.clock()
            self._check_at = -math.inf

    def _stop_members(self, outcome: Outcome) -> None:
        """Stop the collector last: it alone can tell a restarted coordinator the run is over."""
        roster, timing = self._roster, self._context.timing
        waited_s = self._context.clock() - self._ending_at
        running = [
            member
            for member, presence in roster.present.items()
            if not presence.latest.leaving and roster.silence_s(member) < timing.liveness_s
        ]
        others = [member for member in running if member != COLLECTOR]
        # A new coordinator gives those that it has not heard from a moment to connect.
        if (others or not roster.is_complete()) and waited_s < 4 * timing.heartbeat_s:
            running = others
        elif not running or waited_s > timing.liveness_s:
            self.outcome = outcome
        for member in running:
            if self._answer and member >= 0:
                self._roster.send(member, self._answer)
            self._roster.send(member, Stop(outcome))
