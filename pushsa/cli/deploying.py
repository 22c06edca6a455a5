"""The commands that prepare a cluster for many machines."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pushsa.cli.options import JsonOption, OverrideArguments, SkipChecksOption
from pushsa_agent.cli import (
    keygen,
)

commands = typer.Typer()


class Engine(StrEnum):
    hosts = "hosts"
    compose = "compose"
    kubernetes = "kubernetes"
    slurm = "slurm"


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
    agent_image: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The agents' image, with the light package.",
            show_default="--image with -agent after its name",
        ),
    ] = None,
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
            agent_image=agent_image,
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
