"""Results that read well as text, and turn into JSON."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

_ROWS = 12


@dataclass(frozen=True, repr=False)
class Printout(ABC):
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
