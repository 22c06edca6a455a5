"""The commands that compare runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pushsa.cli.options import ExperimentArgument, JsonOption, SkipChecksOption
from pushsa.cli.runs import Backend
from pushsa_agent.errors import ClusterError, DivergedError, InputError

if TYPE_CHECKING:
    from pushsa.reporting.view import View
    from pushsa.sweeps.sweeping import Sweep

commands = typer.Typer()

_VALUES_HELP = "The values to try for each key. 0..19 is twenty whole numbers; one value is fixed."
_ON_HELP = "Each cell in the simulator, as a cluster of processes, or as a Ray task."

XOption = Annotated[
    str, typer.Option("--x", metavar="COST", help="round, samples, messages, bytes or seconds.")
]
YOption = Annotated[
    str,
    typer.Option(
        "--y",
        metavar="ERROR",
        help="mse, value_error, mspbe, reference_error or disagreement.",
        show_default=False,
    ),
]
LabelOption = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="TEXT", help="Of a line. Give one for each, in order."),
]


@commands.command(
    epilog="Example: pushsa sweep floor algorithm.name=consensus,push-sa step.size=0.1,0.01 "
    "seed=0..19"
)
def sweep(
    experiment: ExperimentArgument,
    values: Annotated[list[str], typer.Argument(metavar="KEY=A,B,…...", help=_VALUES_HELP)],
    on: Annotated[Backend, typer.Option(help=_ON_HELP)] = Backend.simulator,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The sweep's folder.", show_default="runs/NAME-sweep"),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Cells to run at once.", show_default="one a core")
    ] = None,
    x: XOption = "round",
    y: YOption = "",
    labels: LabelOption = None,
    skip_checks: SkipChecksOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run every combination of some values, and compare them in one table and one report.

    Run it again to go on after an interruption, or with more values: finished cells are kept.
    """
    from pushsa.reporting.view import View
    from pushsa.sweeps.grid import parse_grid
    from pushsa.sweeps.sweeping import INTERRUPTION, run_sweep

    (view := View(x, y, tuple(labels or ()))).require_known()
    done, is_whole = run_sweep(
        experiment, parse_grid(values), on.value, out, jobs, skip_checks, progress=True, view=view
    )
    _print_sweep(done, view, as_json)
    if not is_whole:
        raise KeyboardInterrupt(INTERRUPTION)
    # A cell that diverges or is refused is a finding, unless there is nothing else.
    reasons = {cell.status: cell.reason for cell in reversed(done.cells)}
    if "failed" in reasons:
        raise ClusterError(f"A cell failed. {reasons['failed']}")
    if "finished" not in reasons and "diverged" in reasons:
        raise DivergedError(f"No cell finished. {reasons['diverged']}")
    if "refused" in reasons and "finished" not in reasons:
        raise InputError(f"Every cell is refused. {reasons['refused']}")


def _print_sweep(done: "Sweep", view: "View", as_json: bool) -> None:
    from pushsa.cli.printing import print_json, print_table, show
    from pushsa.reporting.comparison import Comparison
    from pushsa.sweeps.table import rows_of

    assert done.folder
    files = {"table": str(done.folder / "table.csv"), "report": str(done.folder / "report.html")}
    if as_json:
        print_json({"folder": str(done.folder), **files, "cells": rows_of(done.cells)})
        return
    comparison = Comparison(done.cells, view)
    print_table(comparison.columns())
    show(comparison.verdict(), "bold")
    for remark in comparison.remarks():
        show(remark)
    if refused := [cell for cell in done.cells if cell.status == "refused"]:
        show(f"The first refusal: {refused[0].reason}")
    show(f"Results: {files['table']} and {files['report']}")


@commands.command(epilog="Example: pushsa report runs/first --figures pdf,png")
def report(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="A run or a sweep, or several runs to compare."),
    ],
    figures: Annotated[
        list[str] | None,
        typer.Option(metavar="svg,pdf,png", help="Also save each figure in these formats."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The page.", show_default="DIR/report.html, or comparison.html"
        ),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            min=0,
            help="The most time to spend on a run's baselines and forecast.",
            show_default="no limit, or 2 while the run goes on",
        ),
    ] = None,
    x: XOption = "round",
    y: YOption = "",
    labels: LabelOption = None,
    x_label: Annotated[
        str, typer.Option(metavar="TEXT", help="Of that axis.", show_default=False)
    ] = "",
    y_label: Annotated[
        str, typer.Option(metavar="TEXT", help="Of that axis.", show_default=False)
    ] = "",
    as_json: JsonOption = False,
) -> None:
    """Write the HTML report of a run, even while it runs, and figures for a paper.

    It takes the baselines to the last round, which lasts about as long as the simulator would.
    """
    from pushsa.api import reports
    from pushsa.cli.printing import print_json, show

    formats = [each for given in figures or () for each in given.lower().split(",")]
    files = reports.report(
        *folders,
        out=out,
        figures=formats,
        budget_s=budget,
        x=x,
        y=y,
        labels=labels or (),
        x_label=x_label,
        y_label=y_label,
    )
    page, *saved = map(str, files)
    if as_json:
        print_json({"report": page, "figures": saved})
    else:
        show("\n".join([page, *saved]))
