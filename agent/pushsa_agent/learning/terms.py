"""A(x) and b^i(x) as tables over the samples, and the drifts that agents make of them.

Agents load this, so it needs only NumPy. Where a table's first axis has length 1, all agents
share it.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise, repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from pushsa_agent.arrays import Floats, Integers, Samples, State, einsum
from pushsa_agent.learning.learner import Drift

_SPARSE = 0.1
_CHUNK_VALUES = 2**13  # prepared at once; more would not stay in the cache


class Drifts(Protocol):
    def drift(self, agent: int, replicas: int) -> Drift: ...


def own(table: Floats, agent: int) -> Floats:
    row: Floats = table[agent if len(table) > 1 else 0]
    return row


def chunks(samples: Samples, values_each: int) -> Iterator[Samples]:
    rounds = max(1, _CHUNK_VALUES // (samples.shape[1] * values_each))
    return (samples[first : first + rounds] for first in range(0, len(samples), rounds))


def apply_gain(vectors: Floats, gain: Floats) -> Floats:
    """G v for each vector on the last axis, without BLAS, so that every host gets the same bits."""
    rows, columns = vectors.reshape(-1, len(gain)), np.ascontiguousarray(gain.T)
    if np.count_nonzero(rows) > _SPARSE * rows.size:
        return einsum("xl,lk->xk", np.ascontiguousarray(rows), columns).reshape(vectors.shape)
    scaled = np.zeros(rows.shape)
    for entries, column in zip(rows.T, columns, strict=True):  # as with one-hot or tiled features
        used = np.flatnonzero(entries)
        scaled[used] += entries[used, None] * column
    return scaled.reshape(vectors.shape)


def product(gains: list[Floats]) -> Floats | None:
    """The one matrix that does what these do in turn."""
    return reduce(lambda first, then: then @ first, gains) if gains else None


class DenseTerms(NamedTuple):
    matrices: Floats  # (1 or agents, samples, K, K)
    offsets: Floats  # (1 or agents, samples, K)

    def with_gain(self, gain: Floats) -> "DenseTerms":
        matrices = apply_gain(self.matrices.swapaxes(2, 3), gain).swapaxes(2, 3)
        return DenseTerms(np.ascontiguousarray(matrices), apply_gain(self.offsets, gain))

    def own_matrices(self, law: Floats, owner: Integers | None) -> Floats:
        """Each agent's mean A."""
        return einsum("x,nxkl->nkl", law, self.matrices)

    def drift(self, agent: int, replicas: int) -> Drift:
        return DenseDrift(own(self.matrices, agent), own(self.offsets, agent))


class DenseDrift(Drift):
    def __init__(self, matrices: Floats, offsets: Floats) -> None:
        self.matrices, self.offsets = matrices, offsets

    def prepare(self, samples: Samples) -> Iterator[tuple[Floats, Floats]]:
        for x in chunks(samples, self.matrices[0].size):
            yield from zip(self.matrices.take(x, 0), self.offsets.take(x, 0), strict=True)

    def observe(self, sample: tuple[Floats, Floats]) -> None:
        self._matrix, self._offset = sample

    def at(self, theta: Floats) -> Floats:
        drift = einsum("rkl,rl->rk", self._matrix, theta)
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
        return self._replace(directions=apply_gain(self.directions, gain))

    def slopes(self) -> Floats:
        """d(x), by sample, such that A(x) = z d(x)ᵀ."""
        slopes: Floats = self.discount[:, None] * self.features[self.there]
        return slopes - self.features[self.here]

    def own_matrices(self, law: Floats, owner: Integers | None) -> Floats:
        """Each agent's mean A, where each owns a stretch of the samples and has no trace."""
        assert owner is not None
        directions, slopes = law[:, None] * self.directions[self.here], self.slopes()
        cuts = pairwise(np.searchsorted(owner, np.arange(owner[-1] + 2)))
        return np.array([einsum("xk,xl->kl", directions[a:b], slopes[a:b]) for a, b in cuts])

    def drift(self, agent: int, replicas: int) -> Drift:
        return RankOneDrift(self, own(self.offsets, agent), replicas)


class RankOneDrift(Drift):
    def __init__(self, terms: RankOneTerms, rewards: Floats, replicas: int) -> None:
        self._terms, self._rewards = terms, rewards
        self._looks_ahead = bool(terms.discount.any())
        has_trace = terms.carry.any()
        self._carried = np.zeros((replicas, terms.features.shape[1])) if has_trace else None

    def prepare(self, samples: Samples) -> Iterator[Any]:
        terms = self._terms
        for x in chunks(samples, terms.features.shape[1]):
            here = terms.here.take(x)
            descents = terms.features.take(here, 0)
            if self._looks_ahead:
                ahead = terms.features.take(terms.there.take(x), 0)
                ahead *= terms.discount.take(x)[..., None]
                descents -= ahead
            carries = repeat(0.0) if self._carried is None else terms.carry.take(x)[..., None]
            directions = terms.directions.take(here, 0)
            yield from zip(self._rewards.take(x), descents, directions, carries, strict=False)

    def observe(self, sample: Any) -> None:
        self._reward, self._descent, self._trace, carry = sample
        if self._carried is not None:
            self._trace += self._carried
            self._carried = carry * self._trace

    def at(self, theta: Floats) -> Floats:
        error = self._reward - einsum("rk,rk->r", self._descent, theta)
        drift: Floats = self._trace * error[:, None]
        return drift

    def save(self) -> State:
        return {} if self._carried is None else {"trace": self._carried.copy()}

    def restore(self, state: State) -> None:
        self._carried = state.get("trace")


Terms = DenseTerms | RankOneTerms
