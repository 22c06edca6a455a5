"""Making a run folder for a plan, and checking that an old one still fits its inputs."""

import math
import platform
import time
from bisect import bisect
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from pushsa.analysis.measures import measures
from pushsa.analysis.rounds import burn_in
from pushsa.inputs.loading import load_experiment
from pushsa.inputs.schema import Experiment
from pushsa.planning.plan import Plan, StepPlan
from pushsa.storage import disk, format1
from pushsa.storage.integrity import checked_round
from pushsa.storage.journal import Journal
from pushsa.storage.saving import (
    experiment_digest,
    input_digests,
    missing_inputs,
    save_experiment,
)
from pushsa.storage.summary import BEGINNING_MARK, FORMAT, read_summary
from pushsa.storage.writer import RunWriter
from pushsa_agent.errors import InputError, listing

_FIRST_FILES = ("experiment.toml", "inputs")


def claim_folder(out: Path | None, name: str) -> Path:
    """An empty folder: `out`, or a new one under runs/."""
    try:
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)
            require_empty(out)
            return out
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        for twin in count(1):
            folder = Path("runs", stem if twin == 1 else f"{stem}-{twin}")
            try:
                folder.mkdir(parents=True)
                break
            except FileExistsError:
                if not folder.parent.is_dir():
                    raise
    except OSError as error:
        message = f"cannot make this folder ({error.strerror}). Choose another with --out."
        raise InputError(message, error.filename) from None
    return folder


def require_empty(folder: Path) -> None:
    if (folder / "summary.json").exists():
        message = "this folder holds a run. Choose another --out, or go on with `pushsa resume`."
        raise InputError(message, folder)
    harmless = ("lost+found", *(_FIRST_FILES if (folder / BEGINNING_MARK).exists() else ()))
    if any(path.name[0] != "." and path.name not in harmless for path in folder.iterdir()):
        raise InputError("this folder is not empty. Choose a new one with --out.", folder)


@disk.writing(disk.TRY_AGAIN)
def begin(plan: Plan, folder: Path, on: str) -> None:
    """Write what is known before the first round. If cut short, this can be done again."""
    (folder / BEGINNING_MARK).touch()
    setup, experiment = plan.setup, plan.experiment
    links = setup.links
    if links and callable(experiment.network.function):
        # A function from a notebook cannot be found again by name, so keep what it returned.
        network = {"function": None, "period": None, "file": links.as_table()}
        network["directed"] = links.directed
        experiment = experiment.model_copy(
            update={"network": experiment.network.model_copy(update=network)}
        )
    saved = save_experiment(experiment, folder)
    summary = {
        "format": FORMAT,
        "status": "running",
        "reason": "",
        "rounds": 0,
        **dict.fromkeys(("estimate", "interval", "mse", "disagreement")),
        "samples": 0,
        "cut_off": [],
        **description(plan),
        "on": on,
        "seconds": 0.0,
        "recoveries": 0,
        "epoch": 0,
        "versions": {name: version(name) for name in ("pushsa", "numpy", "pyzmq")}
        | {"python": platform.python_version()},
        **_digests(load_experiment(saved)),
        "private_data": {},
        disk.CHECKSUM: None,
    }
    disk.write_json(folder / "summary.json", summary)
    (folder / BEGINNING_MARK).unlink()


@disk.writing(disk.TRY_AGAIN)
def amend(plan: Plan, folder: Path, on: str) -> None:
    """Before resuming a folder that is sound: `rounds` or the back end may have changed."""
    summary = read_summary(folder)
    if (summary.get("method", "steps"), summary.get("masked", False)) != (
        plan.setup.method,
        plan.program.is_masked,
    ):
        raise InputError(
            "the run would go on in another way, or with other masks. Start a new run.", folder
        )
    _require_same_agents(plan, folder, summary["agent_names"])
    if summary["format"] == 1:  # first, so that no folder claims checksums that it lacks
        Journal(folder).add_checksums()
        format1.name_state(folder, summary["algorithm"])
    save_experiment(plan.experiment, folder)
    changes = {
        "format": FORMAT,
        "on": on,
        "agent_names": plan.setup.network.names,
        "no_interval": plan.outlook.no_interval
        if plan.setup.method == "steps"
        else summary["no_interval"],
        disk.CHECKSUM: None,
    }
    disk.write_json(folder / "summary.json", description(plan) | summary | changes)


def _require_same_agents(plan: Plan, folder: Path, names: list[str]) -> None:
    now = plan.setup.network.names
    if now[: len(names)] != names:
        raise InputError(
            f"this run has the agents {listing(names)}. `cluster.added` can only grow: in a "
            "deployment, give this host the newest public folder.",
            folder,
        )
    if not plan.attendance and Journal(folder).saved().checkpoint.membership:
        raise InputError(
            f"a run must keep `cluster.min_agents`. To wait for all, set it to {len(now)}.",
            folder,
        )


