"""The commands that each run one process of a deployment."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pushsa.cli.options import JsonOption, ServeOption
from pushsa_agent.cli import (
    AdvertiseOption,
    AsOwnerOption,
    CoordinatorOption,
    ListenOption,
    ProcessArgument,
    UnmaskedOption,
    agent_command,
)

if TYPE_CHECKING:
    from pushsa_agent.protocol.messages import Outcome
    from pushsa_agent.site.node import Node
    from pushsa_agent.site.program_file import Briefing

commands = typer.Typer()


ResultsOption = Annotated[
    Path, typer.Option(metavar="DIR", help="The run folder. An unfinished run in it is resumed.")
]


@commands.command(epilog="Example: pushsa coordinator cluster/coordinator.toml")
def coordinator(
    file: ProcessArgument,
    address: CoordinatorOption = None,
    listen: ListenOption = None,
    as_owner: AsOwnerOption = False,
) -> None:
    """Run a deployment's coordinator, which publishes the schedule and leads recoveries."""
    from pushsa_agent.site.launch import launched
    from pushsa_agent.site.node import raise_unless_finished

    with launched(file, "coordinator", as_owner, coordinator=address, listen=listen) as node:
        outcome = _serve(node)
    raise_unless_finished(outcome)


@commands.command(epilog="Example: pushsa oracle cluster/oracle.toml")
def oracle(
    file: ProcessArgument,
    address: CoordinatorOption = None,
    listen: ListenOption = None,
    advertise: AdvertiseOption = None,
    as_owner: AsOwnerOption = False,
) -> None:
    """Run a deployment's oracle, which publishes the samples."""
    from pushsa_agent.site.launch import launched
    from pushsa_agent.site.node import raise_unless_finished

    with launched(
        file, "oracle", as_owner, coordinator=address, listen=listen, advertise=advertise
    ) as node:
        outcome = _serve(node)
    raise_unless_finished(outcome)


@commands.command(epilog="Example: pushsa collector cluster/collector.toml --out results")
def collector(
    file: ProcessArgument,
    out: ResultsOption,
    address: CoordinatorOption = None,
    listen: ListenOption = None,
    advertise: AdvertiseOption = None,
    serve: ServeOption = None,
    as_owner: AsOwnerOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a deployment's collector, which keeps the checkpoints and writes the results."""
    from pushsa_agent.site.launch import launched

    with launched(
        file, "collector", as_owner, coordinator=address, listen=listen, advertise=advertise
    ) as node:
        outcome = _collect(node, out, serve)
    _print_and_exit(outcome, out, as_json)


def _replan(node: "Node") -> "Briefing":
    from pushsa.deployment.agents import replan

    return replan(node)


commands.command(epilog="Example: pushsa agent cluster/agent-0.toml --data mine.csv")(
    agent_command(_replan)
)


@commands.command(epilog="Example: mpirun -n 11 pushsa rank cluster --out results")
def rank(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `pushsa deploy`.")],
    out: ResultsOption,
    address: CoordinatorOption = None,
    listen: ListenOption = None,
    advertise: AdvertiseOption = None,
    serve: ServeOption = None,
    unmasked: UnmaskedOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run the process of a deployment that this MPI or Slurm rank stands for.

    The coordinator, the oracle if there is one, and the collector come first. The agents follow.
    """
    from pushsa.deployment.ranks import member_of_rank
    from pushsa_agent.protocol.members import COLLECTOR, role_of, slug
    from pushsa_agent.site.agent import serve_agent
    from pushsa_agent.site.launch import launched
    from pushsa_agent.site.node import raise_unless_finished

    member = member_of_rank(folder)
    file, role = folder / f"{slug(member)}.toml", role_of(member)
    with launched(file, role, coordinator=address, listen=listen, advertise=advertise) as node:
        if member >= 0:
            outcome = serve_agent(node, replan=_replan, unmasked=unmasked)[0]
        else:
            outcome = _collect(node, out, serve) if member == COLLECTOR else _serve(node)
    # mpirun kills every rank when one fails, so the collector alone exits with the run's code.
    if member == COLLECTOR:
        _print_and_exit(outcome, out, as_json)
    elif outcome.status == "refused":
        raise_unless_finished(outcome)


def _serve(node: "Node") -> "Outcome":
    from pushsa.deployment.serving import serve_coordinator, serve_oracle

    return serve_oracle(node) if node.process.role == "oracle" else serve_coordinator(node)


def _collect(node: "Node", out: Path, serve: str | None) -> "Outcome":
    from pushsa.deployment.collecting import serve_collector

    return serve_collector(node, out, serve)


def _print_and_exit(outcome: "Outcome", out: Path, as_json: bool) -> None:
    from pushsa.cli.printing import print_run
    from pushsa.storage.summary import read_summary
    from pushsa_agent.site.node import raise_unless_finished

    print_run(read_summary(out), out, as_json)
    raise_unless_finished(outcome)
