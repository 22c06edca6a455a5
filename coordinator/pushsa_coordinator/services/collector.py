"""The collector: gathers the agents' reports, in order, into records, checkpoints and tuning."""

import math
from collections import defaultdict

import numpy as np

from pushsa_agent.arrays import State, add_to
from pushsa_agent.errors import InputError
from pushsa_agent.privacy import fixed_point
from pushsa_agent.protocol.member import Context, Member
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE
from pushsa_agent.protocol.messages import (
    MAX_LEAD_ROUNDS,
    Message,
    Open,
    Outcome,
    Overview,
    Position,
    Report,
    Restored,
    Tuning,
)
from pushsa_coordinator.services.interfaces import Checkpoint, Store, stack
from pushsa_coordinator.tuning.tuner import Tuner

FINISHED = Outcome("finished")


def no_answer(error: InputError) -> Outcome:
    return Outcome("refused", f"There is no answer: {error}")


class StoreError(Exception):
    """A failure of the store, shown to the user without a traceback."""


class Collector(Member):
    def __init__(self, context: Context, store: Store, tuner: Tuner) -> None:
        super().__init__(context)
        self._store, self._tuner = store, tuner
        self._agents = range(len(context.agent_names))
        self._sequence = 0
        self._reports: defaultdict[int, dict[int, Report]] = defaultdict(dict)  # by sequence
        self._positions: defaultdict[int, dict[int, State]] = defaultdict(dict)  # by round
        self._facts: State = {}  # that every tuning carries
        self._tune_at = math.inf
        if store.is_finished():
            self.verdict = FINISHED

    def handle(self, sender: int, message: Message) -> bool:
        match message:
            case Open() if sender == COORDINATOR:
                self._open(message)
            case Report(self.epoch) if sender >= 0 and self.ready:
                if not 0 <= message.sequence - self._sequence < MAX_LEAD_ROUNDS:
                    return False
                self._reports[message.sequence].setdefault(sender, message)
            case Position(self.epoch) if sender in self._publishers and message.round > self.round:
                self._positions[message.round][sender] = message.state
            case Overview() if sender == COORDINATOR:
                self._store.show(message)
                return False  # does not count as progress
            case _:
                return False
        return True

    @property
    def _publishers(self) -> list[int]:
        """Each has a part in a checkpoint."""
        return [COORDINATOR] * self._tuner.has_schedule + [ORACLE] * self.context.has_oracle

    def _open(self, request: Open) -> None:
        self.epoch, checkpoint, digests = self._store.open_epoch(request.members)
        self.round, self.ready = checkpoint.round, True
        self._sequence, self._reports, self._positions = 0, defaultdict(dict), defaultdict(dict)
        self._tuner.restore(checkpoint.round, checkpoint.tuner, checkpoint.answer)
        if self.round == self._tuner.stretch.end:
            self._finish()
            return
        for member in (each.member for each in request.members if each.member != COLLECTOR):
            part = member, digests.get(member, ""), checkpoint.snapshot(member)
            restored = Restored(request.request_id, self.epoch, self.round, *part)
            self.context.network.send([COORDINATOR], restored)
        rows = sum(each.rows for each in request.members)
        self._facts = {"mean_rows": np.array(rows / len(self._agents))} if rows else {}
        self._tune_at = -math.inf
        self._tell_answer()
        self.beat_soon()

    def work(self) -> float:
        if self._clock() >= self._tune_at:
            state, self._tune_at = self._tuner.instructions() | self._facts, math.inf
            self.context.network.send([COORDINATOR], Tuning(self.epoch, self._tuner.stretch, state))
        arrived = self._reports[self._sequence]
        if len(arrived) < len(self._agents):
            self.waiting_for = (next(agent for agent in self._agents if agent not in arrived),)
            return self._tune_at - self._clock()
        reports = [arrived[agent] for agent in self._agents]
        positions = self._positions[reports[0].round] if reports[0].snapshot else None
        self.waiting_for = tuple(
            each for each in self._publishers if positions is not None and each not in positions
        )
        if self.waiting_for:
            return math.inf
        try:
            self._take(reports)
        except InputError as error:
            self.verdict = no_answer(error)
        del self._reports[self._sequence]
        self._sequence += 1
        self.beat_soon()
        return 0.0

    def _take(self, reports: list[Report]) -> None:
        tuner, round, sums = self._tuner, reports[0].round, State()
        is_end, positions = round == tuner.stretch.end, self._positions.pop(round, {})
        parts = [report.sums for report in reports]
        for part in [fixed_point.total(parts)] if self.context.is_masked else parts:
            add_to(sums, part)
        if sums:
            tuner.add(round, sums)
        readings = [report.reading for report in reports if report.reading]
        snapshots = [report.snapshot for report in reports if report.snapshot]
        if readings and tuner.wants_record:
            self._store.record(round, tuner.stretch.samples_at(round), stack(readings))
        self.round = round
        if is_end and round < tuner.stretch.end:
            self._tune_at = self._clock() + tuner.is_idle * self.context.timing.heartbeat_s / 2
        if snapshots and tuner.wants_checkpoint:
            source = {name: array for part in positions.values() for name, array in part.items()}
            checkpoint = Checkpoint.of(round, snapshots, source)
            self._store.save(checkpoint._replace(tuner=tuner.save(), answer=tuner.answer))
            self._tell_answer()
        if round == tuner.stretch.end:
            self._finish()

    def _tell_answer(self) -> None:
        if answer := self._store.answer():
            self.context.network.send([COORDINATOR], answer)

    def beat(self) -> None:
        if self.verdict == FINISHED:  # a coordinator that has restarted needs it too
            self._tell_answer()
        super().beat()

    def _finish(self) -> None:
        self._store.close(FINISHED)
        self.verdict = FINISHED
        self.beat_soon()

    def explain(self, error: Exception) -> str:
        if isinstance(error, StoreError):
            return str(error)
        if isinstance(error, OSError):
            return f"The collector cannot write the run folder: {error}."
        return super().explain(error)

    def close(self, outcome: Outcome) -> None:
        if self.verdict == FINISHED:
            self.outcome = FINISHED
            return
        try:
            self._store.close(outcome)
        except (OSError, StoreError) as error:
            self.outcome = Outcome("failed", self.explain(error))
