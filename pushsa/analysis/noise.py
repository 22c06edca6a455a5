"""How a drift's sum over many rounds strays from its mean: in jumps, and by where the chain is.

By Poisson's equation, the sum is one of uncorrelated jumps plus h(first node) − h(last node), where
h is all that is still to come from a node. An interval needs many small jumps, and a small h.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pushsa.problems.chain import Chain
from pushsa.problems.models import Model
from pushsa_agent.arrays import Floats
from pushsa_agent.learning.tails import Tail, is_light

_MAX_VALUES = 50_000_000  # past this, some of the agents' own paths stand in for the rest


class _Path(NamedTuple):
    values: Floats  # by sample, less their mean
    totals: Floats  # by sample: its value and all later ones
    to_come: Floats  # h, by node


class Noise:
    """Of a sum over independent paths, each taken `copies` times. Figures are by entry."""

    def __init__(self, chain: Chain, values: list[Floats], copies: float = 1.0) -> None:
        self._chain, self._copies = chain, copies
        self._paths = []
        for each in values:
            totals = chain.future(chain.centred(each, out=each))  # in place, as they may be large
            totals += each
            self._paths.append(_Path(each, totals, chain.emission @ totals))
        self._tails: dict[int, Tail] = {}

    @classmethod
    def of_drift(cls, model: Model, influence: Floats, theta: Floats, gain: Floats) -> "Noise":
        """Of Σ influence_i G (A^i θ + b^i)."""
        chain, agents = model.chain, len(influence)
        if chain.owner is not None:
            return cls(chain, [influence[chain.owner, None] * model.drifts(influence, theta, gain)])
        if not model.own_samples:
            return cls(chain, [model.drifts(influence, theta, gain)])
        count = int(np.clip(_MAX_VALUES / (len(chain.law) * len(theta) + 10_000), 1, agents))
        chosen = np.linspace(0, agents - 1, count).round().astype(int)
        values = [influence[i] * model.drifts(np.eye(1, agents, i)[0], theta, gain) for i in chosen]
        return cls(chain, values, agents / count)

    @classmethod
    def slowest(cls, chain: Chain) -> "Noise":
        """Of about the slowest function of the chain, which stands in for a b that is private."""
        values = np.cos(np.arange(len(chain.law)) ** 2.0)[:, None]
        for _ in range(4):
            values = chain.centred(values) + chain.future(values)
            values /= abs(values).max() or 1
        return cls(chain, [values])

    def _mean_square(self, law: Floats, parts: Iterator[Floats]) -> Floats:
        total: Floats = self._copies * np.sum(
            [np.einsum("x,xk,xk->k", law, part, part) for part in parts], axis=0
        )
        return total

    @cached_property
    def sample_variance(self) -> Floats:
        return self._mean_square(self._chain.law, (path.values for path in self._paths))

    @cached_property
    def variance(self) -> Floats:
        """In the long run, for each round."""
        totals = self._mean_square(self._chain.law, (path.totals for path in self._paths))
        return np.maximum(totals - self.carry_over, 0)

    def typical(self, transform: Floats) -> Floats:
        """In other coordinates, a vector that is one deviation long on every principal axis."""
        chain, covariance = self._chain, np.zeros_like(transform)
        for path in self._paths:
            for law, part in ((chain.law, path.totals), (-chain.node_law, path.to_come)):
                moved = part @ transform.T
                moved *= np.sqrt(abs(law))[:, None]
                covariance += self._copies * np.sign(law.sum()) * (moved.T @ moved)
        variances, axes = np.linalg.eigh(covariance)
        axes *= np.copysign(1, np.cos(np.arange(len(axes))) @ axes)  # whichever sign LAPACK chose
        vector: Floats = axes @ np.sqrt(abs(variances))
        return vector

    @cached_property
    def carry_over(self) -> Floats:
        """The mean square of h."""
        return self._mean_square(self._chain.node_law, (path.to_come for path in self._paths))

    @cached_property
    def worst_carry_over(self) -> Floats:
        """From any node that the chain can reach."""
        chain = self._chain
        squares = [(path.to_come[chain.visited] ** 2).max(axis=0) for path in self._paths]
        worst: Floats = self._copies * len(chain.starts) * np.sum(squares, axis=0)
        return worst

    def within(self, first: int, count: int) -> tuple[Floats, Floats]:
        """The variance and the carry-over that `count` rounds from round `first` can feel.

        What comes later is discounted, so a small effect counts as small however long it lasts.
        """
        chain, keep = self._chain, 1 - 1 / max(count, 2)
        values = np.hstack([path.values for path in self._paths])
        totals = values + chain.discounted_future(values, np.full(len(values), keep))
        to_come = chain.emission @ totals

        def mean_square(law: Floats, parts: Floats) -> Floats:
            return self._mean_square(law, iter(np.hsplit(parts, len(self._paths))))

        carry_over = mean_square(chain.node_law, to_come)
        variance = np.maximum(mean_square(chain.law, totals) - carry_over, 0)
        if not chain.is_fixed:
            carry_over = np.maximum(carry_over, mean_square(chain.node_law_at(first), to_come))
        return variance, carry_over

    def tails(self, count: int) -> Iterator[tuple[int, Tail]]:
        """The entries that may have jumps too rare for `count` rounds, with those jumps."""
        variance = self.sample_variance if self._chain.is_fixed else self.variance
        for entry in np.flatnonzero(~is_light(self._largest_jump, variance, count)).tolist():
            if entry not in self._tails or self._tails[entry].least_rounds > count:
                sizes, rates = zip(*(self._jumps(path, entry) for path in self._paths), strict=True)
                rate = self._copies * np.concatenate(rates)
                self._tails[entry] = Tail.of(np.concatenate(sizes), rate, count)
            yield entry, self._tails[entry]

    @cached_property
    def _largest_jump(self) -> Floats:
        """An upper bound."""
        sizes = [abs(each.totals).max(0) + abs(each.to_come).max(0) for each in self._paths]
        largest: Floats = np.max(sizes, axis=0)
        return largest

    def _jumps(self, path: _Path, entry: int) -> tuple[Floats, Floats]:
        """The size of each, and how often it comes. In a fixed order, each sample is one."""
        chain = self._chain
        if chain.is_fixed:
            return path.values[:, entry], chain.law
        moves = chain.emission.tocoo()
        sizes = path.totals[moves.col, entry] - path.to_come[moves.row, entry]
        return sizes, chain.node_law[moves.row] * moves.data
