"""Push-SA with a small dense A, in three NumPy calls a round. Agents load this.

Agents that share a core find its caches cold in every round. The cost is then in how many kinds of
call they make, and hardly in the arithmetic.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from pushsa_agent.arrays import Floats, Samples, einsum
from pushsa_agent.learning.learner import Averaging, Centring, Learner
from pushsa_agent.learning.rules import PushSA
from pushsa_agent.learning.terms import DenseDrift, chunks

# Each agent makes a table of its own, where larger ones stay shared.
MAX_TABLE_VALUES = 2**16


class FusedLearner(Learner):
    """Equation (9), with the step written as (θ̃, y) + (α / y) (A θ̃ + b y, 0)."""

    def __init__(
        self,
        drift: DenseDrift,
        initial: Floats,
        scale: float,
        averaging: Averaging,
        centring: Centring | None,
    ) -> None:
        super().__init__(PushSA(), drift, initial, scale, averaging, centring)
        self._table = np.dstack([drift.matrices, drift.offsets])
        self._parts, self._factors = np.array([self.state, 0 * self.state]), np.ones(2)
        self.state = self._parts[0]
        self._tilde, self._pull = self._parts[:, :, :-1]

    def prepare(self, samples: Samples) -> Iterator[Floats]:
        return chain.from_iterable(
            self._table.take(x, 0) for x in chunks(samples, self._table[0].size)
        )

    def message(self, sample: Any, step: float) -> Floats:
        einsum("rkl,rl->rk", sample, self.state, out=self._pull)
        y = self.state.item(-1) or np.nan  # a weight that underflows is a divergence
        if self._is_corrected:
            self._total += (self._tilde + self._pull) / y
            if self._centring is not None:
                self._theta_total += self._tilde / y
        self._factors[1] = step * self._scale / y
        return einsum("j,jrk->rk", self._factors, self._parts)

    def combine(self, messages: Floats, weights: Floats) -> None:
        einsum("j,jrk->rk", weights, messages, out=self.state)
        if self._averaging == "plain":
            self._total += self._tilde / self.state.item(-1)
