"""Outcomes so rare that a run may never meet them, and so large that θ* depends on them.

A run that misses them has no sign of it in its samples, and gives a tight interval around a wrong
answer. The thresholds keep coverage above 92% for Poisson counts and lognormal values.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pushsa_agent.arrays import Floats

_FEW = 7.0  # outcomes that a run meets more often than this, on average, are not rare
_TOLERATED_SHIFT = 0.45  # standard errors, and as much again for each expected meeting
_WRONG_SHIFT = 3.0


def is_light(largest: Floats, variance: Floats, rounds: int) -> NDArray[np.bool_]:
    """Whether jumps up to this size are sure to leave an interval sound."""
    return largest**2 * (_FEW + _TOLERATED_SHIFT**-2) <= rounds * variance


class Tail(NamedTuple):
    """The n-th figure of each array is for the n largest jumps together."""

    rate: Floats  # for each round
    mean: Floats  # what they add to the answer
    other_variance: Floats
    least_rounds: int  # it lists only the jumps that are rare in a run of this length

    @classmethod
    def of(cls, sizes: Floats, rates: Floats, least_rounds: int) -> "Tail":
        order = np.argsort(-abs(sizes))
        sizes, rates = sizes[order], rates[order]
        rest = np.append(np.cumsum((rates * sizes**2)[::-1])[-2::-1], 0)
        rate, mean = np.cumsum(rates), abs(np.cumsum(rates * sizes))
        is_rare = rate * least_rounds <= _FEW
        return cls(rate[is_rare], mean[is_rare], rest[is_rare], least_rounds)

    def spoils_interval(self, rounds: int, negligible: float) -> float:
        """The rate of the outcomes that do; 0 if none does."""
        tolerated = _TOLERATED_SHIFT * (1 + rounds * self.rate)
        return self._rate_past(tolerated, _FEW, rounds, negligible)

    def spoils_estimate(self, rounds: int, negligible: float) -> float:
        """Likewise, for outcomes that a run may well miss altogether."""
        return self._rate_past(_WRONG_SHIFT, 1, rounds, negligible)

    def _rate_past(
        self, shift: Floats | float, meetings: float, rounds: int, negligible: float
    ) -> float:
        limit = np.maximum(shift * np.sqrt(self.other_variance / rounds), negligible)
        is_past = (self.mean > limit) & (rounds * self.rate <= meetings)
        return float(self.rate[is_past.argmax()]) if is_past.any() else 0.0
