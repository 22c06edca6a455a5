"""The collector: gathers the agents' reports, in order, into records and checkpoints."""

import math
from collections import defaultdict

from pushsa_agent.arrays import State
from pushsa_agent.protocol.member import Context, Member
from pushsa_agent.protocol.members import COORDINATOR, ORACLE
from pushsa_agent.protocol.messages import (
    MAX_LEAD_ROUNDS,
    Message,
    Open,
    Outcome,
    Overview,
    Position,
    Report,
    Restored,
)
from pushsa_coordinator.services.interfaces import Checkpoint, Store, stack

FINISHED = Outcome("finished")


class StoreError(Exception):
    """A failure of the store, shown to the user without a traceback."""


class Collector(Member):
    def __init__(self, context: Context, store: Store) -> None:
        super().__init__(context)
        self._store = store
        self._agents = range(len(context.agent_names))
        self._sequence = 0
        self._reports: defaultdict[int, dict[int, Report]] = defaultdict(dict)  # by sequence
        self._positions: dict[int, State] = {}  # by round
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
            case Position(self.epoch) if sender == ORACLE and message.round > self.round:
                self._positions[message.round] = message.state
            case Overview() if sender == COORDINATOR:
                self._store.show(message)
                return False  # does not count as progress
            case _:
                return False
        return True

    def _open(self, request: Open) -> None:
        self.epoch, checkpoint, digests = self._store.open_epoch(request.members)
        self.round, self.ready = checkpoint.round, True
        self._sequence, self._reports, self._positions = 0, defaultdict(dict), {}
        if self.round == self._store.rounds:
            self._finish()
            return
        for member in (ORACLE, *self._agents):
            part = member, digests.get(member, ""), checkpoint.snapshot(member)
            restored = Restored(request.request_id, self.epoch, self.round, *part)
            self.context.network.send([COORDINATOR], restored)
        self.beat_soon()

    def work(self) -> float:
        arrived = self._reports[self._sequence]
        if len(arrived) < len(self._agents):
            self.waiting_for = (next(agent for agent in self._agents if agent not in arrived),)
            return math.inf
        reports = [arrived[agent] for agent in self._agents]
        round = reports[0].round
        readings = [report.reading for report in reports if report.reading]
        snapshots = [report.snapshot for report in reports if report.snapshot]
        if snapshots and round not in self._positions:
            self.waiting_for = (ORACLE,)
            return math.inf

        if readings:
            self._store.record(round, stack(readings))
        if snapshots:
            self._store.save(Checkpoint.of(round, snapshots, self._positions.pop(round)))
        del self._reports[self._sequence]
        self._sequence += 1
        self.round, self.waiting_for = round, ()
        self.beat_soon()
        if round == self._store.rounds:
            self._finish()
        return 0.0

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
