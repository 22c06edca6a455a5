"""From the values of each key to the cells of a sweep."""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pushsa.inputs.loading import (
    ExperimentLike,
    as_mapping,
    load_experiment,
    split_override,
)
from pushsa.inputs.schema import Experiment
from pushsa_agent import limits
from pushsa_agent.errors import InputError
from pushsa_agent.readers.toml import parse_value, shallow
from pushsa_agent.users_code import name_of

MAX_CELLS = 10_000
_MAX_NAME = 120
_FEWER = "Split the sweep, or use `replicas` in place of many seeds."

Grid = Mapping[str, Any]
Label = str | int | float | bool


class Cell(NamedTuple):
    settings: dict[str, Label]
    experiment: Experiment | InputError  # or why these settings make none

    @property
    def name(self) -> str:
        """Of its folder: the settings, and their digest if a file name cannot hold them."""
        text = ",".join(f"{key}={label}" for key, label in sorted(self.settings.items()))
        name = re.sub(r"[^a-z0-9_.,=+-]", "_", text.lower())[:_MAX_NAME]
        return (
            text
            if name == text
            else f"{name}-{hashlib.sha256(ascii(text).encode()).hexdigest()[:8]}"
        )


def parse_grid(arguments: Iterable[str]) -> dict[str, list[Any]]:
    """KEY=A,B lists values, and 0..19 stands for twenty whole numbers."""
    grid: dict[str, list[Any]] = {}
    for key, text in map(split_override, arguments):
        if key in grid:
            raise InputError(f"`{key}` is given twice. List its values once, as in {key}=A,B.")
        grid[key] = [value for item in _items(text) for value in _expand(key, item.strip())]
    return grid


def _items(text: str) -> Iterator[str]:
    """Split at the commas that are outside brackets and quotes."""
    start = depth = 0
    for mark in re.finditer(r"""\"[^"]*"|'[^']*'|[][{},]""", text):
        depth += (mark[0] in "[{") - (mark[0] in "]}")
        if mark[0] == "," and not depth:
            yield text[start : mark.start()]
            start = mark.end()
    yield text[start:]


def _expand(key: str, item: str) -> Iterable[Any]:
    if not (ends := re.fullmatch(r"(-?\d+)\.\.(-?\d+)", item)):
        return [parse_value(item)]
    first, last = int(ends[1]), int(ends[2])
    if last < first:
        raise InputError(f"`{key}={item}` is empty. Write {last}..{first}.")
    limits.require_at_most("cells", last - first + 1, MAX_CELLS, _FEWER)
    return range(first, last + 1)


def cells_of(experiment: ExperimentLike, grid: Grid) -> list[Cell]:
    """In the order of the grid, with its last key changing fastest."""
    if not grid:
        raise InputError("a sweep needs values to try, as in step.size=0.1,0.01 seed=0..9.")
    shallow(grid)
    axes = [_labelled(key, values) for key, values in grid.items()]
    limits.require_at_most("cells", math.prod(map(len, axes)), MAX_CELLS, _FEWER)
    cells = []
    for choice in product(*axes):
        labels, values = (dict(zip(grid, part, strict=True)) for part in zip(*choice, strict=True))
        try:
            overrides = {key: as_mapping(value) for key, value in values.items()}
            cells.append(Cell(labels, load_experiment(experiment, overrides)))
        except InputError as error:
            cells.append(Cell(labels, error))
    if isinstance(first := cells[0].experiment, InputError) and not any(
        isinstance(cell.experiment, Experiment) for cell in cells
    ):
        raise first
    return cells


def _labelled(key: str, values: Any) -> list[tuple[Label, Any]]:
    if not isinstance(values, list | tuple | range | np.ndarray | Iterator):
        values = [values]
    found: dict[str, tuple[Label, Any]] = {}
    for place, value in enumerate(values, 1):
        limits.require_at_most("cells", place, MAX_CELLS, _FEWER)
        value = value.item() if isinstance(value, np.generic) else value
        label = _label(value, place)
        if str(label) in found and callable(value):
            label = f"{label} #{place}"
        found.setdefault(str(label), (label, value))
    if not found:
        raise InputError(f"`{key}` has no values to try. Give at least one.")
    return list(found.values())


def _label(value: Any, place: int) -> Label:
    if isinstance(value, Label):
        return value
    if callable(value):
        return name_of(value).partition(":")[2]
    is_printable = value is None or isinstance(value, os.PathLike | list | tuple | dict)
    if is_printable and len(text := str(value)) <= _MAX_NAME and " at 0x" not in text:
        return text
    return f"{type(value).__name__} #{place}"
