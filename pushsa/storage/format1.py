"""Runs of format 1: bringing a checkpoint up to date, and finding damage without checksums.

Much of its journal is said twice: within an entry, in metrics.csv or in states.npz. The formulas
here are those that wrote format 1, so they must not follow changes to the estimator.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pushsa.storage import disk
from pushsa.storage.journal import Entry, Journal
from pushsa_agent.arrays import Floats, State

_ROW = re.compile(r"^(\d+),((?:[-+.\w]*,){3})[\d.]+\n", re.ASCII | re.MULTILINE)
_QUANTILE = 6.747
_ROUNDING = 1e-10


def name_state(folder: Path, algorithm: str) -> None:
    """Format 1 has one array of state, with Push-SA's y as a last column. This can be repeated."""
    path = folder / "checkpoint.npz"
    arrays = disk.read_arrays(path) if path.exists() else {}
    if "learners.state" not in arrays or ":" in algorithm:  # a user's rule keeps the one array
        return
    state = arrays.pop("learners.state")
    if algorithm == "push-sa":
        arrays["learners.theta_tilde"], arrays["learners.y"] = state[..., :-1], state[..., -1:]
    else:
        arrays["learners.theta"] = state
    for name, parcels in arrays.items():
        if name.endswith(".parcels") and parcels.size:
            columns = parcels.reshape(-1, *state.shape[1:])
            arrays[name] = np.c_[columns[..., :-1].reshape(len(columns), -1), columns[..., -1]]
    with disk.replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def require_consistent(folder: Path, summary: dict[str, Any]) -> None:
    has_ended = summary["status"] != "running"
    entries, states = list(Journal(folder).entries(with_tail=has_ended)), {}
    if has_ended:  # or else states.npz is that of an earlier stop
        with suppress(FileNotFoundError, disk.DamageError):
            states = disk.read_arrays(folder / "states.npz")
    is_whole = bool(states) and len(entries) == len(states["replica_mse"])
    with np.errstate(all="ignore"):
        for earlier, entry in zip([None, *entries], entries, strict=False):
            if not _adds_up(entry, earlier.round if earlier else 0):
                raise disk.DamageError(f"round {entry.round:,} does not add up", _journal(folder))
        if is_whole and not (_same_paths(entries, states) and _same_answer(entries, states)):
            raise disk.DamageError("it does not agree with states.npz", _journal(folder))
    _require_same_metrics(folder / "metrics.csv", entries)
    if states and summary["status"] == "finished" and not _same_summary(summary, states):
        raise disk.DamageError("it does not agree with states.npz", folder / "summary.json")


def _journal(folder: Path) -> Path:
    return folder / "journal.bin"


def _close(one: Any, other: Any, size: Any) -> bool:
    """Another kind of CPU may round otherwise."""
    return bool(np.isclose(one, other, _ROUNDING, _ROUNDING * size, equal_nan=True).all())


def _adds_up(entry: Entry, earlier_round: int) -> bool:
    round, mse, disagreement, min_push_weight, *_ = entry.metrics
    if not (earlier_round < round == entry.round and _close(entry.replica_mse.mean(), mse, 0)):
        return False
    if not entry.theta.size:
        return True
    spread = np.sqrt(entry.theta.var(axis=1).sum(axis=1).mean())
    is_as_spread = _close(spread, np.sqrt(disagreement), abs(entry.theta).max())
    return is_as_spread and _close(entry.push_weight.min(), min_push_weight, 0)


def _same_paths(entries: list[Entry], states: State) -> bool:
    by_round = {entry.round: entry for entry in entries}
    return all(
        round in by_round
        and by_round[round].theta.tobytes() == theta.tobytes()
        and by_round[round].push_weight.tobytes() == y.tobytes()
        for round, theta, y in zip(states["round"], states["theta"], states["y"], strict=True)
    )


def _same_answer(entries: list[Entry], states: State) -> bool:
    """Whether the running sums, from some round on, give the stored estimate and interval."""
    estimate, size = states["estimate"], abs(states["estimate"]).max()
    theta, y = states["theta"][-1], states["y"][-1]
    sums = [(0, np.zeros_like(estimate)), *((e.round, e.total) for e in entries if e.total.size)]
    if len(sums) == 1 or _close(y @ theta / y.sum(), estimate, size):
        return True  # the estimate is the last state
    rounds, totals = (np.array(column, float) for column in zip(*sums, strict=True))
    half_width = np.diff(states["interval"])[..., 0] / 2
    return any(
        _close((totals[-1] - totals[start]) / (rounds[-1] - rounds[start]), estimate, size)
        and (
            np.isnan(half_width).all()
            or _close(_half_width(rounds[start:], totals[start:]), half_width, size)
        )
        for start in range(len(sums) - 1)
    )


def _half_width(rounds: Floats, totals: Floats) -> Any:
    since, gained = rounds - rounds[0], totals - totals[0]
    bridge = gained - np.multiply.outer(since, gained[-1] / since[-1])
    return _QUANTILE * np.sqrt(np.trapezoid(bridge**2, since, axis=0) / since[-1] ** 3)


def _same_summary(summary: dict[str, Any], states: State) -> bool:
    figures = (summary["estimate"], summary["mse"], summary["rounds"])
    stored = states["estimate"].mean(axis=0), states["replica_mse"][-1].mean(), states["round"][-1]
    size = abs(states["estimate"]).max()
    return all(
        np.shape(one) == np.shape(other) and _close(np.array(one, float), other, size)
        for one, other in zip(figures, stored, strict=True)
    )


def _require_same_metrics(path: Path, entries: list[Entry]) -> None:
    """As far as the rows go: the file is not synced, so a power cut may have lost some."""
    text = path.read_text("latin-1") if path.exists() else ""
    rows = _ROW.findall(text.partition("\0")[0])
    for (round, cells), entry in zip(rows, entries, strict=False):
        errors = "".join("," if np.isnan(v) else f"{v!r}," for v in entry.metrics[1:4].tolist())
        if (round, cells) != (str(entry.round), errors):
            error = disk.DamageError(f"round {entry.round:,} is not as in journal.bin", path)
            error.cure = (
                f"If it was edited, delete it. If not, either may be at fault. {error.cure}"
            )
            raise error
