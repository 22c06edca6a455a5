"""Writes the run folder for both back ends. The collector loads this, so it needs only NumPy."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pushsa.measure import Measure
from pushsa.storage import disk
from pushsa.storage.changes import changes_in_summary
from pushsa.storage.estimate import RunningEstimate
from pushsa.storage.journal import METRICS, Entry, Journal
from pushsa.storage.outputs import csv_row, csv_text, outputs
from pushsa.storage.summary import has_finished
from pushsa_agent.arrays import Floats, State
from pushsa_agent.learning.divergence import CEILING, require_below
from pushsa_agent.learning.learner import Reading
from pushsa_agent.learning.steps import Steps
from pushsa_agent.protocol.members import role_of
from pushsa_agent.protocol.messages import Answer, Identity, Outcome, Overview
from pushsa_coordinator.services.interfaces import Checkpoint, Epoch, Progress
from pushsa_coordinator.tuning.group import Group

_NOTHING = np.empty(0)
_MAX_LOGGED = 20  # recoveries
_TELL_EVERY_S = 1.0  # how often the running estimate is written


@dataclass
class RunWriter:
    folder: Path
    length: dict[str, Any]  # the keys that say when the run ends
    batch: int
    agent_names: list[str]
    limit: Floats | None
    influence: Floats
    burn_in: int | None  # None where the estimate is the last state
    interval_steps: Steps | None  # None where no interval can be trusted
    interval_from: int  # round
    thinned_rounds: frozenset[int]  # records that leave out the agents' θ
    max_state_bytes: float
    blow_up_size: float
    is_masked: bool  # then no agent's θ comes here, and the common one stands in
    may_recover: bool  # a shrinking step can come back from a wild start
    turns: frozenset[int]  # of injected absences, whose epochs are no recovery
    liars: int  # so many agents may report anything
    message_bytes: float  # of one replica
    measures: dict[str, Measure]
    _began_at: float = 0.0
    _told_at: float = 0.0
    _samples: int = 0
    _running: RunningEstimate = field(default_factory=RunningEstimate)
    _estimated: dict[str, Any] | None = None  # as of the last record

    @cached_property
    def _journal(self) -> Journal:
        return Journal(self.folder)

    @cached_property
    def _metrics(self) -> Path:
        return self.folder / "metrics.csv"

    @cached_property
    def columns(self) -> list[str]:
        return [*METRICS, *self.measures]

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = disk.read_json(self.folder / "summary.json")
        return summary

    def update(self, **changes: Any) -> None:
        disk.write_json(self.folder / "summary.json", self.summary() | changes)

    def ledgers(self) -> list[State]:
        """On lossy links, each agent's at the last checkpoint."""
        return self._journal.saved().checkpoint.links

    def membership(self) -> State:
        return self._journal.saved().checkpoint.membership

    def is_finished(self) -> bool:
        return has_finished(self.summary(), self.length)

    @disk.writing()
    def open_epoch(self, members: Sequence[Identity]) -> Epoch:
        summary, saved = self.summary(), self._journal.roll_back()
        self._began_at = time.monotonic() - saved.seconds
        digests = {str(each.member): each.data_digest for each in members if each.data_digest}
        digests |= summary["private_data"]
        is_recovery = summary["epoch"] > 0 and summary["status"] != "finished"
        is_recovery &= saved.checkpoint.round not in self.turns
        processes, log = list(map(self._process, members)), summary.get("recovered", [])
        if is_recovery:
            log = [*log[1 - _MAX_LOGGED :], self._recovery(saved.checkpoint.round, processes)]
        self.update(
            status="running",
            reason="",
            rounds=saved.checkpoint.round,
            **{} if saved.checkpoint.answer else {"interval": None},
            epoch=summary["epoch"] + 1,
            recoveries=summary["recoveries"] + is_recovery,
            recovered=log,
            private_data=digests,
            columns=self.columns,
        )
        self._running, self._estimated = RunningEstimate(), None
        self._rewrite_metrics(map(self._note, self._journal.entries()))
        if members:
            disk.write_json(self.folder / "processes.json", processes)
        by_member = {int(member): digest for member, digest in digests.items()}
        return Epoch(summary["epoch"] + 1, saved.checkpoint, by_member)

    def _process(self, identity: Identity) -> dict[str, Any]:
        role = role_of(identity.member)
        name = self.agent_names[identity.member] if role == "agent" else role
        place = {"host": identity.host, "pid": identity.pid, "address": identity.address}
        return {"role": role, "name": name, **place}

    def _recovery(self, round: int, processes: list[dict[str, Any]]) -> dict[str, Any]:
        before = disk.read_json(self.folder / "processes.json") or processes
        restarted = [each["name"] for each in processes if each not in before]
        return {"time": time.time(), "round": round, "restarted": restarted}

    def _note(self, entry: Entry) -> Entry:
        self._running.add(entry.round, entry.total, entry.theta, entry.push_weight)
        self._samples, self._estimated = entry.samples, None
        return entry

    def _rewrite_metrics(self, entries: Iterable[Entry]) -> None:
        with disk.replacing(self._metrics, durable=False) as file:
            file.write(csv_text(entries, self.columns).encode())

    @disk.writing()
    def record(self, progress: Progress, reading: Reading, group: Group | None) -> None:
        round, samples, messages = progress
        theta, weight = np.ascontiguousarray(reading.theta.swapaxes(0, 1)), reading.push_weight
        counted, limit = theta, self.limit
        if group:
            theta, weight = (
                np.where(group.present[:, None], theta, np.nan),
                np.where(group.present, weight, np.nan),
            )
            is_counted = group.honest & np.isfinite(weight)
            counted, limit = theta[:, is_counted], group.limit

        # mse = disagreement + the error of the mean, with one pass over the large array.
        mean = np.einsum("rnk->rk", counted) / counted.shape[1]
        apart = mean.repeat(counted.shape[1], axis=0).reshape(len(mean), -1)  # short rows are slow
        apart -= counted.reshape(apart.shape)
        disagreement = np.einsum("rv,rv->r", apart, apart) / counted.shape[1]
        self._require_sound(
            round, theta, group, abs(mean).max() + (counted.shape[1] * disagreement.max()) ** 0.5
        )
        mse = disagreement + (np.nan if limit is None else ((mean - limit) ** 2).sum(1))
        errors = mse.sum() / len(mse), disagreement.sum() / len(mse)
        least_weight = weight[is_counted].min(initial=np.inf) if group else weight.min()
        metrics = [round, *errors, least_weight, time.monotonic() - self._began_at, samples]
        metrics += [messages, messages * self.message_bytes]
        for measure in self.measures.values():  # the values are those of all agents' rewards
            is_known = measure.matrix is None or not group or group.honest.all()
            metrics.append(measure.mean(counted) if is_known else np.nan)

        total = _NOTHING
        if self.burn_in is not None and round >= self.burn_in:
            total = np.einsum("n,nrk->rk", self.influence, np.ascontiguousarray(reading.total))
        state = (_NOTHING,) * 2 if round in self.thinned_rounds else (theta, weight)
        if self.is_masked:
            metrics[2], state = np.nan, (_NOTHING,) * 2
        entry = Entry(np.array(metrics), mse, total, *state)
        self._journal.append(self._note(entry))
        with self._metrics.open("ab") as file:
            file.write(csv_row(entry, len(self.columns)).encode())

    def _require_sound(self, round: int, theta: Floats, group: Group | None, bound: float) -> None:
        """`bound` is at least the size of any honest entry, and spares most records a search."""
        is_excused = self.may_recover and round < self.length.get("rounds", 0)
        if not bound < (ceiling := CEILING if is_excused else self.blow_up_size):
            sizes = abs(theta).max(axis=(0, 2))
            if group:  # an agent that is not there is NaN, and each tells of its own NaN
                sizes[np.isnan(sizes)] = 0
                sizes[np.argsort(-sizes)[: self.liars]] = 0
            require_below(ceiling, round, sizes)

    @disk.writing()
    def save(self, checkpoint: Checkpoint) -> None:
        self._journal.save(checkpoint, (now := time.monotonic()) - self._began_at)
        if checkpoint.answer:
            self.update(rounds=checkpoint.round, **self._in_summary(checkpoint))
        elif now - max(self._told_at, self._began_at) > _TELL_EVERY_S:
            self._told_at, estimate = now, self._running.estimate()
            self.update(rounds=checkpoint.round, samples=self._samples, estimate=estimate)

    def _in_summary(self, checkpoint: Checkpoint) -> dict[str, Any]:
        found = _in_summary(checkpoint.answer) if checkpoint.answer else {}
        if checkpoint.membership:
            found = (
                changes_in_summary(checkpoint.membership, self.agent_names, self.summary()) | found
            )
        return found

    def answer(self) -> Answer | None:
        summary = self.summary()
        if summary["estimate"] is None and not summary.get("samples"):
            return None
        estimate, interval, errors = (
            None if summary.get(key) is None else np.array(summary[key], float)
            for key in ("estimate", "interval", "standard_error")
        )
        reason = summary["no_interval"] or "it comes at the end" * (interval is None)
        samples, is_settled = summary.get("samples", summary["rounds"]), summary.get("settled")
        notes, present, suspects = (
            tuple(summary.get(key, ())) for key in ("findings", "present", "suspects")
        )
        return Answer(
            samples, estimate, interval, errors, reason, is_settled, notes, present, suspects
        )

    @disk.writing()
    def show(self, overview: Overview) -> None:
        status = {**overview._asdict(), "time": time.time(), "samples": self._samples}
        status |= {"rounds": self.length.get("rounds"), "most_samples": self.length.get("samples")}
        if self._estimated is None:
            self._estimated = {"estimate": self._running.estimate(), "interval": None}
            if steps := self.interval_steps:
                self._estimated["interval"] = self._running.interval(steps, self.interval_from)
        status |= disk.plain(self._estimated) | {"arcs": overview.arcs and overview.arcs._asdict()}
        with disk.replacing(self.folder / "status.json", durable=False) as file:
            file.write(json.dumps(status).encode())  # `write_json` is slow for thousands of agents

    def close(self, outcome: Outcome) -> None:
        """Write the results so far. This may be done again, by whoever outlives the collector."""
        for name in ("processes.json", "status.json"):
            (self.folder / name).unlink(missing_ok=True)
        status = outcome.stored_status
        saved, entries = self._journal.saved(), self._journal.entries()
        needed = int(np.max(saved.checkpoint.learners.get("interval_rounds", 0))) // self.batch
        is_short = status == "finished" and needed > saved.checkpoint.round
        steps = self.interval_steps if status == "finished" and not is_short else None
        results = outputs(entries, self.burn_in, steps, self.max_state_bytes)
        changes: dict[str, Any] = {"rounds": saved.checkpoint.round, "seconds": saved.seconds}
        answer, tuner = saved.checkpoint.answer, saved.checkpoint.tuner
        if results and answer and answer.estimate is not None:
            own = np.full(
                (1, len(answer.estimate), 2), np.nan if answer.interval is None else answer.interval
            )
            results.states["estimate"] = tuner.get("estimates", answer.estimate[None])
            results.states["interval"] = tuner.get("intervals", own)
        if results:
            with disk.replacing(self.folder / "states.npz") as file:
                np.savez(file, allow_pickle=False, **results.states)
            is_later = changes["rounds"] >= results.summary["rounds"]
            changes = results.summary | (changes if is_later else {})
        self._rewrite_metrics(self._journal.entries())
        changes |= self._in_summary(saved.checkpoint)
        if status == "diverged" or outcome.status == "refused":
            changes |= {"estimate": None, "interval": None}
        if is_short:
            changes["interval"] = None
            changes["no_interval"] = (
                "an agent's private data has rare, large outcomes, which a run this short may "
                f"miss. To get one, set rounds = {needed} or more"
            )
        self.update(
            **changes,
            columns=self.columns,
            length=self.length,
            status=status,
            reason=outcome.reason,
        )


def _in_summary(answer: Answer) -> dict[str, Any]:
    """Where the sums give no standard errors, the planner's stay."""
    errors = {} if answer.standard_error is None else {"standard_error": answer.standard_error}
    return errors | {
        "samples": answer.samples,
        "estimate": answer.estimate,
        "interval": answer.interval,
        "no_interval": answer.no_interval,
        "settled": answer.is_settled,
        "findings": answer.notes,
    }
