"""Outcomes so rare that a run may never meet them, and so large that θ* depends on them.

A run that misses them has no sign of it in its samples, and gives a tight interval around a wrong
answer. The thresholds keep coverage above 92% for Poisson counts and lognormal values.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pushsa_agent.arrays import Floats
from pushsa_agent.learning.drift import Terms

_FEW = 7.0  # outcomes that a run meets more often than this, on average, are not rare
_TOLERATED_SHIFT = 0.45  # standard errors, and as much again for each expected meeting
_WRONG_SHIFT = 3.0
_ROUNDING = 1e-11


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


class TailCheck(NamedTuple):
    """For a site whose b is private, and which alone can tell whether that has such outcomes."""

    newton_gains: list[Floats]
    averaged_rounds: int

    def rounds_needed(self, terms: Terms, law: Floats) -> int:
        """For an interval, were this agent alone and its samples independent; 0 if no more."""
        for gain in self.newton_gains:
            terms = terms.with_gain(gain)
        drift = terms.drift(range(1), len(law))  # each sample as a path of its own
        drift.observe(next(iter(drift.prepare(np.arange(len(law))[None, None]))))
        origin = np.zeros((len(law), len(self.newton_gains[0])))
        noise = drift.at(origin + (solution := law @ drift.at(origin)))
        noise -= law @ noise
        rounds, negligible = self.averaged_rounds, _ROUNDING * abs(solution).max()
        for sizes in noise.T[~is_light(abs(noise).max(axis=0), law @ noise**2, rounds)]:
            tail = Tail.of(sizes, law, rounds)
            while tail.spoils_interval(rounds, negligible):
                rounds *= 2
        return 0 if rounds == self.averaged_rounds else rounds * 10 // 9 + 1
