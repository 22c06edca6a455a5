"""`pushsa deploy`: keys, a file for each process, and what an engine needs to start them."""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pushsa.analysis.setup import Setup
from pushsa.deployment import compose, hosts, kubernetes, slurm
from pushsa.deployment.placement import (
    DEFAULT_PORT,
    HEALTH_FILE,
    Placement,
    agent_image_for,
    safe_name,
)
from pushsa.deployment.process_file import write_process_file
from pushsa.deployment.public import write_public
from pushsa.deployment.site_keys import on_privacy, read_site_keys
from pushsa.inputs.schema import Experiment
from pushsa.planning.cluster import ClusterPlan
from pushsa.planning.masked import has_own_data, masked, under_masks, why_unmasked
from pushsa.planning.plan import Plan
from pushsa.planning.planner import plan_for
from pushsa.problems.sites import SitesElsewhere
from pushsa.storage.folder import claim_folder
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.private import rows_digest, rows_text
from pushsa_agent.protocol.members import COORDINATOR, role_of, slug
from pushsa_agent.protocol.ports import LinkError
from pushsa_agent.site.manifest import PUBLIC
from pushsa_agent.site.process_file import ProcessFile
from pushsa_agent.transport import addresses
from pushsa_agent.transport.secure import new_keys

# Each writes its launch files into the folder, and returns what the user does next.
ENGINES: dict[str, Callable[[Placement, Path], list[str]]] = {
    "hosts": hosts.write,
    "compose": compose.write,
    "kubernetes": kubernetes.write,
    "slurm": slurm.write,
}

OPTIONS = "deploy.json"  # what `deploy` was given, for --add and --remove


class Deployed(NamedTuple):
    plan: Plan
    placement: Placement
    next_steps: list[str]


def deploy(
    experiment: Experiment,
    to: str,
    out: Path,
    *,
    address: str | None = None,
    data: str | None = None,
    image: str = "pushsa",
    agent_image: str | None = None,
    keys: Path | None = None,
    unmasked: bool = False,
    skip_checks: bool = False,
) -> Deployed:
    with blaming(experiment.origin):
        plan, why_not = _plan(experiment, data is not None, unmasked, skip_checks)
        placement = place(plan, experiment.name, to, address, data, image, agent_image)
    if keys and to != "hosts":
        raise InputError("--keys is for sites that start their own agents. Use --to hosts.")
    own_keys = read_site_keys(keys, plan.setup.network.names) if keys else {}
    placement = replace(placement, unmasked=bool(why_not))
    if to == "compose":
        compose.require_files(placement.data.values())
    if out.is_dir() and any(out.iterdir()):
        raise InputError("this folder is not empty. Choose a new one with --out.", out)
    claim_folder(out, "")
    try:
        public = _write_files(plan, placement, out, own_keys, why_not, to)
        if plan.experiment.cluster.min_agents:
            pattern = data if data is None or to == "kubernetes" else str(Path(data).absolute())
            options = {"to": to, "address": placement.address, "data": pattern, "image": image}
            options["agent_image"] = placement.agent_image
            (out / OPTIONS).write_text(json.dumps(options))
        return Deployed(
            plan,
            placement,
            [
                *ENGINES[to](placement, out),
                *on_privacy(plan, public, own_keys, why_not, range(placement.agents)),
            ],
        )
    except (OSError, InputError) as error:
        shutil.rmtree(out, ignore_errors=True)
        raise InputError(f"cannot write the deployment: {str(error).rstrip('.')}.", out) from None


def _plan(
    experiment: Experiment, has_data: bool, unmasked: bool, skip_checks: bool
) -> tuple[Plan, str]:
    """And, where sites bring data that is not to be masked, why not."""
    setup = Setup.of(experiment)
    if isinstance(setup.problem, SitesElsewhere):
        raise InputError(setup.problem.missing_part)
    if setup.problem.site_rows and experiment.agents_may_change:
        setup = _without_models_gain(setup)
    if not (has_own_data(setup) or (has_data and setup.problem.site_rows)):
        return plan_for(setup, skip_checks=skip_checks), ""
    reason = why_unmasked(setup)
    if unmasked:
        return plan_for(setup, skip_checks=skip_checks), reason or "it was deployed with --unmasked"
    if reason:
        raise InputError(
            f"this run cannot be masked, as {reason}. Any process could then work out the sites' "
            "data. Change that or, if all sites accept it, add --unmasked here and at each site."
        )
    return masked(plan_for(Setup.of(under_masks(setup)), skip_checks=skip_checks)), ""


def _without_models_gain(setup: Setup) -> Setup:
    """No service has the rows, from which a change of sites would work it out again."""
    step = setup.experiment.step
    if step and step.gain_kind == "newton":
        raise InputError(
            'deployed `files` cannot have gain = "newton" where the sites may change, as no host '
            "has the rows to work it out again. Leave the [step] out, or give another gain."
        )
    if step or setup.method == "fit":
        return setup
    return Setup.of(setup.experiment.model_copy(update={"tuning": "online"}))


