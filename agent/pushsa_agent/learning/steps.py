"""The step sizes."""

from typing import NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats


class Steps(NamedTuple):
    """α_t = size / (t + offset)^power."""

    size: float
    power: float
    offset: float

    def __call__(self, first: int, count: int) -> Floats:
        return self.at(np.arange(first, first + count, dtype=float))

    def between(self, rounds: Floats) -> Floats:
        """The typical one between each two of these."""
        return self.at((rounds[1:] + rounds[:-1]) / 2)

    def at(self, rounds: Floats) -> Floats:
        return self.size / (rounds + self.offset) ** self.power

    def __str__(self) -> str:
        if self.power == 0:
            return f"{self.size:.10g}"
        exponent = "" if self.power == 1 else f"^{self.power:.10g}"
        return f"{self.size:.10g} / (t + {self.offset:.10g}){exponent}"
