"""The collector of a deployment, which begins a run folder or goes on with the one it is given."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pushsa.deployment.public import read_public
from pushsa.live.launching import Address, live_server
from pushsa.planning.plan import Plan
from pushsa.running import conclude
from pushsa.storage import disk
from pushsa.storage import folder as folders
from pushsa.storage.progress import watching
from pushsa.storage.saving import save_experiment
from pushsa.storage.summary import read_summary
from pushsa.storage.wording import choices, counted
from pushsa_agent.errors import ClusterError, InputError
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.site.manifest import Manifest
from pushsa_agent.site.node import Node
from pushsa_agent.transport.process import CALLED_OFF
from pushsa_agent.transport.sockets import ClusterConfig
from pushsa_coordinator.services.collector import Collector

log = logging.getLogger("pushsa")

_ON = "hosts"


def serve_collector(node: Node, folder: Path, serve: Address = None) -> Outcome:
    try:
        with live_server(serve) as serve_folder:
            return node.serve_each(partial(_serve, folder=folder, serve_folder=serve_folder))
    except disk.DamageError as error:
        error.cure = "Restore it from a copy, or start all again with another --out."
        raise


def _serve(node: Node, folder: Path, serve_folder: Callable[[Path], None]) -> Outcome:
    public = read_public(node.public, node.manifest)
    plan, cluster = public.plan, public.cluster
    if not (folder / "summary.json").exists():
        folders.claim_folder(folder, "")
    with disk.locked(folder):
        _open_folder(plan, node.manifest, folder)
        writer = folders.writer_for(plan, folder)
        log.info("%s: %s.", counted(plan.setup.agents, "agent"), choices(writer.summary()))
        serve_folder(folder)
        if writer.is_finished():
            log.info("This run is finished already. Telling any process that waits for it.")
            cluster = _impatient(cluster)
        with watching(folder, show=True) as on_tick:
            role = partial(Collector, store=writer, tuner=plan.tuner(), attendance=plan.attendance)
            try:
                outcome = node.serve(cluster, role, on_tick, follows_folder=True)
            except ClusterError as error:
                outcome = Outcome("failed", str(error))
        return outcome if outcome is CALLED_OFF else conclude(plan, writer, outcome, report=True)


@disk.writing(disk.TRY_AGAIN)
def _open_folder(plan: Plan, manifest: Manifest, folder: Path) -> None:
    if (folder / "summary.json").exists():
        _require_same_run(plan, manifest, folder)
        folders.amend(plan, folder, _ON)
    else:
        folders.begin(plan, folder, _ON)
        disk.write_json(folder / "summary.json", read_summary(folder) | {"name": manifest.name})
    # The results must stand alone, as the deployment may be one that only a container sees.
    save_experiment(plan.experiment, folder, copy_inputs=True)


def _require_same_run(plan: Plan, manifest: Manifest, folder: Path) -> None:
    experiment = plan.experiment
    folders.require_same_inputs(folder, experiment)
    folders.require_no_shorter(folder, experiment)
    digests = read_summary(folder)["private_data"]
    if not all(
        digest.startswith(manifest.keys.get(int(agent), "")) for agent, digest in digests.items()
    ):
        raise InputError(
            "this run began under other keys, so its private data cannot be recognised. Use the "
            "deployment that it began with, or another --out.",
            folder,
        )


def _impatient(cluster: ClusterConfig) -> ClusterConfig:
    """With nothing left to run, there may be no coordinator to wait for."""
    timing = cluster.timing
    timing = timing._replace(join_timeout_s=min(timing.join_timeout_s, 3 * timing.liveness_s))
    return replace(cluster, timing=timing)
