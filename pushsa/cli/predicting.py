"""The commands that predict the error."""

from typing import TYPE_CHECKING, Annotated

import typer

import pushsa
from pushsa.cli.options import ExperimentArgument, JsonOption, OverrideArguments

if TYPE_CHECKING:
    from pushsa.prediction.printout import Printout

commands = typer.Typer()


def print_report(report: "Printout", as_json: bool) -> None:
    from pushsa.cli.printing import print_json, show

    print_json(report.as_dict()) if as_json else show(repr(report))


@commands.command(epilog="Example: pushsa forecast floor step.size=0.001 --target-mse 0.01")
def forecast(
    experiment: ExperimentArgument,
    overrides: OverrideArguments = None,
    target_mse: Annotated[
        float | None, typer.Option(help="Also find the rounds needed to get this error.")
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Follow every round, with no strides.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Work out the mean-square error that a run will have, round by round.

    It says whether it is exact, within 1% of that by strides over many rounds, or simulated.
    For a constant step it adds stability, the error floor and the largest stable step.
    """
    from pushsa.inputs.loading import parse_overrides

    changes = parse_overrides(overrides or ())
    print_report(
        pushsa.forecast(experiment, overrides=changes, target_mse=target_mse, exact=exact), as_json
    )


@commands.command(epilog="Example: pushsa bounds rate step.offset=1")
def bounds(
    experiment: ExperimentArgument, overrides: OverrideArguments = None, as_json: JsonOption = False
) -> None:
    """Compute the paper's error bound and its constants, or say which condition fails.

    That is Theorem 3 for consensus, and Theorem 5 for Push-SA. Both are very loose: for the true
    error, use `pushsa forecast`.
    """
    from pushsa.inputs.loading import parse_overrides

    print_report(pushsa.bounds(experiment, overrides=parse_overrides(overrides or ())), as_json)
