"""Detects whether a cell's experiment, data or code has changed since the cell was run.

A run's `experiment_digest` cannot serve: it leaves out `rounds`, needs data to be saved first, and
knows a notebook's function by name alone. sweep.json stores these values, so they must not change
between releases. They depend on the schema's defaults and on the order of its keys.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from pushsa.inputs.loading import as_mapping
from pushsa.inputs.schema import Experiment
from pushsa_agent.errors import InputError
from pushsa_agent.readers.files import file_digest
from pushsa_agent.users_code import source_file

_ATOMS = str | bytes | int | float | complex | np.generic | range | None
_IGNORED_ATTRIBUTES = ("_abc_impl", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__")


class Fingerprints:
    """Remembers each file and object, so that all cells together read them once."""

    def __init__(self) -> None:
        self._known: dict[Path | int, tuple[Any, str]] = {}
        self._code_folder = Path()

    def of(self, experiment: Experiment) -> str:
        values = as_mapping(experiment)
        self._code_folder = values.pop("code")
        del values["cluster"]
        return self._digest(values)

    def _digest(self, value: Any) -> str:
        if isinstance(value, str) and value.count(":") == 1:
            with suppress(OSError, ValueError):
                if file := source_file(value, self._code_folder):
                    return repr(value) + self._digest(file)
        if isinstance(value, _ATOMS):
            return repr(value)
        key = value if isinstance(value, Path) else id(value)
        if key not in self._known:
            # Holding the object stops its id being reused, and the blank digest ends any cycle.
            self._known[key] = value, ""
            parts = [type(value).__name__, *map(self._digest, _parts(value))]
            parts = sorted(parts) if isinstance(value, Set) else parts
            self._known[key] = value, hashlib.sha256(ascii(parts).encode()).hexdigest()
        return self._known[key][1]


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, Path):
        with suppress(InputError):  # the cell will be refused, with the reason
            yield file_digest(value)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).digest())
    elif isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, list | tuple | Set):
        yield from value
    elif isinstance(value, ModuleType | type | FunctionType | CodeType):
        yield from _code_parts(value)
    elif hasattr(value, "to_csv"):
        yield hashlib.sha256(value.to_csv().encode()).digest()
    elif hasattr(value, "edges"):
        yield from (list(value), list(value.edges(data=True)))
    elif isinstance(value, staticmethod | classmethod | property):
        yield value.fget if isinstance(value, property) else value.__func__
    else:
        with suppress(TypeError):  # what cannot be pickled cannot reach a worker either
            reduced = value.__reduce_ex__(2)
            yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)


def _code_parts(code: ModuleType | type | FunctionType | CodeType) -> Iterator[Any]:
    if isinstance(code, CodeType):
        yield from (code.co_code, code.co_consts, code.co_names)
        return
    yield code.__name__
    if isinstance(code, ModuleType) or _is_installed(code):
        return
    if isinstance(code, type):
        yield code.__bases__
        yield {name: item for name, item in vars(code).items() if name not in _IGNORED_ATTRIBUTES}
        return
    yield from (code.__code__, code.__defaults__, code.__kwdefaults__)
    yield [cell.cell_contents for cell in code.__closure__ or ()]
    yield [code.__globals__[name] for name in _names(code.__code__) if name in code.__globals__]


def _is_installed(code: type | FunctionType) -> bool:
    """Part of Python or of a library, which the user does not edit between two sweeps."""
    if "<locals>" in code.__qualname__:
        return False
    package = (code.__module__ or "").partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    is_ours = package in ("pushsa", "pushsa_agent")
    return is_ours or package in sys.stdlib_module_names or "-packages" in file


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
