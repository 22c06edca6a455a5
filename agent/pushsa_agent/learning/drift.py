"""What a drift is: A(X_t) θ + b^i(X_t), for the paths of some agents, over a round's batch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Protocol, Self

from pushsa_agent.arrays import Floats, Samples, State, einsum
from pushsa_agent.learning.families import FAMILIES

_FORGOTTEN = 1e-17  # a trace that has decayed this far changes no digit


class Drift(ABC):
    agent: int | None = None  # whose code of the user's is running, to be named if it raises
    # Where a batch has far more samples than are distinct, it holds each of those once. This then
    # says how often each came, as (sample, path).
    counts: Floats | None = None

    def prepare(self, samples: Samples) -> Iterable[Any]:
        """From (round, batch, path), what `observe` is given in each round. A block is cheaper.

        Samples that the agents share may come once, as (round, batch, replica).
        """
        return samples

    @abstractmethod
    def observe(self, batch: Any) -> None:
        """Take the round's samples."""

    @abstractmethod
    def at(self, theta: Floats) -> Floats:
        """The mean over the batch."""

    @abstractmethod
    def expand(self, theta: Floats) -> tuple[Floats, Floats]:
        """Each sample's drift f, as (path, batch, K), and the sum of −∂f/∂θ, as (path, K, K)."""

    def save(self) -> State:
        return {}

    def restore(self, state: State) -> None:  # noqa: B027 (most drifts remember nothing)
        pass


class Terms(Protocol):
    """The agents' drifts, as data."""

    def drift(self, agents: range, replicas: int) -> Drift:
        """The paths are all replicas of the first agent, then those of the next, and so on."""

    def with_gain(self, gain: Floats) -> Self: ...

    def only(self, agent: int) -> Self:
        """Without what belongs to the others."""


class TDDrift(Drift):
    """z (reward − descent · θ), where descent = φ − γ φ′ and the trace is z ← carry z + φ.

    Regression is the case with no discount and no carry. A gain multiplies the φ in z.
    """

    def __init__(self, carried: Floats | None, family: str = "gaussian") -> None:
        self._carried = carried  # None where there is no trace
        self.family = FAMILIES[family]
        self._mean = None if family == "gaussian" else self.family.mean

    def observe(self, batch: Any) -> None:
        self.rewards, self.descents, self.traces, carries = batch
        if self._carried is not None:
            self.traces = _traces(self._carried, self.traces, carries)
            self._carried = carries[-1] * self.traces[-1]

    def scores(self, theta: Floats) -> Floats:
        batch, replicas, size = self.descents.shape
        if replicas == len(theta):
            return einsum("bpk,pk->bp", self.descents, theta)
        return einsum("brk,nrk->bnr", self.descents, theta.reshape(-1, replicas, size)).reshape(
            batch, -1
        )

    def errors(self, scores: Floats) -> Floats:
        errors: Floats = self.rewards - (scores if self._mean is None else self._mean(scores))
        return errors

    def at(self, theta: Floats) -> Floats:
        errors = self.errors(self.scores(theta))
        if self.counts is not None:
            errors *= self.counts * (len(errors) / self.counts[:, 0].sum())
        if (replicas := self.traces.shape[1]) == len(theta):
            drift = einsum("bpk,bp->pk", self.traces, errors)
        else:
            drift = einsum("brk,bnr->nrk", self.traces, errors.reshape(len(errors), -1, replicas))
            drift = drift.reshape(theta.shape)
        return drift if len(errors) == 1 else drift / len(errors)

    def expand(self, theta: Floats) -> tuple[Floats, Floats]:
        scores, traces = self.scores(theta), for_each(self.traces, len(theta), 1).swapaxes(0, 1)
        slopes = for_each(self.descents, len(theta), 1)
        if self._mean is not None:
            slopes = slopes * self.family.slope(scores)[..., None]
        if self.counts is not None:
            slopes = slopes * self.counts[..., None]
        return traces * self.errors(scores).T[..., None], traces.mT @ slopes.swapaxes(0, 1)

    def save(self) -> State:
        return {} if self._carried is None else {"trace": self._carried.copy()}

    def restore(self, state: State) -> None:
        if self._carried is not None:
            self._carried = state.get("trace", self._carried)


def _traces(carried: Floats, directions: Floats, carries: Floats) -> Floats:
    """z_t = carry_{t−1} z_{t−1} + direction_t. Each pass doubles how far back the sums reach."""
    traces, reach, factors = directions.copy(), 1, carries[:-1]
    traces[0] += carried
    while len(factors) and factors.max() > _FORGOTTEN:
        traces[reach:] += factors * traces[:-reach]
        reach, factors = 2 * reach, factors[reach:] * factors[:-reach]
    return traces


def for_each(shared: Samples, paths: int, axis: int = 2) -> Samples:
    """From an axis of replicas to one of paths, unless it is that already."""
    if (agents := paths // shared.shape[axis]) == 1:
        return shared
    before, after = shared.shape[:axis], shared.shape[axis + 1 :]
    return shared.reshape(*before, 1, -1).repeat(agents, axis).reshape(*before, paths, *after)


def own(table: Floats, agents: range) -> Floats:
    """These agents' part of a table by agent. If its length is 1, all agents share it."""
    return table[agents.start : agents.stop] if len(table) > 1 else table
