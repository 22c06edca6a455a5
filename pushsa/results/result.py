"""A run, read back."""

import os
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pushsa.results import wording
from pushsa.results.journal import METRICS
from pushsa.results.summary import read_summary
from pushsa_agent.arrays import Floats, State

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    summary: dict[str, Any]  # summary.json
    metrics: pd.DataFrame  # metrics.csv
    states: State  # states.npz
    folder: Path | None  # None if the run was given no folder to keep

    def _array(self, key: str) -> Floats | None:
        return None if self.summary[key] is None else np.array(self.summary[key], float)

    @property
    def estimate(self) -> Floats | None:
        """The run's answer, as the mean over replicas; None if it diverged or never began."""
        return self._array("estimate")

    @property
    def interval(self) -> Floats | None:
        """95% limits, shaped (K, 2). If None, summary["no_interval"] says why."""
        return self._array("interval")

    @property
    def limit(self) -> Floats | None:
        """θ*, where it is known."""
        return self._array("limit")

    @property
    def average_limit(self) -> Floats | None:
        return self._array("average_limit")

    @property
    def table(self) -> pd.DataFrame:
        """One row for each entry of θ."""
        columns = wording.answer_columns(self.summary)
        return pd.DataFrame(columns, index=pd.Index(self.summary["names"], name="entry"))

    def plot(self, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """The error against the round, on log-log axes."""
        from pushsa.reporting.notebook import plot_error

        return plot_error(self, ax, label)

    def __repr__(self) -> str:
        table = self.table.to_string(max_rows=20, float_format="{:.6g}".format)
        return "\n".join([wording.headline(self.summary), table, *wording.remarks(self.summary)])

    def _repr_html_(self) -> str:
        table = self.table.to_html(max_rows=20, float_format="{:.6g}".format)
        remarks = "<br>".join(map(escape, wording.remarks(self.summary)))
        return f"<p>{escape(wording.headline(self.summary))}</p>{table}<p>{remarks}</p>"


def load(folder: str | os.PathLike[str]) -> Result:
    """Read a run folder, finished or not."""
    folder = Path(folder)
    summary, metrics, states = read_summary(folder), folder / "metrics.csv", folder / "states.npz"
    table = pd.DataFrame(columns=list(METRICS))
    if metrics.exists():
        table = pd.read_csv(metrics, float_precision="round_trip")
    if not states.exists():
        return Result(summary, table, {}, folder)
    with np.load(states) as arrays:
        return Result(summary, table, dict(arrays), folder)
