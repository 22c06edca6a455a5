"""The command that checks an experiment."""

import typer

import pushsa
from pushsa.cli.options import ExperimentArgument, JsonOption, OverrideArguments
from pushsa.cli.predicting import print_report
from pushsa_agent.errors import InputError

commands = typer.Typer()


@commands.command(epilog="Example: pushsa check influence algorithm.name=push-sa")
def check(
    experiment: ExperimentArgument, overrides: OverrideArguments = None, as_json: JsonOption = False
) -> None:
    """Test the paper's assumptions, and show θ* and each agent's influence on it.

    Exits with 2 if `pushsa run` would refuse the experiment.
    """
    from pushsa.inputs.loading import parse_overrides

    found = pushsa.check(experiment, overrides=parse_overrides(overrides or ()))
    print_report(found, as_json)
    if not found.ok:
        raise InputError(" ".join(found.problems), experiment)
