"""Results that read well as text, and turn into JSON."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

_ROWS = 12


@dataclass(frozen=True, repr=False)
class Report(ABC):
    @abstractmethod
    def lines(self) -> Iterator[str]: ...

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def spaced(column: Sequence[Any]) -> list[Any]:
    """A few evenly spaced entries, with the first and the last."""
    places = np.linspace(0, len(column) - 1, min(_ROWS, len(column))).round()
    return [column[int(place)] for place in places]


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.6g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def table(columns: Mapping[str, Sequence[Any]]) -> Iterator[str]:
    """Indented lines: text to the left, numbers to the right."""
    padded = []
    for name, values in columns.items():
        cells = [name, *map(cell, values)]
        pad = str.ljust if all(isinstance(value, str) for value in values) else str.rjust
        padded.append([pad(text, max(map(len, cells))) for text in cells])
    for row in zip(*padded, strict=True):
        yield f"  {'   '.join(row)}".rstrip()
