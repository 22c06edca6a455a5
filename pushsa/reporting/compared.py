"""One run among several, and a group of runs that differ in their seeds alone."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pushsa.reporting.charts import Series, log_spread
from pushsa.reporting.convergence import estimate_error, middle_80, recorded
from pushsa.reporting.result import Result

SCORES = ("mse", "estimate_mse", "disagreement", "seconds")


class Compared(NamedTuple):
    settings: dict[str, Any]  # that distinguish it from the others
    status: str
    reason: str
    result: Result | None  # None if it never began
    folder: str

    def scores(self) -> dict[str, float]:
        """At the last round. A run that did not get there has none, and is left out of means."""
        if self.result is None or self.status != "finished":
            return dict.fromkeys(SCORES, math.nan)
        found = self.result.summary | {"estimate_mse": estimate_error(self.result)}
        return {name: math.nan if found[name] is None else found[name] for name in SCORES}


@dataclass(frozen=True)
class Group:
    settings: dict[str, Any]
    runs: Sequence[Compared]

    @cached_property
    def statuses(self) -> Counter[str]:
        return Counter(run.status for run in self.runs)

    @property
    def is_finished(self) -> bool:
        return self.statuses.keys() == {"finished"}

    @cached_property
    def scores(self) -> dict[str, float]:
        """The means over the runs that finished."""
        scores = [run.scores() for run in self.runs if run.status == "finished"]
        return {
            name: sum(each[name] for each in scores) / len(scores) if scores else math.nan
            for name in SCORES
        }

    @cached_property
    def results(self) -> list[Result]:
        """Those that finished, or else the first unfinished one. Their rounds are the same."""
        begun = [(run.status, run.result) for run in self.runs if run.result]
        finished = [result for status, result in begun if status == "finished"]
        return finished or [result for status, result in begun if status != "diverged"][:1]

    def curve(self, metric: str, label: str, colour: str) -> Series:
        first, shown = self.results[0], log_spread(self.results[0].records["round"])
        by_run = np.column_stack([result.records[metric][shown] for result in self.results])
        by_path = by_run
        if metric == "mse" and first.summary["status"] == "finished":
            by_path = np.hstack([result.states["replica_mse"][shown] for result in self.results])
        series = recorded(first, metric, label)
        return replace(series, y=by_run.mean(axis=1), band=middle_80(by_path), colour=colour)

    def label(self, keys: Sequence[str]) -> str:
        if len(keys) == 1 and isinstance(self.settings[keys[0]], str):
            return str(self.settings[keys[0]] or f"no {keys[0]}")
        return ", ".join(
            value if isinstance(value := self.settings[key], str) and value else f"{key}={value}"
            for key in keys
        )


def varied(settings: Sequence[dict[str, Any]]) -> list[str]:
    """The keys whose values differ."""
    return [key for key in settings[0] if len({each[key] for each in settings}) > 1]


def grouped(runs: Sequence[Compared]) -> list[Group]:
    keys = [key for key in varied([run.settings for run in runs]) if key != "seed"]
    groups: dict[tuple[Any, ...], list[Compared]] = {}
    for run in runs:
        groups.setdefault(tuple(run.settings[key] for key in keys), []).append(run)
    return [Group(dict(zip(keys, values, strict=True)), same) for values, same in groups.items()]
