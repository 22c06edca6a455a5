"""Running a sweep, and its result."""

import logging
import os
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pushsa.inputs.code import sendable
from pushsa.inputs.loading import ExperimentLike
from pushsa.inputs.schema import Experiment
from pushsa.reporting.compared import Compared
from pushsa.reporting.comparison import Comparison
from pushsa.reporting.view import USUAL, View
from pushsa.running import Backend, require_backend
from pushsa.storage import disk
from pushsa.storage.wording import counted
from pushsa.sweeps import folder as folders
from pushsa.sweeps.fingerprints import Fingerprints
from pushsa.sweeps.grid import Grid, cells_of
from pushsa.sweeps.pool import Outcomes, run_locally
from pushsa.sweeps.progress import follow
from pushsa.sweeps.table import rows_of, write_table
from pushsa_agent.errors import InputError
from pushsa_agent.limits import cores
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.transport.process import signals_noted

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

log = logging.getLogger("pushsa")

INTERRUPTION = "Interrupted. The same sweep, run again, goes on from here."


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    cells: Sequence[Compared]
    folder: Path | None  # None if the sweep was given no folder to keep

    @cached_property
    def table(self) -> "pd.DataFrame":
        """table.csv: one row for each cell."""
        import pandas as pd

        return pd.DataFrame(rows_of(self.cells))

    def plot(
        self, ax: "Axes | None" = None, *, x: str = "round", y: str = "", labels: Sequence[str] = ()
    ) -> "Axes":
        """An error `y` against a cost `x`, for each setting, with seeds pooled."""
        from pushsa.reporting.drawing import plot

        return plot(Comparison(self.cells, View(x, y, labels)).overview(), ax)

    def _by_setting(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(dict(Comparison(self.cells).columns()))

    def __repr__(self) -> str:
        return self._by_setting().to_string(index=False, max_rows=30, na_rep="")

    def _repr_html_(self) -> str:
        return self._by_setting().to_html(index=False, max_rows=30, na_rep="")


def sweep(
    experiment: ExperimentLike,
    grid: Grid,
    on: Backend = "simulator",
    *,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    skip_checks: bool = False,
    progress: bool = False,
) -> Sweep:
    """Run every combination, as of {"step.size": [0.1, 0.01], "seed": range(20)}.

    A cell that diverges, fails or is refused has that as its status in the table. With `out`, the
    same call later runs only the cells that are not finished.
    """
    with tempfile.TemporaryDirectory(prefix="pushsa-") as scratch:
        done, is_complete = run_sweep(
            experiment, grid, on, Path(out or scratch), jobs, skip_checks, progress
        )
    if not is_complete:
        raise KeyboardInterrupt(INTERRUPTION if out else "")
    return done if out else replace(done, folder=None)


def run_sweep(
    experiment: ExperimentLike,
    grid: Grid,
    on: str,
    out: Path | None,
    jobs: int | None,
    skip_checks: bool,
    progress: bool,
    view: View = USUAL,
) -> tuple[Sweep, bool]:
    """The sweep, and whether it ran to the end without an interruption."""
    require_backend(on)
    if jobs is not None and jobs < 1:
        raise InputError(f"`jobs` is {jobs}, and must be at least 1.")
    cells, fingerprint = cells_of(experiment, grid), Fingerprints().of
    valid = {c.name: c.experiment for c in cells if isinstance(c.experiment, Experiment)}
    fingerprints = {name: fingerprint(each) for name, each in valid.items()}
    title = next(iter(valid.values())).name
    outcomes = {c.name: Outcome("refused", str(c.experiment)) for c in cells if c.name not in valid}
    folder = folders.claim(out, f"{title}-sweep", fingerprints)
    with disk.locked(folder), signals_noted() as signals:
        folders.write_manifest(folder, title, cells, fingerprints, outcomes)
        if view.labels:  # a wrong count is refused before any cell runs
            Comparison(folders.read_sweep(folder)[1], View(labels=view.labels))
        pending = {
            folders.cell_folder(folder.resolve(), name): each
            for name, each in valid.items()
            if not folders.is_done(folder, name)
        }
        skipped = len(valid) - len(pending)
        log.info(
            "%s to run on %s, in %s%s.",
            *(counted(len(pending), "cell"), on, folder),
            f"; {skipped:,} done already" if skipped else "",
        )
        with closing(_launch(pending, on, jobs, skip_checks)) as running:
            ended = follow(running, len(pending), signals, progress)
        folders.write_manifest(folder, title, cells, fingerprints, outcomes | ended)
        return Sweep(_write_results(folder, view), folder), len(ended) == len(pending)


def _launch(
    cells: dict[Path, Experiment], on: str, jobs: int | None, skip_checks: bool
) -> Outcomes:
    cell_on = "simulator" if on == "ray" else on
    sent = ((sendable((each, cell_on, skip_checks)), folder) for folder, each in cells.items())
    if on == "ray":
        from pushsa.sweeps.on_ray import run_on_ray

        return run_on_ray(sent, jobs)
    # A cluster of processes uses every core by itself.
    return run_locally(sent, min(len(cells), jobs or (cores() if on == "simulator" else 1)))


def _write_results(folder: Path, view: View) -> list[Compared]:
    """Write the table and the report, from the cells' folders."""
    title, cells = folders.read_sweep(folder)
    with disk.writing(disk.TRY_AGAIN):
        write_table(folder / "table.csv", rows_of(cells))
        Comparison(cells, view).document(title).write(folder / "report.html")
    return cells
