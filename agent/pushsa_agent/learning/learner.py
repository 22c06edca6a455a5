"""One agent's arithmetic: a rule, a drift, and the running sum behind the estimate."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats, Samples, State, einsum
from pushsa_agent.learning.rules import Rule

# No real problem comes near this size, and its square still fits in a double.
CEILING = 2.0**161
# The last byte of a smaller double: its sign, and the top of its exponent.
_SANE_ENDS = bytes(byte for byte in range(256) if byte & 0x7F < 0x4A)

# What the running sum adds up: nothing, θ, θ plus the drift at θ, or that with the agent's own mean
# matrix taken out, which leaves no trace of θ in its mean.
Averaging = Literal["none", "plain", "corrected", "centred"]


class DivergenceError(Exception):
    """An agent's values are huge or not finite."""

    def __init__(self, round: int, agent: int, values: Floats) -> None:
        super().__init__(round, agent, values)
        self.round, self.agent = round, agent
        size = np.abs(values).max()
        self.symptom = f"grew to {size:.1e}" if np.isfinite(size) else "are not finite"

    def describe(self, who: str) -> str:
        return f"The run diverged in round {self.round:,}: the values of {who} {self.symptom}."


def is_sane(doubles: bytes | bytearray) -> bool:
    """Whether all are finite and below CEILING. On a few, this is far quicker than NumPy."""
    return not doubles[7::8].translate(None, _SANE_ENDS)


class Drift(ABC):
    """A(X_t) θ + b^i(X_t) for one agent. The first axis of every array is the replica."""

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


class Reading(NamedTuple):
    """What the collector is told at a recorded round: by one agent, or stacked for all."""

    theta: Floats
    push_weight: Floats
    total: Floats


class Centring(NamedTuple):
    """G Ā^i, as two factors: their product would lose the digits of large features."""

    means: Floats  # (K, K), or one for each agent
    gain: Floats

    def __call__(self, theta_total: Floats) -> Floats:
        """What turns a corrected sum into a centred one."""
        pulls = einsum("...kl,...rl->...rk", self.means, theta_total)
        return -theta_total - einsum("kl,...l->...k", self.gain, pulls)


class Learner:
    def __init__(
        self,
        rule: Rule,
        drift: Drift,
        initial: Floats,
        scale: float,
        averaging: Averaging,
        centring: Centring | None = None,
    ) -> None:
        self.state = rule.start(initial.copy())
        self._rule = rule
        self._drift = drift
        self._is_corrected = averaging in ("corrected", "centred")
        self._drift_at = self._summed_drift_at if self._is_corrected else drift.at
        self._scale = scale
        self._averaging = averaging
        self._centring = centring
        self._total, self._theta_total = np.zeros((2, *initial.shape))
        self._step = 0.0

    def prepare(self, samples: Samples) -> Iterable[Any]:
        """What `message` is given in each of these rounds."""
        return self._drift.prepare(samples)

    def message(self, sample: Any, step: float) -> Floats:
        """Open a round."""
        self._drift.observe(sample)
        self._step = step * self._scale
        return self._rule.message(self.state, self._drift_at, self._step)

    def combine(self, messages: Floats, weights: Floats) -> None:
        """Close the round."""
        self.state = self._rule.combine(self.state, messages, weights, self._drift_at, self._step)
        if self._averaging == "plain":
            self._total += self._rule.theta(self.state)

    def _summed_drift_at(self, theta: Floats) -> Floats:
        """Only for rules that ask once a round."""
        drift = self._drift.at(theta)
        self._total += theta + drift
        if self._centring is not None:
            self._theta_total += theta
        return drift

    def reading(self) -> Reading:
        push_weight, total = np.array(self._rule.push_weight(self.state)), self._total.copy()
        if self._centring is not None:
            total += self._centring(self._theta_total)
        return Reading(self._rule.theta(self.state).copy(), push_weight, total)

    def save(self) -> State:
        state = {"state": self.state.copy(), "total": self._total.copy(), **self._drift.save()}
        if self._centring is not None:
            state["theta_total"] = self._theta_total.copy()
        return state

    def restore(self, state: State) -> None:
        self.state[:], self._total[:] = state["state"], state["total"]
        self._theta_total[:] = state.get("theta_total", 0)
        self._drift.restore(state)
