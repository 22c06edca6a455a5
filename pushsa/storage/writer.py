"""Writes the run folder for both back ends. The collector loads this, so it needs only NumPy."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pushsa.storage import disk
from pushsa.storage.journal import Entry, Journal
from pushsa.storage.outputs import CSV_HEADER, csv_row, outputs
from pushsa_agent.arrays import Floats, State
from pushsa_agent.learning.divergence import CEILING, require_below
from pushsa_agent.learning.learner import Reading
from pushsa_agent.learning.steps import Steps
from pushsa_agent.protocol.members import role_of
from pushsa_agent.protocol.messages import Identity, Outcome, Overview
from pushsa_coordinator.services.interfaces import Checkpoint, Epoch

_NOTHING = np.empty(0)


@dataclass
class RunWriter:
    folder: Path
    rounds: int
    agent_names: list[str]
    limit: Floats | None
    influence: Floats
    burn_in: int | None  # None where the estimate is the last state
    interval_steps: Steps | None  # None where no interval can be trusted
    state_rounds: frozenset[int]  # where every agent's θ is kept
    max_state_bytes: float
    blow_up_size: float
    may_recover: bool  # a shrinking step can come back from a wild start
    _began_at: float = 0.0

    @property
    def _journal(self) -> Journal:
        return Journal(self.folder)

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = disk.read_json(self.folder / "summary.json")
        return summary

    def update(self, **changes: Any) -> None:
        summary = self.summary() | changes
        disk.write_json(self.folder / "summary.json", summary | {"samples": summary["rounds"]})

    def ledgers(self) -> list[State]:
        """On lossy links, each agent's at the last checkpoint."""
        return self._journal.saved().checkpoint.links

    def is_finished(self) -> bool:
        summary = self.summary()
        return bool(summary["status"] == "finished" and summary["rounds"] == self.rounds)

    @disk.writing()
    def open_epoch(self, members: Sequence[Identity]) -> Epoch:
        summary, saved = self.summary(), self._journal.roll_back()
        self._began_at = time.monotonic() - saved.seconds
        digests = {str(each.member): each.data_digest for each in members if each.data_digest}
        digests |= summary["private_data"]
        is_recovery = summary["epoch"] > 0 and summary["status"] != "finished"
        self.update(
            status="running",
            reason="",
            rounds=saved.checkpoint.round,
            epoch=summary["epoch"] + 1,
            recoveries=summary["recoveries"] + is_recovery,
            private_data=digests,
        )
        self._rewrite_metrics()
        if members:
            disk.write_json(self.folder / "processes.json", list(map(self._process, members)))
        by_member = {int(member): digest for member, digest in digests.items()}
        return Epoch(summary["epoch"] + 1, saved.checkpoint, by_member)

    def _process(self, identity: Identity) -> dict[str, Any]:
        role = role_of(identity.member)
        name = self.agent_names[identity.member] if role == "agent" else role
        place = {"host": identity.host, "pid": identity.pid, "address": identity.address}
        return {"role": role, "name": name, **place}

    def _rewrite_metrics(self) -> None:
        with disk.replacing(self.folder / "metrics.csv", durable=False) as file:
            file.write("".join([CSV_HEADER, *map(csv_row, self._journal.entries())]).encode())

    @disk.writing()
    def record(self, round: int, reading: Reading) -> None:
        is_excused = self.may_recover and round < self.rounds
        require_below(CEILING if is_excused else self.blow_up_size, round, reading.theta)

        # mse = disagreement + the error of the mean, with one pass over the large array.
        theta = np.ascontiguousarray(reading.theta.swapaxes(0, 1))
        mean = np.einsum("rnk->rk", theta) / theta.shape[1]
        apart = theta - mean[:, None]
        disagreement = np.einsum("rnk,rnk->r", apart, apart) / theta.shape[1]
        mse = disagreement + (np.nan if self.limit is None else ((mean - self.limit) ** 2).sum(1))
        seconds = time.monotonic() - self._began_at
        metrics = [round, mse.mean(), disagreement.mean(), reading.push_weight.min(), seconds]

        total = _NOTHING
        if self.burn_in is not None and round >= self.burn_in:
            total = np.einsum("n,nrk->rk", self.influence, np.ascontiguousarray(reading.total))
        state = (theta, reading.push_weight) if round in self.state_rounds else (_NOTHING,) * 2
        entry = Entry(np.array(metrics), mse, total, *state)
        self._journal.append(entry)
        with (self.folder / "metrics.csv").open("a") as file:
            file.write(csv_row(entry))

    @disk.writing()
    def save(self, checkpoint: Checkpoint) -> None:
        self._journal.save(checkpoint, time.monotonic() - self._began_at)

    @disk.writing()
    def show(self, overview: Overview) -> None:
        status = {**overview._asdict(), "rounds": self.rounds, "time": time.time()}
        disk.write_json(self.folder / "status.json", status, durable=False)

    def close(self, outcome: Outcome) -> None:
        """Write the results so far. This may be done again, by whoever outlives the collector."""
        for name in ("processes.json", "status.json"):
            (self.folder / name).unlink(missing_ok=True)
        status = {"left": "interrupted", "refused": "failed"}.get(outcome.status, outcome.status)
        saved, entries = self._journal.saved(), self._journal.entries()
        needed = int(np.max(saved.checkpoint.learners.get("interval_rounds", 0)))
        is_short = status == "finished" and needed > self.rounds
        steps = self.interval_steps if status == "finished" and not is_short else None
        results = outputs(entries, self.burn_in, steps, self.max_state_bytes)
        changes: dict[str, Any] = {"rounds": saved.checkpoint.round, "seconds": saved.seconds}
        if results:
            with disk.replacing(self.folder / "states.npz") as file:
                np.savez(file, allow_pickle=False, **results.states)
            is_later = changes["rounds"] >= results.summary["rounds"]
            changes = results.summary | (changes if is_later else {})
        self._rewrite_metrics()
        answer = {"estimate": None} if status == "diverged" else {}
        if is_short:
            changes["no_interval"] = (
                "an agent's private data has rare, large outcomes, which a run this short may "
                f"miss. To get one, set rounds = {needed} or more"
            )
        self.update(**changes | answer, status=status, reason=outcome.reason)
