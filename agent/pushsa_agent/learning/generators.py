"""Random numbers for a rule. They follow from the seed, the path and the round, and nothing else.

So a checkpoint need not hold them, and one process draws for many agents what each would alone.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.learning.sources import GOLDEN, Words, scramble

Size = int | Sequence[int] | None

_STRIDE = 0xD1342543DE82EF95  # between the counters of one call of the rule and the next
_ANGLES = 2**12
_ONE = np.float64(1).view(np.uint64)


@cache
def _directions() -> NDArray[np.complex128]:
    """A table, as sines and cosines would cost more than all the rest."""
    return np.exp(2j * np.pi * (np.arange(_ANGLES) + 0.5) / _ANGLES)


def _fraction(words: Words) -> Floats:
    """From the bits above those of an angle."""
    fraction = (words >> 12 | _ONE).view(float)  # from 1 to 2
    fraction -= 1 - 2.0**-53
    return fraction


class PathGenerator:
    """Part of NumPy's Generator. The first axis of `size` is the path, which has its own stream."""

    def __init__(self, key: Words, agent: Integers) -> None:
        replica = np.arange(len(agent)) - np.searchsorted(agent, agent)
        for number in (agent, replica):
            key = scramble(key + GOLDEN * (number + 1).astype(np.uint64))
        self._all_keys = self._keys = key[:, None]
        self._counter = 0

    def go_to(self, round: int, call: int = 0, paths: Integers | None = None) -> None:
        self._keys = self._all_keys if paths is None else self._all_keys[paths]
        self._counter = (4 * round + call) * _STRIDE % 2**63

    def _words(self, count: int) -> Words:
        first, self._counter = self._counter, self._counter + count
        return scramble(self._keys + GOLDEN * np.arange(first, first + count, dtype=np.uint64))

    def _shape(self, size: Size, *parameters: ArrayLike) -> tuple[int, ...]:
        if size is None:
            size = np.broadcast_shapes(*map(np.shape, parameters)) or len(self._keys)
        shape = (int(size),) if isinstance(size, int | np.integer) else tuple(size)
        if shape[:1] != (len(self._keys),):
            raise ValueError(
                f"`self.rng` was asked for the shape {shape}. In a vectorised rule its first axis "
                f"must be that of the state, which has {len(self._keys)} paths"
            )
        return shape

    def random(self, size: Size = None) -> Floats:
        """Never 0 or 1."""
        shape = self._shape(size)
        return _fraction(self._words(math.prod(shape[1:]))).reshape(shape)

    def standard_normal(self, size: Size = None) -> Floats:
        """By Box and Muller's transform, two from each word. Its low bits pick the angle."""
        shape = self._shape(size)
        count = math.prod(shape[1:])
        words = self._words(-(-count // 2))
        pairs = _directions().take(words.view(np.int64) & _ANGLES - 1)
        radius = np.log(_fraction(words))
        radius *= -2
        pairs *= np.sqrt(radius, radius)
        return pairs.view(float)[:, :count].reshape(shape)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Floats:
        return np.add(loc, np.multiply(scale, self.standard_normal(self._shape(size, loc, scale))))

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Floats:
        return np.add(low, np.subtract(high, low) * self.random(self._shape(size, low, high)))

    def integers(
        self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None
    ) -> Integers:
        low, high = (0, low) if high is None else (low, high)
        return np.floor(self.uniform(low, high, size)).astype(np.int64)

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Floats:
        return np.multiply(scale, -np.log(self.random(self._shape(size, scale))))

    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Floats:
        side = 2 * self.random(self._shape(size, loc, scale)) - 1
        return np.add(loc, np.multiply(scale, np.copysign(np.log1p(-abs(side)), side)))


class AgentGenerator:
    """Keeps one of NumPy's own at the place of one agent and round."""

    def __init__(self, key: Words, agent: int) -> None:
        self._bits = np.random.Philox(key=np.array([key[0], agent], np.uint64))
        self._start, self.generator = self._bits.state, np.random.Generator(self._bits)

    def go_to(self, round: int, call: int) -> None:
        self._start["state"]["counter"][2:] = call, round
        self._bits.state = self._start
