"""The moments of a finite problem: its mean, its noise, and the size of one sample's drift.

`influence` is each agent's weight in the equation that is solved, and sums to 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from pushsa.problems.chain import Chain
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.learning.tables import DenseTerms, RankOneTerms, Tables

_CHUNK_VALUES = 2**17
_MUCH_WORK = 10**8


def blend(table: Floats, influence: Floats) -> Floats:
    """The agents' tables as one."""
    return table[0] if len(table) == 1 else np.tensordot(influence, table, 1)


def _norms(vectors: Floats) -> Floats:
    norms: Floats = np.linalg.norm(vectors, axis=-1)
    return norms


def _one_a_row(values: Floats, columns: Integers, width: int) -> Any:
    return scipy.sparse.csr_array(
        (values, columns, np.arange(len(values) + 1)), (len(values), width)
    )


def _dots(one: Floats, rows: Integers, other: Floats, other_rows: Integers) -> Floats:
    """Of each pair of rows."""
    if len(one) * len(other) <= 8 * len(rows):
        return (one @ other.T)[rows, other_rows]
    return np.einsum("xk,xk->x", one[rows], other[other_rows])  # type: ignore[no-any-return]


class Factors(NamedTuple):
    """The drift as a sum of rank-one pulses: Σ_r direction_r (slope_r · θ + offset_r)."""

    directions: Floats  # (samples, rank, K)
    slopes: Floats  # (1 or agents, samples, rank, K)
    offsets: Floats  # (1 or agents, samples, rank)

    def around(self, theta: Floats) -> "Factors":
        """The same drift, as a function of the distance from θ."""
        return self._replace(offsets=self.offsets + self.slopes @ theta)


@dataclass(frozen=True)
class Model(ABC):
    chain: Chain
    terms: Tables
    own_samples: bool

    @property
    @abstractmethod
    def dimension(self) -> int: ...

    @property
    @abstractmethod
    def has_private_matrix(self) -> bool: ...

    @property
    def has_trace(self) -> bool:
        return False

    @property
    def rank(self) -> int:
        """Of A(x), at most."""
        return self.dimension

    @abstractmethod
    def mean(self, influence: Floats) -> tuple[Floats, Floats]:
        """A and b."""

    @abstractmethod
    def path_noise(self, influence: Floats, theta: Floats) -> Floats:
        """The long-run covariance of Σ influence_i (A^i θ + b^i), on one path of each chain."""

    @abstractmethod
    def matrix_norms(self, gain: Floats) -> Floats:
        """‖G A(x)‖ by sample, at the agent where it is largest."""

    @abstractmethod
    def max_offset_norm(self, gain: Floats) -> float: ...

    @abstractmethod
    def times(self, influence: Floats, vector: Floats) -> Floats:
        """A(x) v, by sample."""

    @abstractmethod
    def drifts(self, influence: Floats, theta: Floats, gain: Floats | None = None) -> Floats:
        """Σ influence_i G (A^i(x) θ + b^i(x)), by sample. A trace is replaced by its mean."""

    @abstractmethod
    def balanced(self, influence: Floats) -> "Model":
        """The same A(x), in coordinates that keep the norm of A⁻¹ A(x) small."""

    @abstractmethod
    def lagged(self, influence: Floats, gain: Floats) -> Callable[[Floats], Floats]:
        """From v to Σ_k E[B₀ᵀ B_k] v over all lags k, with B = I + G A(x) and G = −A⁻¹."""

    @abstractmethod
    def own_means(self, agents: int) -> tuple[Floats, Floats]:
        """Each agent's mean A and b. One that all share has a first axis of length 1."""

    @abstractmethod
    def factors(self, gain: Floats) -> Factors:
        """G A(x) and G b^i(x). A trace is replaced by its mean."""

    def max_matrix_norm(self, gain: Floats) -> float:
        """Over the samples that recur."""
        return float(self.matrix_norms(gain)[self.chain.law > 0].max())

    def whitened(self, influence: Floats) -> tuple["Model", Floats]:
        """The same problem in well-scaled coordinates u, and the matrix T of θ = T u."""
        return self, np.eye(self.dimension)

    def noise(self, influence: Floats, theta: Floats) -> Floats:
        """Γ, the long-run covariance of the weighted drift at θ."""
        if not self.own_samples or self.chain.owner is not None:
            return self.path_noise(influence, theta)
        total = np.zeros((self.dimension, self.dimension))
        for agent, weight in enumerate(influence):
            total += weight**2 * self.path_noise(np.eye(1, len(influence), agent)[0], theta)
        return total


