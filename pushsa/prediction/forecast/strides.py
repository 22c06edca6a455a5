"""Following the modes' moments many rounds at a time.

A round is m ← L m + f(m, α), with f small. Over a stride of h rounds, f is taken to be linear in
time, and the powers of L are exact. So the chain and the network may mix at any speed, and h is
bounded only by how fast f bends. A stride of one round is exact.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pushsa.prediction.forecast.modes import Modes, Moments
from pushsa_agent.arrays import Floats

_TOLERANCE = 5e-4  # between the guess at a stride's end and the solution there
_SETTLED = _TOLERANCE / 20
_MAX_PASSES = 6
_MAX_WAIT = 64  # strides, before a longer one is tried again


class CannotStrideError(Exception):
    """It would be too slow, or too far from the exact error."""


class _Sums(NamedTuple):
    """For a stride of h, over its rounds s."""

    power: Any  # L^h
    plain: Any  # Σ L^(h − 1 − s)
    rising: Any  # Σ L^(h − 1 − s) s / h

    def doubled(self) -> "_Sums":
        power, plain, rising = self
        return _Sums(power @ power, power @ plain + plain, (power @ rising + rising + plain) / 2)


class Strides:
    def __init__(self, modes: Modes, max_calls: int) -> None:
        self._modes, self._calls_left = modes, max_calls
        self._sums = [[_Sums(each, np.eye(each.shape[-1]), 0 * each) for each in modes.decay]]

    def errors(self, rounds: Iterable[int]) -> Iterator[Floats]:
        """`Modes.errors` at each of these rising rounds, by a parabola through strides' ends."""
        path = self._path()
        points = [next(path) for _ in range(3)]
        for round in rounds:
            while points[-1][0] < round:
                points = [*points[1:], next(path)]
            weights = [
                math.prod((round - b) / (a - b) for b, _ in points if b != a) for a, _ in points
            ]
            yield np.dot(weights, [errors for _, errors in points])

    def _path(self) -> Iterator[tuple[int, Floats]]:
        round, level, wait, patience = 0, 0, 2, 1
        moments = self._modes.start()
        change = self._change(moments, 0)
        slope = Moments._make(0 * each for each in change)
        while True:
            yield round, self._modes.errors(moments)
            while not (stride := self._stride(round, level, moments, change, slope)):
                level, wait, patience = level - 1, patience, min(2 * patience, _MAX_WAIT)
            moments, new, error = stride
            slope = Moments._make((a - b) / 2**level for a, b in zip(new, change, strict=True))
            round, change, wait = round + 2**level, new, wait - 1
            if wait < 0 and error < _TOLERANCE / 6:
                level, wait = level + 1, 1
            elif wait < -1:
                patience = 1

    def _stride(
        self, round: int, level: int, moments: Moments, change: Moments, slope: Moments
    ) -> tuple[Moments, Moments, float] | None:
        """The moments after 2^level rounds, their change there, and the error. None if too long."""
        if level == len(self._sums):
            self._sums.append([each.doubled() for each in self._sums[-1]])
        sums, length = self._sums[level], 2**level
        base = [
            s.power @ m + (s.plain - s.rising) @ f
            for s, m, f in zip(sums, moments, change, strict=True)
        ]

        def ending_in(last: Iterable[Any]) -> Moments:
            return Moments._make(b + s.rising @ f for b, s, f in zip(base, sums, last, strict=True))

        guess = found = ending_in(f + length * d for f, d in zip(change, slope, strict=True))
        for _ in range(_MAX_PASSES):
            before, found = found, ending_in(last := self._change(found, round + length))
            if not level:
                return found, last, 0.0
            if not (error := self._modes.distance(found, guess)) < _TOLERANCE:
                return None
            if (error if before is guess else self._modes.distance(found, before)) < _SETTLED:
                return found, last, error
        return None

    def _change(self, moments: Moments, round: int) -> Moments:
        self._calls_left -= 1
        if self._calls_left < 0:
            raise CannotStrideError
        return self._modes.change(moments, float(self._modes.dynamics.plan.steps(round, 1)[0]))
