"""The part of a deployment that every host holds: the experiment, its inputs and the public keys.

Each process builds its own part of the plan from this. Checks and choices were made once, at
deployment, and are not made again.
"""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pushsa.analysis.setting import Setting
from pushsa.inputs import code, schema
from pushsa.inputs.loading import load_experiment
from pushsa.planning.cluster import ClusterPlan
from pushsa.planning.plan import Plan
from pushsa.storage import disk
from pushsa.storage.saving import experiment_digest, file_digest, input_digests, save_experiment
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.readers.arrays import read_matrix
from pushsa_agent.readers.tables import read_table
from pushsa_agent.transport.sockets import ClusterConfig

PUBLIC = "public"
_MANIFEST = "cluster.json"
_GAIN = "gain.npy"


@dataclass(frozen=True)
class Public:
    name: str
    plan: Plan
    cluster: ClusterConfig
    keys: dict[int, str]  # by member


def write_public(plan: Plan, keys: dict[int, str], folder: Path) -> None:
    folder.mkdir()
    save_experiment(_without_private_columns(plan), folder, copy_inputs=True)
    _copy_imported_modules(plan.experiment.code, folder / "inputs" / "code")
    if plan.step.gain_kind == "newton":
        np.save(folder / _GAIN, plan.gains)  # another host's BLAS would give other bits
    disk.write_json(folder / _MANIFEST, {"name": plan.setting.experiment.name, "keys": keys})


def read_public(folder: Path) -> Public:
    name, keys = read_manifest(folder)
    experiment = load_experiment(folder / "experiment.toml")
    inputs = input_digests(experiment)
    with blaming(experiment.origin):
        setting, step = Setting(experiment), experiment.step
        if step is None or len(keys) != 3 + setting.agents:
            raise InputError("this is not the experiment that was deployed. Deploy it again.")
        if step.gain_kind == "newton":
            inputs["step.gain"] = file_digest(folder / _GAIN)
            gains = read_matrix(folder / _GAIN, "step.gain")
            plan = Plan(setting, step, list(gains.reshape(-1, *gains.shape[-2:])), None)
        else:
            plan = Plan(setting, step, setting.gains(step), None)
        # A run folder outlives a change of `rounds`, but a cluster must agree on it.
        digest = f"{experiment_digest(experiment, inputs)}/{experiment.rounds}"
        return Public(name, plan, ClusterPlan(plan).cluster(digest), keys)


def read_manifest(folder: Path) -> tuple[str, dict[int, str]]:
    """The experiment's name, and every member's public key."""
    match disk.read_json(folder / _MANIFEST):
        case {"name": str(name), "keys": dict(keys)}:
            return name, {int(member): key for member, key in keys.items()}
    raise InputError(
        f"this should hold {_MANIFEST}. Every host needs the whole `{PUBLIC}` folder that "
        "`pushsa deploy` wrote, beside its process's file.",
        folder,
    )


def _without_private_columns(plan: Plan) -> schema.Experiment:
    """A table of shared features may hold the private targets too, which must not travel."""
    experiment, spec = plan.experiment, plan.experiment.problem
    if not (isinstance(spec, schema.Regression) and plan.setting.is_private):
        return experiment
    import pandas as pd

    values = read_table(spec.file, spec.dialect, spec.features).numbers(spec.features, spec.missing)
    features = pd.DataFrame(values, columns=spec.features)
    return experiment.model_copy(update={"problem": spec.model_copy(update={"file": features})})


def _copy_imported_modules(source: Path, target: Path) -> None:
    """The user's code needs the modules that it imported from beside the experiment."""
    for name, module in list(sys.modules.items()) if target.is_dir() else ():
        for stem in (name, f"{name}.__init__"):
            file = None if name.startswith("pushsa") else code.source_file(stem, source)
            if file and str(file) == getattr(module, "__file__", None):
                copy = target / file.relative_to(source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