def _write_files(
    plan: Plan,
    placement: Placement,
    folder: Path,
    own_keys: dict[int, str],
    why_not: str,
    to: str,
) -> dict[int, str]:
    """Gives every member's public key."""
    (folder / ".gitignore").write_text("# This folder holds secret keys.\n*\n")
    keys = new_keys([member for member in placement.members if member not in own_keys])
    public = keys[COORDINATOR].public | own_keys
    write_public(plan, public, folder / PUBLIC, why_not)
    for member in placement.members:
        process = process_file(placement, member, keys[member].secret if member in keys else "", to)
        if member >= 0 and plan.setup.problem.site_rows:
            rows = plan.setup.problem.site_rows[member]
            text = "" if placement.data else rows_text(rows)
            process = replace(process, rows_digest=rows_digest(rows), rows=text)
        write_process_file(folder / f"{slug(member)}.toml", process)
    return public


def process_file(placement: Placement, member: int, secret_key: str, to: str) -> ProcessFile:
    port, is_coordinator = placement.port(member), member == COORDINATOR
    return ProcessFile(
        role=role_of(member),
        agent=member if member >= 0 else None,
        secret_key=secret_key,
        coordinator=placement.address,
        listen=f":{port}" if port and not is_coordinator else "",
        schedule_port=port if is_coordinator else 0,
        data=str(placement.data.get(member, "")) if to in ("hosts", "slurm") else "",
        restarts={"hosts": None, "kubernetes": 0}.get(to, placement.restarts),  # a Job restarts it
        health_file=HEALTH_FILE * (to == "kubernetes"),
    )


def place(
    plan: Plan,
    name: str,
    to: str,
    address: str | None,
    data: str | None,
    image: str,
    agent_image: str | None = None,
) -> Placement:
    setup, spec, members = plan.setup, plan.experiment.cluster, ClusterPlan(plan).cluster().members
    if setup.problem.missing_part and not setup.is_private and to != "hosts":
        raise InputError(f"{setup.problem.missing_part} For that, use --to hosts.")
    images = image, agent_image or agent_image_for(image)
    for option, given in zip(("--image", "--agent-image"), images, strict=True):
        if not re.fullmatch(r"[A-Za-z0-9][\w.:/@-]*", given):
            raise InputError(f"{option} {given!r} is not the name of a container image.")
    name = safe_name(name)
    host, port = _coordinator(to, name, address or spec.address or "")
    files = _private_files(plan, to, data)
    placement = Placement(
        name,
        members,
        f"{host}:{port}",
        spec.first_port,
        files,
        *images,
        spec.restarts,
        spec.timeout_s,
    )
    if to == "kubernetes" and not spec.first_port:
        placement = replace(placement, first_port=port + 1)  # a Service must name its ports
    first, last = placement.port(COORDINATOR), placement.port(placement.agents - 1)
    if last > 65_535 or first <= port <= last:
        raise InputError(
            f"the processes would use the ports {first} to {last}, which must end by 65535 and "
            f"leave out the coordinator's own, {port}. Choose another `cluster.first_port`."
        )
    return placement


def _coordinator(to: str, name: str, address: str) -> tuple[str, int]:
    try:
        host, port = addresses.split(address)
    except LinkError as error:
        raise InputError(str(error)) from None
    if to == "hosts" and host in ("", addresses.ANY_HOST):
        raise InputError(
            "--to hosts needs --address HOST:PORT, at which the other hosts reach the coordinator."
        )
    # An engine places the coordinator itself, so only the port is the user's to choose.
    placed = {"compose": "coordinator", "kubernetes": f"{name}-coordinator", "slurm": "127.0.0.1"}
    return placed.get(to, host), port or DEFAULT_PORT


def _private_files(plan: Plan, to: str, pattern: str | None) -> dict[int, Path]:
    """Only their names: the files may lie on other hosts, and are never opened here."""
    sites = plan.setup.problem.site_rows
    if pattern is not None and not (plan.setup.is_private or sites):
        raise InputError("--data is for private data, and this experiment holds all of its own.")
    if pattern is None:
        if (
            plan.setup.is_private
            and to != "hosts"
            and not isinstance(plan.setup.problem, SitesElsewhere)
        ):
            raise InputError(
                "its data is private. Say where each agent finds its own, as in "
                "--data 'sites/{name}.csv', or with {agent} for the agent's number."
            )
        if to == "kubernetes" and max(map(len, sites), default=0) > kubernetes.SECRET_ROWS_BYTES:
            raise InputError(
                "a site's rows are too many for its Secret. Say where each agent finds its own "
                "table, as in --data 'sites/{name}.csv', or with {agent} for the agent's number."
            )
        return {}
    paths = (
        Path(pattern.replace("{agent}", str(agent)).replace("{name}", name))
        for agent, name in enumerate(plan.setup.network.names)
    )
    return dict(enumerate(paths if to == "kubernetes" else map(Path.absolute, paths)))
