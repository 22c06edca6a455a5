"""What a drift is: A(X_t) θ + b^i(X_t), for the paths of some agents."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Protocol, Self

from pushsa_agent.arrays import Floats, Samples, State, einsum


class Drift(ABC):
    agent: int | None = None  # whose code of the user's is running, to be named if it raises

    def prepare(self, samples: Samples) -> Iterable[Any]:
        """What `observe` is given in each of these rounds. Work on a block is cheaper here."""
        return samples

    @abstractmethod
    def observe(self, sample: Any) -> None:
        """Take X_t, once a round."""

    @abstractmethod
    def at(self, theta: Floats) -> Floats: ...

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

    def __init__(self, carried: Floats | None) -> None:
        self._carried = carried  # None where there is no trace

    def observe(self, sample: Any) -> None:
        self._reward, self._descent, self._trace, carry = sample
        if self._carried is not None:
            self._trace = self._trace + self._carried
            self._carried = carry * self._trace

    def at(self, theta: Floats) -> Floats:
        error = self._reward - einsum("pk,pk->p", self._descent, theta)
        drift: Floats = self._trace * error[:, None]
        return drift

    def save(self) -> State:
        return {} if self._carried is None else {"trace": self._carried.copy()}

    def restore(self, state: State) -> None:
        self._carried = state.get("trace", self._carried)


def own(table: Floats, agents: range) -> Floats:
    """These agents' part of a table by agent. If its length is 1, all agents share it."""
    return table[agents.start : agents.stop] if len(table) > 1 else table
