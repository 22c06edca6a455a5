"""The agents' program on disk: its structure as JSON, and its arrays beside that. Never pickle."""

import json
from dataclasses import is_dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from pushsa_agent.arrays import State
from pushsa_agent.errors import InputError
from pushsa_agent.program import Program
from pushsa_agent.site.consent import refusal
from pushsa_agent.site.manifest import CODE
from pushsa_agent.transport.sockets import ClusterConfig
from pushsa_agent.users_code import Code, resolve

_STRUCTURE, _ARRAYS = "program.json", "program.npz"
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, frozenset, dict)}


class Briefing(NamedTuple):
    """All that an agent takes from the public folder."""

    cluster: ClusterConfig
    program: Program


def write_briefing(briefing: Briefing, folder: Path) -> None:
    arrays: dict[int, Any] = {}  # by identity, so that one that is used twice is stored once

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[id(value)] = value
            return {"array": str(list(arrays).index(id(value)))}
        if isinstance(value, Code):
            return {"code": value.reference, "key": value.key}
        if _is_record(kind := type(value)):
            fields = vars(value) if is_dataclass(kind) else value._asdict()
            encoded = {name: encode(field) for name, field in fields.items()}
            return {"class": f"{kind.__module__}:{kind.__qualname__}", "fields": encoded}
        if kind.__name__ in _CONTAINERS:
            items = value.items() if isinstance(value, dict) else value
            return {"container": kind.__name__, "items": list(map(encode, items))}
        return value.item() if isinstance(value, np.generic) else value

    (folder / _STRUCTURE).write_text(json.dumps(encode(briefing), indent=1))
    numbered: State = {str(number): array for number, array in enumerate(arrays.values())}
    np.savez(folder / _ARRAYS, allow_pickle=False, **numbered)


def read_briefing(folder: Path, may_run_code: bool) -> Briefing:
    """The manifest has vouched for the files."""
    with np.load(folder / _ARRAYS) as stored:
        arrays = dict(stored)

    def decode(value: dict[str, Any]) -> Any:
        match value:
            case {"array": str(name)}:
                return arrays[name]
            case {"code": str(reference), "key": str(key)}:
                if not (may_run_code or reference.startswith("pushsa.examples.")):
                    raise refusal("it ships code, which could send anything")
                return Code(key, reference, resolve(reference, (folder / CODE).resolve(), key))
            case {"class": str(name), "fields": dict(fields)}:
                return _record_class(name)(**fields)
            case {"container": str(name), "items": list(items)}:
                return _CONTAINERS[name](items)
        return value

    briefing: Briefing = json.loads((folder / _STRUCTURE).read_bytes(), object_hook=decode)
    return briefing


def needs_full_package(folder: Path) -> bool:
    """Whether the program names any code but the light package's own."""
    names: list[str] = []
    json.loads(
        (folder / _STRUCTURE).read_bytes(),
        object_hook=lambda value: names.append(value.get("code") or value.get("class") or ""),
    )
    return any(name and not name.startswith("pushsa_agent.") for name in names)


def _is_record(kind: Any) -> bool:
    return is_dataclass(kind) or hasattr(kind, "_asdict")


def _record_class(name: str) -> Any:
    if not (
        name.startswith(("pushsa_agent.", "pushsa.")) and _is_record(kind := resolve_name(name))
    ):
        raise InputError(f"{_STRUCTURE} names {name}, which is no part of a program.")
    return kind
