"""Writing an experiment down, so that it can be run again."""

import hashlib
import json
import shutil
from collections.abc import Container, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from pushsa.inputs.loading import as_mapping
from pushsa.inputs.schema import Experiment
from pushsa.inputs.slots import code_slots, file_slots
from pushsa.storage import disk
from pushsa_agent.readers.files import file_digest
from pushsa_agent.users_code import name_of, source_file

_EDGE_VALUES = ("weight", "probability", "delivery")


def input_digests(experiment: Experiment) -> dict[str, str]:
    """The SHA-256 of each file that the experiment reads, by the key that names it."""
    values = as_mapping(experiment)
    files = {key: table[slot] for key, table, slot in file_slots(values)}
    for key, table, slot in code_slots(values):
        if isinstance(table[slot], str):
            files[key] = source_file(table[slot], experiment.code)
    return {key: file_digest(file) for key, file in files.items() if isinstance(file, Path)}


def missing_inputs(experiment: Experiment, keys: Container[str]) -> list[str]:
    """In words, the files of these keys that are not there."""
    values = as_mapping(experiment)
    files = [
        f"{table[slot]} (`{key}`)"
        for key, table, slot in file_slots(values)
        if key in keys and isinstance(table[slot], Path) and not table[slot].exists()
    ]
    return files + [
        f"the module of {table[slot]} in {experiment.code} (`code`)"
        for key, table, slot in code_slots(values)
        if key in keys and not source_file(table[slot], experiment.code)
    ]


def experiment_digest(experiment: Experiment, inputs: dict[str, str]) -> str:
    """Of all that decides the numbers of a round: not where files lie, or how long a run is."""
    values = as_mapping(experiment)
    for key, table, slot in file_slots(values):
        table[slot] = inputs[key]
    for key in ("rounds", "stop", "cluster", "code"):
        values.pop(key, None)
    return hashlib.sha256(
        json.dumps([values, inputs], sort_keys=True, default=str).encode()
    ).hexdigest()


def save_experiment(experiment: Experiment, folder: Path, *, copy_inputs: bool = False) -> Path:
    """Write experiment.toml. Objects from Python, and files if asked, go under inputs/."""
    values = as_mapping(experiment)
    inputs = folder.resolve() / "inputs"
    for key, table, slot in file_slots(values):
        table[slot] = _place(table[slot], inputs / key, copy_inputs)
    uses_code = False
    for _, table, slot in code_slots(values):
        table[slot] = table[slot] if isinstance(table[slot], str) else name_of(table[slot])
        uses_code |= not table[slot].startswith("pushsa.")
        if copy_inputs and (file := source_file(table[slot], experiment.code)):
            copy = inputs / "code" / file.relative_to(experiment.code)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    del values["code"]
    if uses_code:
        values = {"code": "inputs/code" if copy_inputs else str(experiment.code), **values}
    path = folder / "experiment.toml"
    with disk.replacing(path) as saved:
        saved.write(tomli_w.dumps(values).encode())
    return path


def live_code(experiment: Experiment) -> dict[str, Any]:
    """Functions and classes given as objects, which a saved experiment can only name."""
    slots = code_slots(as_mapping(experiment))
    given = {key: table[slot] for key, table, slot in slots if callable(table[slot])}
    given.pop("network.function", None)  # what it returned is saved as a table
    return given


def _place(data: Any, home: Path, copy: bool) -> str:
    if isinstance(data, Path) and not copy and not data.is_relative_to(home.parent):
        return str(data)
    home.mkdir(parents=True, exist_ok=True)
    if not isinstance(data, Path):
        data = _store(data, home)
    elif not data.is_relative_to(home.parent):
        data = Path(shutil.copyfile(data, home / data.name))
    return Path(data).relative_to(home.parent.parent).as_posix()


def _store(data: Any, home: Path) -> Path:
    if hasattr(data, "to_parquet"):
        table = data.set_axis(data.columns.map(str), axis=1)
        mixed = dict.fromkeys(table.columns[table.dtypes == np.dtype(object)], "string")
        path = home / f"{home.name.rpartition('.')[2]}.parquet"
        table.astype(mixed).to_parquet(path, index=False)
    elif hasattr(data, "edges"):
        _store_graph(data, path := home / "network.graphml")
    elif isinstance(data, Mapping):
        np.savez(path := home / "arrays.npz", **data)
    else:
        np.save(path := home / "matrix.npy", np.asarray(data, float))
    return path


def _store_graph(graph: Any, path: Path) -> None:
    """Only what a run reads of it: GraphML cannot hold arbitrary attributes."""
    import networkx as nx

    bare = nx.MultiDiGraph() if graph.is_directed() else nx.MultiGraph()
    bare.add_nodes_from(map(str, graph))
    for source, target, data in graph.edges(data=True):
        kept = (key for key in _EDGE_VALUES if isinstance(data.get(key), Real))
        bare.add_edge(str(source), str(target), **{key: float(data[key]) for key in kept})
    nx.write_graphml(bare, path)
