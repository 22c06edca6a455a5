"""One agent's arithmetic: a rule, a drift, and the running sum behind the estimate."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.rules import Rule

# No real problem comes near this size, and its square still fits in a double.
CEILING = 1e50

# What the running sum adds up: nothing, θ, or θ plus the drift at θ.
Averaging = Literal["none", "plain", "corrected"]


class DivergenceError(Exception):
    """An agent's values are huge or not finite."""

    def __init__(self, round: int, agent: int, values: Floats) -> None:
        super().__init__(round, agent, values)
        self.round, self.agent = round, agent
        size = np.abs(values).max()
        self.symptom = f"grew to {size:.1e}" if np.isfinite(size) else "are not finite"

    def describe(self, who: str) -> str:
        return f"The run diverged in round {self.round:,}: the values of {who} {self.symptom}."


def is_sane(values: Floats) -> bool:
    return bool(np.vdot(values, values) < CEILING**2)  # false for NaN too


class Drift(ABC):
    """A(X_t) θ + b^i(X_t) for one agent. The first axis of every array is the replica."""

    @abstractmethod
    def observe(self, sample: Samples) -> None:
        """Take X_t, once a round."""

    @abstractmethod
    def __call__(self, theta: Floats) -> Floats: ...

    def save(self) -> State:
        return {}

    def restore(self, state: State) -> None:  # noqa: B027 (most drifts remember nothing)
        pass


class Reading(NamedTuple):
    """What the collector is told at a recorded round: by one agent, or stacked for all."""

    theta: Floats
    push_weight: Floats
    total: Floats


class Learner:
    def __init__(
        self, rule: Rule, drift: Drift, initial: Floats, scale: float, averaging: Averaging
    ) -> None:
        self.state = rule.start(initial.copy())
        self._rule = rule
        self._drift = drift
        self._scale = scale
        self._averaging = averaging
        self._total = np.zeros(initial.shape)
        self._step = 0.0

    def message(self, sample: Samples, step: float) -> Floats:
        """Open a round."""
        self._drift.observe(sample)
        self._step = step * self._scale
        return self._rule.message(self.state, self._drift_at, self._step)

    def combine(self, messages: Floats, weights: Floats) -> None:
        """Close the round."""
        self.state = self._rule.combine(self.state, messages, weights, self._drift_at, self._step)
        if self._averaging == "plain":
            self._total += self._rule.theta(self.state)

    def _drift_at(self, theta: Floats) -> Floats:
        drift = self._drift(theta)
        if self._averaging == "corrected":  # only for rules that ask once a round
            self._total += theta + drift
        return drift

    def reading(self) -> Reading:
        push_weight = np.array(self._rule.push_weight(self.state))
        return Reading(self._rule.theta(self.state).copy(), push_weight, self._total.copy())

    def save(self) -> State:
        return {"state": self.state.copy(), "total": self._total.copy(), **self._drift.save()}

    def restore(self, state: State) -> None:
        self.state, self._total = state["state"].copy(), state["total"].copy()
        self._drift.restore(state)