@dataclass(frozen=True)
class DenseModel(Model):
    terms: DenseTerms

    @property
    def dimension(self) -> int:
        return int(self.terms.matrices.shape[-1])

    @property
    def has_private_matrix(self) -> bool:
        return len(self.terms.matrices) > 1

    def mean(self, influence: Floats) -> tuple[Floats, Floats]:
        matrix, offset = (
            np.tensordot(self.chain.law, blend(each, influence), 1) for each in self.terms
        )
        return matrix, offset

    def path_noise(self, influence: Floats, theta: Floats) -> Floats:
        errors = self.chain.centred(self.drifts(influence, theta))
        weighted = errors.T * self.chain.law
        lagged = weighted @ self.chain.future(errors)
        noise: Floats = weighted @ errors + lagged + lagged.T
        return noise

    def matrix_norms(self, gain: Floats) -> Floats:
        norms: Floats = np.linalg.matrix_norm(gain @ self.terms.matrices, ord=2).max(axis=0)
        return norms

    def max_offset_norm(self, gain: Floats) -> float:
        return float(_norms(self.terms.offsets @ gain.T).max())

    def times(self, influence: Floats, vector: Floats) -> Floats:
        return blend(self.terms.matrices @ vector, influence)

    def drifts(self, influence: Floats, theta: Floats, gain: Floats | None = None) -> Floats:
        drifts = blend(self.terms.matrices, influence) @ theta + blend(
            self.terms.offsets, influence
        )
        return drifts if gain is None else drifts @ gain.T

    def balanced(self, influence: Floats) -> Model:
        """Entries of θ in different units would make that norm as large as their ratio."""
        scaled = np.linalg.inv(self.mean(influence)[0]) @ self.terms.matrices
        sizes = abs(scaled).max(axis=(0, 1))
        units = scipy.linalg.matrix_balance(sizes, permute=False, separate=True)[1][0]
        terms = self.terms._replace(matrices=scaled * units / units[:, None])
        return replace(self, terms=terms)

    def lagged(self, influence: Floats, gain: Floats) -> Callable[[Floats], Floats]:
        chain, scaled = self.chain, gain @ blend(self.terms.matrices, influence)

        def times(vector: Floats) -> Floats:
            now = scaled @ vector
            all_lags = now + chain.future(now) + chain.origins @ chain.behind(now)
            total: Floats = np.einsum("x,xkl,xk->l", chain.mass(influence), scaled, all_lags)
            return total - vector

        return times

    def own_means(self, agents: int) -> tuple[Floats, Floats]:
        matrices, offsets = (np.tensordot(self.chain.law, each, (0, 1)) for each in self.terms)
        return matrices, offsets

    def factors(self, gain: Floats) -> Factors:
        matrices, offsets = self.terms
        axes = np.broadcast_to(np.eye(self.dimension), matrices.shape[1:])
        return Factors(axes, gain @ matrices, offsets @ gain.T)


