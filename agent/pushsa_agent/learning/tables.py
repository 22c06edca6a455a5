"""A(x) and b^i(x) as tables over a finite set of samples. A first axis of length 1 is shared."""

from collections.abc import Iterator
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats, Integers, Samples, einsum
from pushsa_agent.learning.drift import Drift, TDDrift, for_each, own
from pushsa_agent.learning.gains import apply_gain

_WORTH_COUNTING = 2  # samples in a batch, for each that is distinct
_CHUNK_VALUES = 2**15  # prepared at once; more would not stay in the cache


def _chunks(samples: Samples, values_each: int) -> Iterator[Samples]:
    rounds = max(1, _CHUNK_VALUES // (samples[0].size * values_each))
    return (samples[first : first + rounds] for first in range(0, len(samples), rounds))


def _counts(samples: Samples, distinct: int, paths: int) -> Iterator[Floats]:
    """`Drift.counts` for each round."""
    columns = samples.shape[2]
    for batch in samples:
        keys = batch * np.intp(columns) + np.arange(columns) if columns > 1 else batch
        counts = np.bincount(keys.ravel(), minlength=distinct * columns).reshape(distinct, columns)
        yield for_each(counts.astype(float), paths, 1)


def _each_once(distinct: int, samples: Samples) -> Samples:
    """One round's batch."""
    return np.arange(distinct)[None, :, None].repeat(samples.shape[2], axis=2)


class _Lookup:
    """From each path's sample to its agent's entry of a table."""

    def __init__(self, table: Floats, agents: range, replicas: int) -> None:
        self._count, samples, *entry = (table := own(table, agents)).shape
        self._entries = table.swapaxes(0, 1).reshape(samples * self._count, *entry)
        self._by_sample = self._entries.reshape(samples, self._count, *entry)
        self._agent = np.arange(self._count).repeat(replicas)

    def __call__(self, samples: Samples) -> Floats:
        """Samples that the agents share stay so, if the table is shared too."""
        if self._count == 1:
            return self._entries.take(samples, 0)
        if samples.shape[-1] == 1:
            return self._by_sample.take(samples[..., 0], 0)
        firsts = for_each(samples * np.intp(self._count), len(self._agent), samples.ndim - 1)
        return self._entries.take(firsts + self._agent, 0)

    def mean(self, samples: Samples) -> Floats:
        """Over the batch, of (round, batch, path)."""
        return self(samples[:, 0]) if samples.shape[1] == 1 else self(samples).mean(axis=1)


class DenseTerms(NamedTuple):
    matrices: Floats  # (1 or agents, samples, K, K)
    offsets: Floats  # (1 or agents, samples, K)

    @property
    def is_linear(self) -> bool:
        return True

    def drift(self, agents: range, replicas: int) -> Drift:
        return _DenseDrift(self, agents, replicas)

    def one_path_drift(self, agent: int) -> Drift:
        """A quicker one, for one sample a round and no tuning."""
        return _OnePathDense(self, range(agent, agent + 1), 1)

    def with_gain(self, gain: Floats) -> "DenseTerms":
        matrices = apply_gain(self.matrices.swapaxes(2, 3), gain).swapaxes(2, 3)
        return DenseTerms(np.ascontiguousarray(matrices), apply_gain(self.offsets, gain))

    def only(self, agent: int) -> "DenseTerms":
        return DenseTerms._make(own(table, range(agent, agent + 1)).copy() for table in self)

    def own_matrices(self, law: Floats) -> Floats:
        """Each agent's mean A."""
        return einsum("x,nxkl->nkl", law, self.matrices)


class _DenseDrift(Drift):
    def __init__(self, terms: DenseTerms, agents: range, replicas: int) -> None:
        self._matrices, self._offsets = (_Lookup(table, agents, replicas) for table in terms)
        self._paths, (self._distinct, size) = len(agents) * replicas, terms.offsets.shape[1:]
        self._values = (
            size * (size + len(agents)) if len(terms.matrices) == 1 else size**2 * len(agents)
        )

    def prepare(self, samples: Samples) -> Iterator[tuple[Floats, Floats, int]]:
        self.counts, batch = None, samples.shape[1]
        if batch >= _WORTH_COUNTING * self._distinct:
            self._chunk = once = _each_once(self._distinct, samples)
            matrices = self._matrices(once[0])
            offsets = for_each(self._offsets(once[0]), self._paths, 1)
            for counts in _counts(samples, self._distinct, self._paths):
                self.counts, shares = counts, counts / batch
                matrix = einsum("xp,xpkl->pkl", shares[:, : matrices.shape[1]], matrices)
                yield matrix, einsum("xp,xpk->pk", shares, offsets), 0
            return
        for x in _chunks(samples, self._values):
            self._chunk, offsets = x, for_each(self._offsets.mean(x), self._paths, 1)
            yield from zip(self._matrices.mean(x), offsets, range(len(x)), strict=True)

    def observe(self, batch: tuple[Floats, Floats, int]) -> None:
        self._matrix, self._offset, self._place = batch

    def at(self, theta: Floats) -> Floats:
        if (replicas := len(self._matrix)) == len(theta):
            drift = einsum("pkl,pl->pk", self._matrix, theta)
        else:  # one product for all agents
            drift, shape = np.empty(theta.shape), (-1, replicas, theta.shape[1])
            np.matmul(
                theta.reshape(shape).swapaxes(0, 1),
                self._matrix.mT,
                drift.reshape(shape).swapaxes(0, 1),
            )
        drift += self._offset
        return drift

    def expand(self, theta: Floats) -> tuple[Floats, Floats]:
        samples = for_each(self._chunk[self._place], self._paths, 1)
        each = einsum("bpkl,pl->bpk", self._matrices(samples), theta)
        each += self._offsets(samples)
        batch = len(each) if self.counts is None else self.counts[:, 0].sum()
        return each.swapaxes(0, 1), -batch * for_each(self._matrix, len(theta), 0)


class _OnePathDense(_DenseDrift):
    """With one path and one sample, a round's cost is its calls, and not its arithmetic."""

    def prepare(self, samples: Samples) -> Iterator[Any]:
        return chain.from_iterable(
            zip(self._matrices(x[:, 0, 0]).mT, self._offsets(x[:, 0]), strict=True)
            for x in _chunks(samples, self._values)
        )

    def observe(self, batch: Any) -> None:
        self._matrix, self._offset = batch

    def at(self, theta: Floats) -> Floats:
        drift: Floats = theta.dot(self._matrix)
        drift += self._offset
        return drift


class RankOneTerms(NamedTuple):
    """TD(λ) on a list of transitions, or regression on rows."""

    features: Floats  # φ, (states, K)
    directions: Floats  # φ, or G φ under a gain
    here: Integers  # this and the next three are by sample
    there: Integers
    discount: Floats
    carry: Floats  # of the trace, into the next round
    offsets: Floats  # the rewards, (1 or agents, samples)
    # Where agents have rows of their own: the number of each one's first sample, and the end.
    bounds: Integers | None = None
    family: str = "gaussian"

    @classmethod
    def of_rows(
        cls, features: Floats, targets: Floats, bounds: Integers | None, family: str = "gaussian"
    ) -> "RankOneTerms":
        features, targets = np.ascontiguousarray(features), np.ascontiguousarray(targets)
        rows, zeros = np.arange(len(features)), np.zeros(len(features))
        return cls(features, features, rows, rows, zeros, zeros, targets, bounds, family)

    @property
    def length(self) -> int:
        """Of its samples."""
        return len(self.here)

    @property
    def is_linear(self) -> bool:
        return self.family == "gaussian"

    def or_one_of_zeros(self) -> "RankOneTerms":
        """A site with no rows must still draw one. This has no drift."""
        zeros = np.zeros((1, self.features.shape[1])), np.zeros((1, 1))
        return self if self.length else self.of_rows(*zeros, None, self.family)

    def rows_of(self, agent: int) -> "RankOneTerms":
        """As if it were the only agent."""
        offsets = own(self.offsets, range(agent, agent + 1))
        if self.bounds is None:
            return self._replace(offsets=offsets)
        rows = slice(*self.bounds[agent : agent + 2])
        return self.of_rows(self.features[rows], offsets[:, rows], None, self.family)

    def drift(self, agents: range, replicas: int) -> TDDrift:
        return _RankOneDrift(self, agents, replicas)

    def one_path_drift(self, agent: int) -> Drift:
        is_plain = self.is_linear and not self.carry.any()
        return (_OnePathRankOne if is_plain else _RankOneDrift)(self, range(agent, agent + 1), 1)

    def with_gain(self, gain: Floats) -> "RankOneTerms":
        return self._replace(directions=apply_gain(self.directions, gain))

    def only(self, agent: int) -> "RankOneTerms":
        offsets = own(self.offsets, range(agent, agent + 1)).copy()
        if self.bounds is None or len(self.features):
            return self._replace(offsets=offsets)
        return self._replace(bounds=self.bounds[agent : agent + 2])  # its site has the rows

    def slopes(self) -> Floats:
        """d(x), by sample, such that A(x) = z d(x)ᵀ."""
        slopes: Floats = self.discount[:, None] * self.features[self.there]
        return slopes - self.features[self.here]

    def own_matrices(self, law: Floats) -> Floats:
        """Each agent's mean A, over its own samples. With no `law`, they all count alike."""
        assert self.bounds is not None
        rows = [slice(*ends) for ends in pairwise(self.bounds - self.bounds[0])]
        if len(law):
            weighted, slopes = self.directions[self.here] * law[:, None], self.slopes()
            return np.array([einsum("xk,xl->kl", weighted[own], slopes[own]) for own in rows])
        sums = [einsum("xk,xl->kl", self.directions[own], self.features[own]) for own in rows]
        means: Floats = -np.array(sums) / np.diff(self.bounds)[:, None, None]
        return means


class _RankOneDrift(TDDrift):
    def __init__(self, terms: RankOneTerms, agents: range, replicas: int) -> None:
        shape = len(agents) * replicas, terms.features.shape[1]
        super().__init__(np.zeros(shape) if terms.carry.any() else None, terms.family)
        self._terms, self._rewards = terms, _Lookup(terms.offsets, agents, replicas)
        self._paths, self._looks_ahead = shape[0], bool(terms.discount.any())
        self._first = np.intp(0 if terms.bounds is None else terms.bounds[0])  # its first sample

    def prepare(self, samples: Samples) -> Iterator[Any]:
        distinct, self.counts = self._terms.length, None
        if self._carried is None and samples.shape[1] >= _WORTH_COUNTING * distinct:
            once = next(self._batches(_each_once(distinct, samples) + self._first))
            for counts in _counts(samples - self._first, distinct, self._paths):
                self.counts = counts
                yield once
        else:
            yield from self._batches(samples)

    def _batches(self, samples: Samples) -> Iterator[Any]:
        for chunk in self._looked_up(samples):
            yield from zip(*chunk, strict=False)

    def _looked_up(self, samples: Samples) -> Iterator[tuple[Any, ...]]:
        terms = self._terms
        samples = samples - self._first if self._first else samples
        samples = samples if self._carried is None else for_each(samples, self._paths)
        for x in _chunks(samples, terms.features.shape[1] + self._paths // samples.shape[2]):
            here = terms.here.take(x)
            descents = terms.features.take(here, 0)
            if self._looks_ahead:
                ahead = terms.features.take(terms.there.take(x), 0)
                ahead *= terms.discount.take(x)[..., None]
                descents -= ahead
            carries = repeat(None) if self._carried is None else terms.carry.take(x)[..., None]
            directions = terms.directions.take(here, 0)
            yield for_each(self._rewards(x), self._paths), descents, directions, carries


class _OnePathRankOne(_RankOneDrift):
    """As `_OnePathDense`, for a linear drift with no trace."""

    def __init__(self, terms: RankOneTerms, agents: range, replicas: int) -> None:
        super().__init__(terms, agents, replicas)
        self._error = np.zeros(())  # NumPy is slow to take up a scalar
        self._slot: Any = self._error.reshape(1).data

    def prepare(self, samples: Samples) -> Iterator[Any]:
        return chain.from_iterable(
            zip(rewards.ravel().tolist(), descents[:, 0, 0], directions[:, 0], strict=True)
            for rewards, descents, directions, _ in self._looked_up(samples)
        )

    def observe(self, batch: Any) -> None:
        self._reward, self._descent, self._direction = batch

    def at(self, theta: Floats) -> Floats:
        self._slot[0] = self._reward - theta.dot(self._descent).item()
        drift: Floats = self._direction * self._error
        return drift


Tables = DenseTerms | RankOneTerms
