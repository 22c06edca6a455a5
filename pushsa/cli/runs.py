"""The commands that run an experiment and look after the run."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pushsa.cli.options import (
    ExperimentArgument,
    FolderArgument,
    JsonOption,
    OverrideArguments,
    ServeOption,
    SkipChecksOption,
)

commands = typer.Typer()


class Backend(StrEnum):
    processes = "processes"
    simulator = "simulator"
    ray = "ray"


_ON_HELP = "One OS process for each agent, one process for all, or a Ray cluster."


@commands.command(epilog="Example: pushsa run frozenlake network.agents=4 --out runs/first")
def run(
    experiment: ExperimentArgument,
    overrides: OverrideArguments = None,
    on: Annotated[Backend, typer.Option(help=_ON_HELP)] = Backend.processes,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder.", show_default="a new one under runs/"),
    ] = None,
    serve: ServeOption = None,
    skip_checks: SkipChecksOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run an experiment, and leave its results and report in a folder."""
    from pushsa import running
    from pushsa.cli.printing import print_run
    from pushsa.console import stamp_unless_terminal
    from pushsa.inputs.loading import load_experiment, parse_overrides
    from pushsa.live.launching import live_server
    from pushsa.storage.folder import claim_folder
    from pushsa.storage.summary import read_summary

    stamp_unless_terminal("run")
    loaded = load_experiment(experiment, parse_overrides(overrides or ()))
    plan = running.prepare(loaded, on.value, skip_checks)
    with live_server(serve) as serve_folder:
        folder = claim_folder(out, loaded.name)
        outcome = running.start(plan, folder, on.value, running.Display(True, serve=serve_folder))
        print_run(read_summary(folder), folder, as_json)
    running.raise_unless_finished(outcome, folder)


@commands.command(epilog="Example: pushsa resume runs/first rounds=200_000")
def resume(
    folder: FolderArgument,
    overrides: OverrideArguments = None,
    on: Annotated[Backend | None, typer.Option(help=_ON_HELP, show_default="as before")] = None,
    serve: ServeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Go on from a run's last checkpoint, or extend it with rounds=N or stop.samples=N."""
    from pushsa import running
    from pushsa.cli.printing import print_run
    from pushsa.console import stamp_unless_terminal
    from pushsa.inputs.loading import parse_overrides
    from pushsa.live.launching import live_server
    from pushsa.storage.summary import read_summary

    stamp_unless_terminal("resume")
    changes = parse_overrides(overrides or ())
    with live_server(serve) as serve_folder:
        display = running.Display(True, serve=serve_folder)
        outcome = running.resume_run(folder, on and on.value, changes, display)
        print_run(read_summary(folder), folder, as_json)
    running.raise_unless_finished(outcome, folder)


@commands.command(epilog="Example: pushsa status runs/first")
def status(folder: FolderArgument, as_json: JsonOption = False) -> None:
    """Say what a run is doing: its round, its estimate, and who waits for whom."""
    from pushsa.cli.printing import print_json, show
    from pushsa.storage.status import status_of

    found = status_of(folder)
    if as_json:
        print_json(found)
    else:
        for line in found["text"]:
            show(line)


@commands.command(epilog="Example: pushsa examples frozenlake > mine.toml")
def examples(
    name: Annotated[str | None, typer.Argument(help="The example to print.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the bundled examples, or print one to start from."""
    from pushsa.cli.printing import print_json, print_table
    from pushsa.inputs import examples as bundled

    if name is not None:
        text = bundled.path(name).read_text(encoding="utf-8")
        print_json({"name": name, "text": text}) if as_json else print(text, end="")
        return
    about = {name: bundled.about(name) for name in bundled.names()}
    print_json(about) if as_json else print_table({"example": [*about], "shows": [*about.values()]})