@dataclass(frozen=True)
class RankOneModel(Model):
    terms: RankOneTerms

    @property
    def dimension(self) -> int:
        return int(self.terms.features.shape[1])

    @property
    def has_private_matrix(self) -> bool:
        return self.chain.owner is not None

    @property
    def has_trace(self) -> bool:
        return bool(self.terms.carry.any())

    @property
    def rank(self) -> int:
        return 1

    @cached_property
    def features(self) -> Floats:
        """φ(here), by sample."""
        return self.terms.features[self.terms.here]

    @cached_property
    def traces(self) -> Floats:
        """E[z | x]. The rest of the drift depends on x alone, so means need no more."""
        if not self.has_trace:
            return self.features
        return self.features + self.chain.discounted_past(self.features, self.terms.carry)

    @cached_property
    def slopes(self) -> Floats:
        return self.terms.slopes()

    # A table by sample can be hundreds of times larger than one by state. These two avoid it.

    @cached_property
    def _trace_rows(self) -> tuple[Floats, Integers]:
        """The distinct `traces`, and which of them each sample has."""
        if self.has_trace:
            return self.traces, np.arange(len(self.traces))
        return self.terms.features, self.terms.here

    @cached_property
    def _differences(self) -> Any:
        """Sparse (samples, states). Times the features, it is `slopes`."""
        terms, states = self.terms, len(self.terms.features)
        here = _one_a_row(np.ones(terms.length), terms.here, states)
        return _one_a_row(terms.discount, terms.there, states) - here

    def mean(self, influence: Floats) -> tuple[Floats, Floats]:
        rows, of_sample = self._trace_rows
        weights = _one_a_row(self.chain.mass(influence), of_sample, len(rows)).T
        slopes = weights @ self._differences @ self.terms.features
        return rows.T @ slopes, rows.T @ (weights @ blend(self.terms.offsets, influence))

    def path_noise(self, influence: Floats, theta: Floats) -> Floats:
        chain, carry, phi, z = self.chain, self.terms.carry, self.features, self.traces
        mass = chain.mass(influence**2)
        delta = blend(self.terms.offsets, influence) + self.slopes @ theta
        # The future of the drift z δ is (this trace) × later + (what later features bring).
        later = chain.discounted_future(delta, carry)
        lagged = (z.T * (mass * delta)) @ chain.future(phi * (delta + later)[:, None])
        # E[z zᵀ f] unrolls along z = φ + carry z', which discounts f by carry².
        f = delta * (delta + 2 * later)
        f += chain.discounted_future(f, carry**2)
        cross = (phi.T * (mass * f)) @ (z - phi / 2)
        # One agent's drift has a mean, even at θ*; take that out of each product above.
        drifts = z * delta[:, None]
        means = drifts - chain.centred(drifts)
        half: Floats = cross + lagged - (z.T * (mass * (delta / 2 + later))) @ means
        return half + half.T

    def matrix_norms(self, gain: Floats) -> Floats:
        """A trace has no useful maximum, so its root mean square given x stands in."""
        scaled = self.terms.features @ gain.T
        squares = (_norms(scaled) ** 2)[self.terms.here]
        if self.has_trace:
            phi = scaled[self.terms.here]
            squares += 2 * np.einsum("xk,xk->x", phi, self.traces @ gain.T - phi)
            squares += self.chain.discounted_past(squares, self.terms.carry**2)
        parts = range(0, len(squares), count := 1 + _CHUNK_VALUES // self.dimension)
        slopes = (self._differences[first : first + count] @ self.terms.features for first in parts)
        norms: Floats = np.sqrt(abs(squares)) * np.concatenate([*map(_norms, slopes)])
        return norms

    def max_offset_norm(self, gain: Floats) -> float:
        rows, of_sample = self._trace_rows
        return float((_norms(rows @ gain.T)[of_sample] * abs(self.terms.offsets).max(axis=0)).max())

    def times(self, influence: Floats, vector: Floats) -> Floats:
        products: Floats = self.traces * (self.slopes @ vector)[:, None]
        return products

    def drifts(self, influence: Floats, theta: Floats, gain: Floats | None = None) -> Floats:
        errors = self._differences @ (self.terms.features @ theta) + blend(
            self.terms.offsets, influence
        )
        rows, of_sample = self._trace_rows
        drifts: Floats = (rows if gain is None else rows @ gain.T)[of_sample]
        drifts *= errors[:, None]
        return drifts

    def balanced(self, influence: Floats) -> Model:
        """θ is measured by the TD errors it causes: few, for a shift of all values if γ ≈ 1."""
        if not self.terms.discount.any():
            return self  # the slopes are the features, which are white already
        root, features = np.sqrt(self.chain.mass(influence)), self.terms.features
        differences = scipy.sparse.diags_array(root) @ self._differences
        if len(features) ** 3 < self.terms.length * self.dimension**2 > _MUCH_WORK:
            variances, axes = np.linalg.eigh((differences.T @ differences).toarray())
            differences = np.sqrt(abs(variances))[:, None] * axes.T  # as good, in fewer rows
        weighted = differences @ features
        return self._in_basis(np.linalg.inv(np.linalg.qr(weighted, mode="r")))

    def lagged(self, influence: Floats, gain: Floats) -> Callable[[Floats], Floats]:
        chain, (rows, of_sample) = self.chain, self._trace_rows
        origins, features, mass = chain.origins.tocoo(), self.terms.features, chain.mass(influence)
        squares = _norms(scaled := rows @ gain.T) ** 2

        def times(vector: Floats) -> Floats:
            sizes = self._differences @ (features @ vector)
            now = _one_a_row(sizes, of_sample, len(rows))  # times `scaled`, it is G A(x) v
            later = _dots(scaled, of_sample, chain.ahead(now, scaled), chain.successor)
            earlier = _dots(scaled, of_sample[origins.row], chain.behind(now, scaled), origins.col)
            all_lags = squares[of_sample] * sizes + later
            all_lags += np.bincount(origins.row, origins.data * earlier, len(sizes))
            total: Floats = (mass * all_lags) @ self._differences @ features
            return total - vector

        return times

    def own_means(self, agents: int) -> tuple[Floats, Floats]:
        weighted = self.traces * self.chain.law[:, None]
        if self.chain.owner is None:
            return (weighted.T @ self.slopes)[None], self.terms.offsets @ weighted
        cuts = np.searchsorted(self.chain.owner, np.arange(1, agents))
        rests = np.split(np.c_[self.slopes, self.terms.offsets[0]], cuts)
        parts = zip(np.split(weighted, cuts), rests, strict=True)
        means = np.array([traces.T @ rest for traces, rest in parts])
        return means[..., :-1], means[..., -1]

    def factors(self, gain: Floats) -> Factors:
        directions = self.traces @ gain.T
        return Factors(
            directions[:, None], self.slopes[None, :, None], self.terms.offsets[..., None]
        )

    def whitened(self, influence: Floats) -> tuple[Model, Floats]:
        terms = self.terms
        visits = np.bincount(terms.here, self.chain.mass(influence), len(terms.features))
        triangle = np.asarray(np.linalg.qr(np.sqrt(visits)[:, None] * terms.features, mode="r"))
        lengths = _norms(triangle.T)
        if len(triangle) < len(lengths) or (abs(triangle.diagonal()) <= 1e-11 * lengths).any():
            return super().whitened(
                influence
            )  # dependent features: A is singular in any coordinates
        basis = np.linalg.inv(triangle)
        return self._in_basis(basis), basis

    def _in_basis(self, basis: Floats) -> Model:
        features = self.terms.features @ basis
        return replace(self, terms=self.terms._replace(features=features, directions=features))
