"""The report that compares runs: the cells of a sweep, or any run folders."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from pushsa.columns import Columns
from pushsa.reporting.charts import DASHES, PALETTE, Axis, Chart, Series
from pushsa.reporting.compared import SCORES, Compared, Group, alike, grouped, recorded_by, varied
from pushsa.reporting.document import Document, Section
from pushsa.reporting.view import COSTS, ERRORS, USUAL, View, capitalised
from pushsa.storage.wording import counted, tally
from pushsa_agent.errors import InputError

_MAX_CHARTS, _MAX_UNFINISHED = 12, 200
_BAND = " A band holds the middle 80% of the seeds and, for `mse`, the replicas."


class Comparison:
    def __init__(self, runs: Sequence[Compared], view: View = USUAL) -> None:
        self._runs, self._view = alike(runs), view
        self._groups = grouped(self._runs)
        self._keys = list(self._groups[0].settings)
        limits = (run.result.limit for run in runs if run.result)
        self._limits = [limit for limit in limits if limit is not None]
        recorded = recorded_by(runs)
        view.require_known(recorded or {*COSTS, *ERRORS})
        self._errors = [name for name in ERRORS if name in recorded]
        usual = (
            "mse"
            if self._limits
            else "reference_error"
            if "reference_error" in recorded
            else "disagreement"
        )
        self._metric = view.y or usual
        if view.labels and len(view.labels) != len(self._groups):
            raise InputError(
                f"give one label for each line: {len(self._groups)}, and not {len(view.labels)}."
            )
        self._labels = dict(zip(map(id, self._groups), view.labels, strict=False))

    def columns(self) -> Columns:
        """One row for each setting, with the means over its seeds."""
        groups = self._groups
        columns: dict[str, list[Any]] = {
            key: [group.settings[key] for group in groups] for key in self._keys
        }
        columns["runs"] = [tally(group.statuses) for group in groups]
        for name in SCORES:
            if not np.isnan(scores := [group.scores[name] for group in groups]).all():
                columns[name] = [None if math.isnan(s) else float(f"{s:.3g}") for s in scores]
        return columns

    def verdict(self) -> str:
        statuses = Counter(run.status for run in self._runs)
        text = f"{counted(len(self._runs), 'run')}: {tally(statuses)}."
        metric, name = self._metric, ERRORS[self._metric][0]
        ranked = [g for g in self._groups if g.is_finished and not math.isnan(g.scores[metric])]
        if not ranked:
            return text
        best, *others = sorted(ranked, key=lambda group: group.scores[metric])
        if not self._keys:
            return f"{text} The {name} ends at {best.scores[metric]:.3g}."
        text += (
            f" The {name} ends lowest, at {best.scores[metric]:.3g}, for {best.label(self._keys)}"
        )
        if others:
            text += f"; next is {others[0].scores[metric]:.3g}, for {others[0].label(self._keys)}"
        return f"{text}."

    def remarks(self) -> Iterator[str]:
        # Further entries that end at 0, such as TDC's w, make no other limit.
        limits = np.array([*zip_longest(*self._limits, fillvalue=0)])
        if limits.size and np.ptp(limits, axis=1).max() > 1e-9 * abs(limits).max():
            yield (
                "These runs do not all have the same θ*. Each error is measured from the run's "
                "own, so a smaller one does not mean a better limit."
            )
        if self._runs[0].by_last_state:
            yield (
                "Only some of these rules have an averaged estimate, so `estimate_mse` is of the "
                "agents' mean at the last round for all. A rule gets one by `has_linear_limit`."
            )
        if any(group.statuses["finished"] and not group.is_finished for group in self._groups):
            yield "Means are over finished runs. Only settings whose runs all finished are ranked."

    def overview(self) -> Chart:
        return self._curves(self._groups, self._metric, self._metric)

    def document(self, title: str) -> Document:
        panels = self._panels()
        remarks = list(self.remarks())
        if len(panels) > _MAX_CHARTS:
            remarks.append(
                f"Only the first {_MAX_CHARTS} of {len(panels):,} sets of curves are drawn."
            )
        charts = [
            self._curves(
                panel,
                metric,
                ("error" if metric == "mse" else metric) + f"-{number}" * (len(panels) > 1),
            )
            for number, panel in enumerate(panels[:_MAX_CHARTS], 1)
            for metric in dict.fromkeys([self._metric, *self._errors])
        ]
        sections = [
            Section("At the last round", list(self._trends()), self.columns()),
            Section("Round by round", [chart for chart in charts if chart.series]),
            Section("Runs that did not finish", table=self._unfinished()),
        ]
        return Document(title, self.verdict(), remarks, sections)

    def _panels(self) -> list[Sequence[Group]]:
        """Split the groups into charts. The last keys vary within one, while the colours last."""
        counts = [len({group.settings[key] for group in self._groups}) for key in self._keys]
        sizes = np.cumprod(counts[::-1], dtype=int)
        size = max(sizes[sizes <= len(PALETTE)], default=len(PALETTE))
        return [self._groups[first : first + size] for first in range(0, len(self._groups), size)]

    def _curves(self, groups: Sequence[Group], metric: str, name: str) -> Chart:
        keys, axis = varied([group.settings for group in groups]), self._view.up(metric)
        cost = self._view.cost
        series = [
            group.curve(metric, cost, self._labels.get(id(group), group.label(keys)), number)
            for number, group in enumerate(groups)
            if group.results
            and all(result.records.keys() >= {metric, cost} for result in group.results)
        ]
        common = groups[0].label([key for key in self._keys if key not in keys])
        title = capitalised(axis.label) + (f": {common}" if common else "")
        return Chart(name, title, ERRORS[metric][1] + _BAND, self._view.across(), axis, series)

    def _trends(self) -> Iterator[Chart]:
        """The last error against each key that holds numbers."""
        metric, up = self._metric, self._view.up(self._metric)
        for key in self._keys:
            values = {group.settings[key] for group in self._groups}
            if len(values) < 3 or any(type(value) not in (int, float) for value in values):
                continue
            lines: dict[str, list[tuple[float, float]]] = {}
            for group in self._groups:
                label = group.label([other for other in self._keys if other != key])
                score = group.scores[metric] if group.is_finished else math.nan
                lines.setdefault(label, []).append((group.settings[key], score))
            if len(lines) <= len(PALETTE):
                tables = (np.array(sorted(points)) for points in lines.values())
                series = [
                    Series(label, points[:, 0], points[:, 1], colour, "joined", dashes=dashes)
                    for label, points, colour, dashes in zip(
                        lines, tables, PALETTE, DASHES, strict=False
                    )
                ]
                across = Axis(key, log=0 < 20 * min(values) <= max(values))
                title = f"{capitalised(up.label)} against {key}"
                caption = "At the last round, for the settings whose runs all finished."
                yield Chart(f"by-{key}", title, caption, across, up, series)

    def _unfinished(self) -> Columns:
        runs = [run for run in self._runs if run.reason and run.status != "finished"]
        runs, keys = runs[:_MAX_UNFINISHED], varied([run.settings for run in self._runs])
        columns = {key: [run.settings[key] for run in runs] for key in keys}
        outcomes = {"status": [run.status for run in runs], "reason": [run.reason for run in runs]}
        return columns | outcomes if runs else {}
