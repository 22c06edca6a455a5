"""The exact fit of tables and logs, and of feeds again and again as they grow."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats, State
from pushsa_agent.errors import InputError
from pushsa_agent.learning.steps import Steps
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.protocol.messages import Answer
from pushsa_coordinator.tuning import intervals
from pushsa_coordinator.tuning.fits import Found, fit_log, fit_regression
from pushsa_coordinator.tuning.group import EXPOSES, Group
from pushsa_coordinator.tuning.kept_sums import add_kept, keep
from pushsa_coordinator.tuning.tuner import Tuner

_FIRST_RECORDS = 50  # rounds; later, a fit is recorded if the rows have grown by this much
_RECORD_GROWTH = 1.05
_FEWEST_BLOCKS = 4.5
_COUNT: State = {}  # the order to take new readings, and to count the rows


class FitSettings(NamedTuple):
    names: list[str]
    agents: int
    is_log: bool
    is_linear: bool
    shared_rows: bool  # every agent has the same ones, with a target or reward of its own
    half_width: float | None  # this and the next stop a feed
    most_readings: int | None
    is_masked: bool = False


class FitTuner(Tuner):
    """A checkpoint follows each finished fit. After a fault, the one under way begins again."""

    has_schedule = False

    def __init__(self, fitting: FitSettings) -> None:
        self._fitting = fitting

    def restore(self, round: int, state: State, answer: Answer | None) -> None:
        self.answer, self.is_idle, self._recorded_samples = answer, False, 0
        self._samples = answer.samples if answer else 0
        # Under masks: the sums from before the last change of sites, and all that have been made.
        self._kept, self._summed = (
            {name.removeprefix(part): v for name, v in state.items() if name.startswith(part)}
            for part in ("kept_", "summed_")
        )
        self._orders = self._fit_until_done()
        self._order = next(self._orders)
        self._plan(round, int(not np.array_equal(state.get("ended_by", ()), self._ending())))

    def save(self) -> State:
        state = {f"kept_{name}": array for name, array in self._kept.items()}
        state |= {f"summed_{name}": array for name, array in self._summed.items()}
        return state | (
            {"ended_by": self._ending()} if self.stretch.first == self.stretch.end else {}
        )

    def regroup(self, round: int, group: Group) -> None:
        if self._summed and not self._summed["is_fitted"]:
            raise InputError(f"the readings have no fit yet, and {EXPOSES}")
        self._kept, self.group, self.since = self._summed, group, round
        self.restore(round, {k: v for k, v in self.save().items() if k != "ended_by"}, self.answer)

    def answer_is_for(self) -> Group | None:
        if not (self.group and self._summed):
            return self.group
        sites = self._summed["sites"]
        return self.group._replace(present=np.pad(sites, (0, len(self.group.present) - len(sites))))

    @property
    def _agents(self) -> int:
        return len(self.group.agents) if self.group else self._fitting.agents

    def _ending(self) -> Floats:
        """A fit that is over goes on only if this has changed."""
        return np.array([self._fitting.half_width or 0, self._fitting.most_readings or 0], float)

    def _plan(self, round: int, rounds: int) -> None:
        no_step = Steps(0.0, 0.0, 1.0)
        self.stretch = Stretch(round, round + rounds, self._samples, self._samples, no_step, 1)

    def instructions(self) -> State:
        return self._order

    def add(self, round: int, sums: State) -> None:
        earlier, summed = self.answer, self._summed
        try:
            self._order, is_over = self._orders.send(sums), False
        except StopIteration:
            is_over = True
        self._plan(round, int(not is_over))
        self.is_idle = self._order is _COUNT
        self.wants_checkpoint = is_over or self.answer is not earlier or self._summed is not summed
        has_grown = (
            self.wants_checkpoint and self._samples > _RECORD_GROWTH * self._recorded_samples
        )
        self.wants_record = is_over or has_grown or round <= _FIRST_RECORDS
        self._recorded_samples = self._samples if has_grown else self._recorded_samples

    def _fit_until_done(self) -> Generator[State, State, None]:
        fitted = None
        while True:
            counts = {name: round(float(value)) for name, value in (yield _COUNT).items()}
            for name in ("rows", "gaps"):
                counts[name] += int(self._kept.get(name, 0))
            if counts == fitted:
                continue
            fitted, self._samples = counts, round(counts["rows"] / self._agents)
            try:
                self.answer = self._answer((yield from self._passes(counts)), counts)
            except InputError as error:
                if not counts["open"]:
                    raise
                reason = f"so far {error}".removesuffix(".")
                self.answer = Answer(self._samples, None, None, None, reason, False)
            if not counts["open"] or self._is_narrow(self.answer):
                return

    def _passes(self, counts: dict[str, int]) -> Generator[State, State, Found]:
        """Sums over blocks of rows are asked for only where an interval needs them."""
        more = {"blocks": np.ones(())} if self._fitting.is_log or counts["live"] else {}
        order, is_first = next(passes := self._fit(counts["rows"])), True
        while True:
            sums = yield order | (more if "inverse" in order else {})
            sums = add_kept(self._kept, order, sums) if self._kept else sums
            if is_first:  # from here on, these rows have been seen with these sites
                self._note_summed(order, sums, counts, bool(self._summed.get("is_fitted")))
            try:
                order, is_first = passes.send(sums), False
            except StopIteration as end:
                self._note_summed(order, sums, counts, True)
                found: Found = end.value
                return found

    def _note_summed(
        self, order: State, sums: State, counts: dict[str, int], is_fitted: bool
    ) -> None:
        if self.group and self._fitting.is_masked:
            sites = self.group.present.copy()
            sites[np.flatnonzero(self._kept.get("sites", ()))] = True
            facts = {"rows": counts["rows"], "gaps": counts["gaps"], "is_fitted": is_fitted}
            own = {name: np.array(value) for name, value in facts.items()} | {"sites": sites}
            self._summed = keep(order, sums, self._summed) | own

    def _fit(self, rows: int) -> Generator[State, State, Found]:
        names, is_log = self._fitting.names, self._fitting.is_log
        if rows < (1 if is_log else len(names)):
            raise InputError(f"the sites have {rows:,} complete rows, for {len(names):,} unknowns.")
        near = self._summed if self._summed.get("is_fitted") else {}
        return (
            fit_log(names, rows)
            if is_log
            else fit_regression(names, rows, self._fitting.is_linear, near)
        )

    def _is_narrow(self, answer: Answer) -> bool:
        wanted = self._fitting.half_width
        return wanted is not None and intervals.is_within(answer.interval, wanted)

    def _answer(self, found: Found, counts: dict[str, int]) -> Answer:
        fitting, (theta, inverse, sums, notes, reason, unseen) = self._fitting, found
        copies = self._agents if fitting.shared_rows else 1
        gaps = f", and left out {counts['gaps']:,} with a missing value" * bool(counts["gaps"])
        notes = (f"Used {counts['rows'] // copies:,} rows{gaps}.", *notes)
        errors: Floats | None = None
        if not fitting.is_log and copies == 1:
            errors = np.sqrt(np.maximum(((inverse @ sums["meat"]) * inverse).sum(axis=1), 0))
        widths = 0 * theta  # a table's fit is what was asked for, and has no error
        if fitting.is_log or counts["live"]:
            used = sums["block_rows"] > 0.5
            moves, sizes = sums["blocks"][used] @ inverse.T, sums["block_rows"][used]
            widths = intervals.half_widths(moves, sizes / sizes.sum(), theta)
            widths[list(unseen)] = np.inf
            effective = intervals.effective_samples(sums["squares"], sums["fourths"])
            effective /= intervals.copies(moves, sums["squares"], copies)
            reason = reason or intervals.distrust(effective, moves, self._samples, fitting.names)
            if not reason and sizes.sum() ** 2 < _FEWEST_BLOCKS * (sizes @ sizes):
                reason = "there are too few rows to show their own spread"
            if sums["pinned"]:
                reason = "the fit must pass through a reading that lies far from all others"
        interval = None if reason else intervals.around(theta, widths)
        notes += () if counts["open"] else intervals.shortfall(interval, fitting.half_width)
        notes += (f"Sites with no row so far: {counts['empty']:,}.",) * bool(counts["empty"])
        return Answer(self._samples, theta, interval, errors, reason, True, notes)
