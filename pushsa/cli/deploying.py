"""The commands that put a cluster on many machines."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pushsa.cli.options import JsonOption, OverrideArguments, ServeOption, SkipChecksOption
from pushsa_agent.cli import (
    AdvertiseOption,
    CoordinatorOption,
    ListenOption,
    ProcessArgument,
    UnmaskedOption,
    agent_command,
    keygen,
)

if TYPE_CHECKING:
    from pushsa_agent.site.node import Node
    from pushsa_agent.site.program_file import Briefing

commands = typer.Typer()


class Engine(StrEnum):
    hosts = "hosts"
    compose = "compose"
    kubernetes = "kubernetes"
    slurm = "slurm"


ResultsOption = Annotated[
    Path, typer.Option(metavar="DIR", help="The run folder. An unfinished run in it is resumed.")
]


@commands.command(
    epilog="Example: pushsa deploy frozenlake --to hosts --address node1:7470 --out cluster"
)
def deploy(
    experiment: Annotated[
        str | None,
        typer.Argument(
            metavar="EXPERIMENT",
            help="A TOML file or an example's name. With --add or --remove, leave it out.",
            show_default=False,
        ),
    ] = None,
    overrides: OverrideArguments = None,
    to: Annotated[Engine | None, typer.Option(help="What will start the processes.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new folder for the files, or the one to change."),
    ] = None,
    add: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Add an agent to the deployment in --out, running or not."
        ),
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Go on without this agent of it.")
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where the coordinator will be, for hosts."),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN",
            help="Where each agent will find its private file, with {name} or {agent} in it.",
        ),
    ] = None,
    image: Annotated[
        str, typer.Option(metavar="NAME", help="The image, for compose and kubernetes.")
    ] = "pushsa",
    keys: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The NAME.pub of sites that made their own keys."),
    ] = None,
    unmasked: Annotated[
        bool,
        typer.Option("--unmasked", help="Deploy without masks. Each site must accept that too."),
    ] = False,
    skip_checks: SkipChecksOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write the keys and launch files that run an experiment on many machines."""
    from pushsa.cli.printing import print_json, show
    from pushsa.deployment import changing, writing
    from pushsa.inputs.loading import load_experiment, parse_overrides
    from pushsa_agent.errors import InputError
    from pushsa_agent.protocol.members import slug

    if add or remove:
        if overrides or not (folder := out or experiment):
            raise InputError(
                "--add and --remove change nothing else, and need the deployment's --out."
            )
        out = Path(folder)
        deployed = changing.change_agents(out, add or [], remove or [], data=data, keys=keys)
        done = f"Changed the agents of {out}."
    else:
        if experiment is None or to is None or out is None:
            raise InputError(
                "give an EXPERIMENT, --to and --out. `pushsa deploy --help` has an example."
            )
        deployed = writing.deploy(
            load_experiment(experiment, parse_overrides(overrides or ())),
            to.value,
            out,
            address=address,
            data=data,
            image=image,
            keys=keys,
            unmasked=unmasked,
            skip_checks=skip_checks,
        )
        done = f"Wrote the files of {len(deployed.placement.members):,} processes to {out}."
    plan, placement, next_steps = deployed
    if as_json:
        processes = [f"{slug(member)}.toml" for member in placement.members]
        files = {"folder": str(out), "processes": processes, "next_steps": next_steps}
        print_json(files | {"address": placement.address, "agent_names": plan.setup.network.names})
        return
    show(done, "bold")
    for line in next_steps:
        show(line)


commands.command(epilog="Example: pushsa keygen north --out keys")(keygen)


@commands.command(epilog="Example: pushsa coordinator cluster/coordinator.toml")
def coordinator(
    file: ProcessArgument, address: CoordinatorOption = None, listen: ListenOption = None
) -> None:
    """Run a deployment's coordinator, which publishes the schedule and leads recoveries."""
    from pushsa.deployment.serving import serve_coordinator
    from pushsa_agent.site.node import Node, raise_unless_finished

    node = Node.read(file, "coordinator", coordinator=address, listen=listen)
    raise_unless_finished(serve_coordinator(node))


@commands.command(epilog="Example: pushsa oracle cluster/oracle.toml")
def oracle(
    file: ProcessArgument,
    address: CoordinatorOption = None,
    listen: ListenOption = None,
    advertise: AdvertiseOption = None,
) -> None:
    """Run a deployment's oracle, which publishes the samples."""
    from pushsa.deployment.serving import run_oracle

    run_oracle(file, coordinator=address, listen=listen, advertise=advertise)


@commands.command(epilog="Example: pushsa collector cluster/collector.toml --out results")
def collector(
    file: ProcessArgument,
    out: ResultsOption,
    address: CoordinatorOption = None,
    listen: ListenOption = None,
    advertise: AdvertiseOption = None,
    serve: ServeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a deployment's collector, which keeps the checkpoints and writes the results."""
    from pushsa_agent.site.node import Node

    node = Node.read(file, "collector", coordinator=address, listen=listen, advertise=advertise)
    _collect(node, out, serve, as_json)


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
    serve: ServeOption = None,
    unmasked: UnmaskedOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run the process of a deployment that this MPI or Slurm rank stands for.

    The coordinator, the oracle if there is one, and the collector come first. The agents follow.
    """
    from pushsa.deployment.ranks import member_of_rank
    from pushsa_agent.protocol.members import COLLECTOR, ORACLE, role_of, slug
    from pushsa_agent.site.agent import serve_agent
    from pushsa_agent.site.node import Node, raise_unless_finished

    member = member_of_rank(folder)
    node = Node.read(folder / f"{slug(member)}.toml", role_of(member), coordinator=address)
    if member == COLLECTOR:
        _collect(node, out, serve, as_json)
        return
    if member >= 0:
        outcome = serve_agent(node, replan=_replan, unmasked=unmasked)[0]
    else:
        from pushsa.deployment.serving import serve_coordinator, serve_oracle

        outcome = serve_oracle(node) if member == ORACLE else serve_coordinator(node)
    # mpirun kills every rank when one fails, so the collector alone exits with the run's code.
    if outcome.status == "refused":
        raise_unless_finished(outcome)


def _collect(node: "Node", out: Path, serve: str | None, as_json: bool) -> None:
    from pushsa.cli.printing import print_run
    from pushsa.deployment.collecting import serve_collector
    from pushsa.storage.summary import read_summary
    from pushsa_agent.site.node import raise_unless_finished

    outcome = serve_collector(node, out, serve)
    print_run(read_summary(out), out, as_json)
    raise_unless_finished(outcome)
