"""The moments of the error, one mode of the network at a time.

If agents share A(X_t) and the weights are doubly stochastic, their mean follows a recursion of its
own, in K dimensions. So does each other eigenvector of a fixed, normal W. A mode u moves as

    u ← keep u + α Dᵀ s,    s = pull R u + offset,

where A(x) = Dᵀ R. That is linear in the moments, and what is not of order α is a multiple of the
chain's P. `strides` relies on that.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from pushsa.engines.engine import KUSHNER_YIN, PUSH_SA
from pushsa.prediction.forecast.dynamics import Dynamics
from pushsa_agent.arrays import Floats

Complex = Any  # an array of complex numbers


class Moments(NamedTuple):
    """Each as (mode, node, entries)."""

    law: Floats  # of the node, with one mode and one entry
    first: Complex  # E[u; node]
    second: Floats  # Re E[u uᴴ; node], flat


class Basis(NamedTuple):
    """Modes, of which the first is the agents' mean."""

    keep: Complex
    pull: Complex
    push: Complex  # the factor on the offsets
    counts: Floats  # how often each counts in the mean-square error
    shapes: Complex  # (mode, agent): a mode is this times the agents' errors

    def with_mean(self) -> "Basis":
        """From orthonormal shapes of the other modes."""
        agents = self.shapes.shape[1]
        centred = (self.shapes - self.shapes.mean(axis=1, keepdims=True)) / np.sqrt(agents)
        shapes = np.vstack([np.full(agents, 1 / agents), centred])
        return Basis._make([*(np.r_[1, each] for each in self[:-1]), shapes])


def eigenvectors(mixing: Floats, rule: int) -> Basis | None:
    """None unless they are orthogonal, and the real part of the second moments is enough."""
    triangle, vectors = linalg.schur(mixing - 1 / len(mixing), output="complex")
    is_real = abs(triangle.diagonal().imag) < 1e-9
    if abs(np.triu(triangle, 1)).max() > 1e-9 or (rule == KUSHNER_YIN and not is_real.all()):
        return None
    kept = is_real | (triangle.diagonal().imag > 0)  # a conjugate mode has the same error
    values, ones = triangle.diagonal()[kept], np.ones(kept.sum())
    pull, push = ones if rule == KUSHNER_YIN else values, values if rule == PUSH_SA else ones
    return Basis(values, pull, push, 2.0 - is_real[kept], vectors.conj().T[kept]).with_mean()


class Modes:
    def __init__(self, dynamics: Dynamics, basis: Basis) -> None:
        self.dynamics, self.basis = dynamics, basis
        self._origins, successor, (self._directions, self._slopes, offsets) = dynamics.shared_moves
        self._slopes, values = self._slopes[0], basis.keep
        self._offsets = np.einsum("mn,nxr->xrm", basis.shapes, offsets) * basis.push
        arrival = sparse.eye_array(self._origins.shape[1], format="csr")[successor]
        self._reader = _by_pulse(self._origins, self._slopes)
        self._spreader = _by_pulse(arrival, self._directions).T.tocsr()
        chain = (arrival.T @ self._origins).toarray()
        self.decay = Moments(
            chain[None], *(np.multiply.outer(v, chain) for v in (values, abs(values) ** 2))
        )

    def start(self) -> Moments:
        law, u = self.dynamics.law_at_start[:, None], self.basis.shapes @ self.dynamics.first_errors
        squares = (u[:, :, None] * u[:, None].conj()).real.reshape(len(u), 1, -1)
        return Moments(law[None], law * u[:, None], law * squares)

    def change(self, moments: Moments, step: float) -> Moments:
        """What one round adds to `decay` times the moments. The letters x and r index D's rows."""
        (modes, nodes, size), offsets = moments.first.shape, self._offsets
        keep, pull, shape = self.basis.keep.conj(), self.basis.pull, offsets.shape
        chance = (self._origins @ moments.law[0])[..., None]
        first = moments.first.transpose(1, 2, 0).reshape(nodes * size, modes)
        second = moments.second.reshape(modes, nodes * size, size).swapaxes(0, 1)
        read = (self._reader @ second.reshape(nodes * size, -1)).reshape(*shape, size)
        pulled = pull * (self._reader @ first).reshape(shape)
        pulse = pulled + offsets * chance  # E[s; x]

        given = (self._origins @ moments.first.swapaxes(0, 1).reshape(nodes, -1)).conj()
        crossed = ((keep * offsets)[..., None] * given.reshape(-1, 1, modes, size)).real
        crossed += (keep * pull).real[:, None] * read
        squares = (offsets[..., None] * (pulse + pulled).conj().mT[:, None]).real
        squares += (abs(pull) ** 2)[:, None] * (read @ self._slopes.mT[:, None])
        crossed += step / 2 * squares @ self._directions[:, None]

        half = self._spreader @ crossed.reshape(-1, modes * size)
        half = half.reshape(nodes, size, modes, size).transpose(2, 0, 1, 3)
        moved = (self._spreader @ pulse.reshape(-1, modes)).T.reshape(modes, nodes, size)
        return Moments(
            0 * moments.law, step * moved, step * (half + half.mT).reshape(modes, nodes, -1)
        )

    def errors(self, moments: Moments) -> Floats:
        """The squared bias, and then each mode's mean square, in θ's own units."""
        basis = self.dynamics.basis
        mean = basis @ moments.first[0].sum(axis=0).real
        return np.append(mean @ mean, moments.second.sum(axis=1) @ (basis.T @ basis).ravel())

    def distance(self, one: Moments, other: Moments) -> float:
        """The largest change in a moment, with each entry of θ against its own mean square."""
        size, counts = one.first.shape[2], self.basis.counts
        squares = abs(counts @ one.second[..., :: size + 1].sum(axis=1))
        units = np.sqrt(squares + 1e-9 * squares.max() + 1e-300)
        first = np.sqrt(counts @ abs(one.first - other.first).sum(axis=1) ** 2) / units
        second = (
            counts @ abs(one.second - other.second).sum(axis=1) / np.outer(units, units).ravel()
        )
        return float(max(first.max(), second.max()))


def _by_pulse(nodes: Any, vectors: Floats) -> Any:
    """Sparse rows, by sample and rank: its row of `nodes`, times its vector, as (node, entry)."""
    (samples, rank, size), pairs = vectors.shape, nodes.tocoo()
    rows = pairs.row[:, None, None] * rank + np.arange(rank)[:, None]
    columns = pairs.col[:, None, None] * size + np.arange(size)
    values = pairs.data[:, None, None] * vectors[pairs.row]
    rows, columns = np.broadcast_arrays(rows, columns)
    kept, shape = values != 0, (samples * rank, nodes.shape[1] * size)
    return sparse.csr_array((values[kept], (rows[kept], columns[kept])), shape=shape)
