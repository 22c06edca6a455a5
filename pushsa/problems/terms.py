"""A(x) and b^i(x) as tables over the samples, and the drifts that agents make of them.

Agents load this, so it needs only NumPy. Where a table's first axis has length 1, all agents
share it.
"""

from typing import NamedTuple, Protocol

import numpy as np

from pushsa_agent.arrays import Floats, Integers, Samples, State
from pushsa_agent.learner import Drift


class Drifts(Protocol):
    def drift(self, agent: int, replicas: int) -> Drift: ...


def own(table: Floats, agent: int) -> Floats:
    row: Floats = table[agent if len(table) > 1 else 0]
    return row


def apply_gain(vectors: Floats, gain: Floats) -> Floats:
    """G v for each vector on the last axis, without BLAS, so that every host gets the same bits."""
    from scipy.sparse import csr_array  # one-hot features make this far quicker than einsum

    scaled: Floats = csr_array(vectors.reshape(-1, len(gain))) @ np.ascontiguousarray(gain.T)
    return scaled.reshape(vectors.shape)


class DenseTerms(NamedTuple):
    matrices: Floats  # (1 or agents, samples, K, K)
    offsets: Floats  # (1 or agents, samples, K)

    def with_gain(self, gain: Floats) -> "DenseTerms":
        matrices = apply_gain(self.matrices.swapaxes(2, 3), gain).swapaxes(2, 3)
        return DenseTerms(np.ascontiguousarray(matrices), apply_gain(self.offsets, gain))

    def drift(self, agent: int, replicas: int) -> Drift:
        return DenseDrift(own(self.matrices, agent), own(self.offsets, agent))


class DenseDrift(Drift):
    def __init__(self, matrices: Floats, offsets: Floats) -> None:
        self._matrices, self._offsets = matrices, offsets

    def observe(self, sample: Samples) -> None:
        self._matrix, self._offset = self._matrices.take(sample, 0), self._offsets.take(sample, 0)

    def __call__(self, theta: Floats) -> Floats:
        drift: Floats = np.einsum("rkl,rl->rk", self._matrix, theta)
        drift += self._offset
        return drift


class RankOneTerms(NamedTuple):
    """Drift = z (reward + discount φ(there)·θ − φ(here)·θ), with z ← carry z + direction(here).

    `carry` is that of the sample before. Regression is the case with no discount and no carry.
    """

    features: Floats  # φ, (states, K)
    directions: Floats  # φ, or G φ under a gain
    here: Integers  # this and the next three are by sample
    there: Integers
    discount: Floats
    carry: Floats
    offsets: Floats  # the rewards, (1 or agents, samples)

    def with_gain(self, gain: Floats) -> "RankOneTerms":
        return self._replace(directions=apply_gain(self.features, gain))

    def slopes(self) -> Floats:
        """d(x), by sample, such that A(x) = z d(x)ᵀ."""
        slopes: Floats = self.discount[:, None] * self.features[self.there]
        return slopes - self.features[self.here]

    def drift(self, agent: int, replicas: int) -> Drift:
        return RankOneDrift(self, own(self.offsets, agent), replicas)


class RankOneDrift(Drift):
    def __init__(self, terms: RankOneTerms, rewards: Floats, replicas: int) -> None:
        self._terms, self._rewards = terms, rewards
        self._looks_ahead = bool(terms.discount.any())
        has_trace = terms.carry.any()
        self._carried = np.zeros((replicas, terms.features.shape[1])) if has_trace else None

    def observe(self, sample: Samples) -> None:
        terms = self._terms
        here = terms.here.take(sample)
        self._reward = self._rewards.take(sample)
        self._descent = terms.features.take(here, 0)
        if self._looks_ahead:
            ahead = terms.features.take(terms.there.take(sample), 0)
            self._descent -= terms.discount.take(sample)[:, None] * ahead
        self._trace = terms.directions.take(here, 0)
        if self._carried is not None:
            self._trace += self._carried
            self._carried = terms.carry.take(sample)[:, None] * self._trace

    def __call__(self, theta: Floats) -> Floats:
        error = self._reward - np.einsum("rk,rk->r", self._descent, theta)
        drift: Floats = self._trace * error[:, None]
        return drift

    def save(self) -> State:
        return {} if self._carried is None else {"trace": self._carried.copy()}

    def restore(self, state: State) -> None:
        self._carried = state.get("trace")


Terms = DenseTerms | RankOneTerms
