"""The arrays and figures that users read, worked out from the journal."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pushsa.storage.journal import FORMAT_1_METRICS, METRICS, Entry
from pushsa_agent.arrays import Floats, State
from pushsa_agent.learning.steps import Steps
from pushsa_coordinator.tuning import averages


def columns_of(summary: dict[str, Any]) -> list[str]:
    """Of metrics.csv."""
    return summary.get("columns") or [*METRICS[: FORMAT_1_METRICS + (summary["format"] > 1)]]


def csv_text(entries: Iterable[Entry], columns: list[str]) -> str:
    rows = (csv_row(entry, len(columns)) for entry in entries)
    return "".join([",".join(columns), "\n", *rows])


def csv_row(entry: Entry, columns: int) -> str:
    """What an entry lacks is left blank."""
    values = [*entry.metrics.tolist(), *[math.nan] * columns][:columns]
    cells = ["" if math.isnan(value) else repr(value) for value in values]
    counts = ["" if math.isnan(value) else f"{value:.0f}" for value in values[6 : len(METRICS)]]
    cells[0], cells[4 : len(METRICS)] = (
        str(entry.round),
        [f"{values[4]:.3f}", str(entry.samples), *counts],
    )
    return ",".join(cells[:columns]) + "\n"


class Outputs(NamedTuple):
    states: State
    summary: dict[str, Any]


def outputs(
    entries: Iterable[Entry], burn_in: int | None, steps: Steps | None, max_bytes: float
) -> Outputs | None:
    """`burn_in` is None for the last estimate, and `steps` for no interval.

    Gives None if nothing is recorded yet.
    """
    kept: list[Entry] = []
    sums, replica_mse, last = [], [], None
    for last in entries:
        replica_mse.append(last.replica_mse.copy())
        if last.theta.size:
            kept.append(last)
        if burn_in is not None and last.round >= burn_in and last.total.size:
            sums.append((last.round, last.total.copy()))
    if last is None:
        return None
    summary: dict[str, Any] = {
        "rounds": last.round,
        "samples": last.samples,
        "seconds": last.metrics[4],
    }
    summary |= {"mse": last.metrics[1], "disagreement": last.metrics[2]}
    if not kept:
        return Outputs({"replica_mse": np.array(replica_mse)}, summary)
    # Only a run that was extended can have kept too many.
    kept = kept[:: -math.ceil(len(kept) * kept[-1].theta.nbytes / max_bytes)][::-1]

    answer = averages.last_estimate(kept[-1].theta, kept[-1].push_weight)
    intervals, overall = np.full((*answer.shape, 2), np.nan), None
    if burn_in == 0:
        sums.insert(0, (0, np.zeros_like(answer)))
    if len(sums) > 1:
        rounds, totals = (np.array(column, float) for column in zip(*sums, strict=True))
        answer = averages.averaged_estimate(rounds, totals)
        if steps:
            intervals = averages.interval(rounds, totals)
            overall = averages.pooled_interval(rounds, totals, steps.between(rounds))
    states: State = {
        "round": np.array([entry.round for entry in kept]),
        "theta": _by_round([entry.theta for entry in kept], agent_axis=1),
        "y": _by_round([entry.push_weight for entry in kept], agent_axis=0),
        "estimate": answer,
        "interval": intervals,
        "replica_mse": np.array(replica_mse),
    }
    return Outputs(states, summary | {"estimate": answer.mean(axis=0), "interval": overall})


def _by_round(arrays: list[Floats], agent_axis: int) -> Floats:
    """An agent that was added has NaN before that."""
    if arrays[0].shape == arrays[-1].shape:
        return np.array(arrays)
    found = np.full((len(arrays), *arrays[-1].shape), np.nan)
    for row, array in zip(found, arrays, strict=True):
        row[(slice(None),) * agent_axis + (slice(array.shape[agent_axis]),)] = array
    return found
