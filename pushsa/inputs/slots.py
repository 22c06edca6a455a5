"""Where the values of an experiment, as nested dictionaries, name files and code."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pushsa.inputs.schema import AlgorithmKeys, NetworkKeys, Section, Step, problem_keys

_OTHERS: dict[str, type[Section]] = {
    "network": NetworkKeys,
    "algorithm": AlgorithmKeys,
    "step": Step,
}


class Slot(NamedTuple):
    key: str  # dotted
    table: Any  # a dictionary or a list
    place: Any


def _sections(values: dict[str, Any]) -> Iterator[tuple[str, type[Section], dict[str, Any]]]:
    """The values need not be valid."""
    for name in ("problem", *_OTHERS):
        table = values.get(name)
        if isinstance(table, dict) and (keys := _OTHERS.get(name) or problem_keys(table)):
            yield name, keys, table


def file_slots(values: dict[str, Any]) -> Iterator[Slot]:
    for section, keys, table in _sections(values):
        for key in keys.file_keys:
            if isinstance(value := table.get(key), list):
                yield from (Slot(f"{section}.{key}.{n}", value, n) for n in range(len(value)))
            elif value is not None and not (isinstance(value, str) and value in ("none", "newton")):
                yield Slot(f"{section}.{key}", table, key)


def code_slots(values: dict[str, Any]) -> Iterator[Slot]:
    for section, keys, table in _sections(values):
        for key in keys.code_keys:
            if callable(value := table.get(key)) or (isinstance(value, str) and ":" in value):
                yield Slot(f"{section}.{key}", table, key)
