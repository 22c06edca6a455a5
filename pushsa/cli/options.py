"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ExperimentArgument = Annotated[
    str, typer.Argument(metavar="EXPERIMENT", help="A TOML file, or the name of an example.")
]
OverrideArguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...", help="Changes to the experiment, as in step.size=0.1."
    ),
]
FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
SkipChecksOption = Annotated[
    bool, typer.Option("--skip-checks", help="Go ahead even if `pushsa check` refuses it.")
]
ServeOption = Annotated[
    str | None,
    typer.Option(
        metavar="[HOST:]PORT",
        help="Serve a live page, /status.json, /metrics and /healthz; on loopback by default.",
    ),
]
