"""`pushsa deploy --add` and `--remove`: other agents for a deployment, which may be running.

The change is two keys of the public experiment. The services watch its folder and tell the agents.
"""

import shlex
from dataclasses import replace
from pathlib import Path

from pushsa.deployment import compose
from pushsa.deployment.placement import Placement
from pushsa.deployment.process_file import write_process_file
from pushsa.deployment.public import read_public, rewrite_public
from pushsa.deployment.site_keys import on_privacy, read_site_keys
from pushsa.deployment.writing import ENGINES, OPTIONS, Deployed, place, process_file
from pushsa.inputs.loading import load_experiment
from pushsa.planning.plan import Plan
from pushsa.storage import disk
from pushsa_agent.errors import InputError, blaming, listing
from pushsa_agent.protocol.members import ORACLE, slug
from pushsa_agent.site.manifest import PUBLIC, read_manifest
from pushsa_agent.transport.secure import new_keys
from pushsa_coordinator.tuning.group import EXPOSES


def change_agents(
    folder: Path,
    add: list[str],
    remove: list[str],
    *,
    data: str | None = None,
    keys: Path | None = None,
) -> Deployed:
    """An agent that was removed is added back with the file and the key that it had."""
    public_folder, manifest = folder / PUBLIC, read_manifest(folder / PUBLIC)
    spec = load_experiment(public_folder / "experiment.toml").cluster
    if not spec.min_agents or not (options := disk.read_json(folder / OPTIONS)):
        raise InputError(
            "its agents can change only if it was deployed with `cluster.min_agents`, and only in "
            "the folder that `pushsa deploy` wrote.",
            folder,
        )
    if changed := manifest.changed_file(public_folder):
        raise InputError(f"{changed} is not as it was deployed. Put it back.", public_folder)
    network, removed = read_public(public_folder, manifest).plan.setup.network, spec.removed or []
    with blaming(folder):
        for name in remove:
            network.agent_named(name, "--remove")
        if known := [name for name in add if name in network.names and name not in removed]:
            raise InputError(f"there is an agent `{known[0]}` already. Start it as before.")
        if not all(name.strip() for name in add) or {*add} & {*remove}:
            raise InputError("give each agent a name, and either --add or --remove it.")
    new = dict(enumerate((n for n in dict.fromkeys(add) if n not in removed), len(network.names)))
    own_keys = read_site_keys(keys, [*network.names, *new.values()]) if keys else {}
    own_keys = {agent: key for agent, key in own_keys.items() if agent in new}
    made = new_keys([agent for agent in new if agent not in own_keys])
    public_keys = (
        manifest.keys | own_keys | {agent: each.public[agent] for agent, each in made.items()}
    )
    manifest = manifest._replace(keys=public_keys)
    overrides = {
        "cluster.added": [*(spec.added or ()), *new.values()] or None,
        "cluster.removed": [n for n in dict.fromkeys([*removed, *remove]) if n not in add] or None,
    }
    public, to = read_public(public_folder, manifest, overrides), options["to"]
    if own_keys and to != "hosts":
        raise InputError("--keys is for sites that start their own agents, as with --to hosts.")
    placement = place(public.plan, manifest.name, **options)
    placement = replace(placement, unmasked=bool(manifest.planned["why_unmasked"]))
    if data:
        own_data = place(public.plan, manifest.name, **options | {"data": data}).data
        placement.data.update({agent: own_data[agent] for agent in new})
    if to == "compose":
        compose.require_files(placement.data[agent] for agent in new if agent in placement.data)
    try:
        for agent in new:
            secret = made[agent].secret if agent in made else ""
            (path := folder / f"{slug(agent)}.toml").unlink(missing_ok=True)  # of a try that failed
            write_process_file(path, process_file(placement, agent, secret, to))
        rewrite_public(public_folder, manifest, public)
        ENGINES[to](placement, folder)
    except OSError as error:
        raise InputError(f"cannot write the deployment: {error}.", folder) from None
    names = public.plan.setup.network.names
    steps = _next_steps(public.plan, placement, folder, to, [names.index(name) for name in add])
    if new:
        steps += on_privacy(
            public.plan, public_keys, own_keys, manifest.planned["why_unmasked"], new
        )
    return Deployed(public.plan, placement, steps)


def _next_steps(
    plan: Plan, placement: Placement, folder: Path, to: str, added: list[int]
) -> list[str]:
    here = shlex.quote(str(folder))
    steps = {
        "compose": [f"To apply it: docker compose -f {here}/compose.yaml up -d"],
        "kubernetes": [
            f"To apply it: kubectl apply --server-side --force-conflicts -f {here}/kubernetes.yaml"
        ],
    }.get(to)
    if steps is None:
        has_own_samples = ORACLE in placement.members and plan.setup.problem.own_samples
        services = listing(["the coordinator", "the collector", *["the oracle"] * has_own_samples])
        where = " --coordinator HOST:PORT" * (to == "slurm")
        steps = [
            f"Copy {here}/{PUBLIC} over the one on the hosts of: {services}. They need no restart.",
            *["Give each new host that folder and its agent's file, and there:"] * bool(added),
            *(f"  pushsa agent {slug(agent)}.toml{where}" for agent in added),
        ]
    if plan.program.is_masked:
        steps.append(f"This serves live feeds. In any other run, {EXPOSES}.")
    return steps