def require_same_inputs(folder: Path, experiment: Experiment) -> None:
    summary = read_summary(folder)
    if lost := missing_inputs(experiment, summary["inputs"]):
        raise InputError(
            f"{lost[0]} is gone, and no folder above the run holds an unchanged copy. Put it back, "
            "or write where it is now in this file.",
            folder / "experiment.toml",
        )
    now = _digests(experiment)
    cure = "Put it back as it was, or start a new run in another folder."
    if changed := [
        key for key, digest in summary["inputs"].items() if now["inputs"].get(key) != digest
    ]:
        raise InputError(
            f"the file of `{changed[0]}` has changed since this run began. {cure}", folder
        )
    if summary["experiment_digest"] != now["experiment_digest"]:
        raise InputError(f"the experiment is not the one that this run began with. {cure}", folder)


def _digests(experiment: Experiment) -> dict[str, Any]:
    inputs = input_digests(experiment)
    return {"inputs": inputs, "experiment_digest": experiment_digest(experiment, inputs)}


def description(plan: Plan) -> dict[str, Any]:
    setup, outlook = plan.setup, plan.outlook
    is_unknown = setup.communication.disconnected_agents or setup.problem.at_sites
    return {
        "name": setup.experiment.name,
        "problem": setup.experiment.problem.kind,
        "names": setup.problem.names,
        "standard_error": outlook.standard_error,
        "limit": outlook.limit,
        "average_limit": outlook.average_limit,
        "no_interval": outlook.no_interval,
        "algorithm": setup.rule_name,
        "weights": setup.communication.weights,
        "method": setup.method,
        "masked": plan.program.is_masked,
        **plan.choices(),
        "replicas": setup.experiment.replicas,
        "agent_names": setup.network.names,
        "first_agents": setup.agents - len(setup.experiment.cluster.added or ()),
        "present": setup.network.names,
        "honest": setup.network.names,
        "suspects": [],
        "changes": [],
        "liars": setup.algorithm.liars,
        "influence": None
        if is_unknown or (plan.program.is_masked and setup.method == "fit")
        else setup.influence,
        "notes": outlook.notes,
    }


def writer_for(plan: Plan, folder: Path) -> RunWriter:
    setup, experiment = plan.setup, plan.setup.experiment
    max_bytes = experiment.record.max_megabytes * 1e6
    state_bytes = 8 * setup.agents * (experiment.replicas * setup.dimension + 1)
    expected = len(plan.records) if experiment.fixed_rounds else bisect(plan.records, setup.rounds)
    stride = math.ceil(max(1, expected) / max(1, max_bytes // state_bytes))
    steps = plan.steps if isinstance(plan, StepPlan) else None
    return RunWriter(
        folder=folder.resolve(),
        length=length_of(experiment),
        batch=setup.batch,
        agent_names=setup.network.names,
        limit=None if plan.outlook.limit is None else np.array(plan.outlook.limit),
        influence=np.array(setup.influence),
        burn_in=None
        if plan.program.averaging == "none" or plan.attendance
        else burn_in(setup.rounds),
        interval_steps=None if plan.outlook.no_interval else steps,
        interval_from=_interval_from(plan),
        thinned_rounds=frozenset(plan.records) - frozenset(plan.records[::-stride]),
        max_state_bytes=max_bytes,
        blow_up_size=plan.outlook.blow_up_size,
        is_masked=plan.program.is_masked,
        may_recover=steps is None or steps.power > 0,
        turns=frozenset(round for each in experiment.absences for round in each.rounds if round),
        liars=setup.algorithm.liars,
        message_bytes=_message_bytes(plan),
        measures=measures(setup),
    )


def _interval_from(plan: Plan) -> int:
    """The first round that may show an interval. A user's step is checked only for the last."""
    setup = plan.setup
    if setup.is_private or not isinstance(plan, StepPlan) or plan.step.gain_kind != "newton":
        return setup.rounds
    return max(setup.rounds // 2, 2 * plan.outlook.interval_samples // setup.batch)


def _message_bytes(plan: Plan) -> float:
    try:
        return plan.setup.payload_bytes() / plan.program.replicas
    except Exception:  # in the user's rule, and the run will show where
        return math.nan


def length_of(experiment: Experiment) -> dict[str, Any]:
    if rounds := experiment.fixed_rounds:
        return {"rounds": rounds}
    return experiment.stop.model_dump(exclude_none=True) if experiment.stop else {}


def require_no_shorter(folder: Path, experiment: Experiment) -> None:
    """Raises DamageError too, if the run cannot go on."""
    done = checked_round(folder, summary := read_summary(folder))
    if (experiment.fixed_rounds or done) < done:
        raise InputError(f"`rounds` cannot be less than the {done:,} already run.", folder)
    if summary.get("method") == "online" and (experiment.samples or math.inf) < summary["samples"]:
        raise InputError(
            f"it has taken {summary['samples']:,} samples already. Ask for more.", folder
        )
