"""Update rules: what an agent sends, and how it combines what came.

Equation numbers are those of Lin, Gupta and Liu, arXiv 2111.12665.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

import numpy as np

from pushsa_agent.arrays import Floats, einsum

# θ, shaped (replicas, K), to A(X_t) θ + b^i(X_t) for this agent and round.
DriftAt = Callable[[Floats], Floats]


_WEIGHTED_SUM = "j,jrk->rk"  # over the senders j


class Rule(ABC):
    """Subclass this for a rule of your own.

    Everything that the rule remembers is in `state`, one array whose first axis is the replica.
    """

    #: "row": an agent's incoming weights sum to 1. "column": its outgoing weights do.
    stochastic: Literal["row", "column"] = "row"

    def start(self, theta: Floats) -> Floats:
        """The state before the first round."""
        return theta

    def message(self, state: Floats, drift: DriftAt, step: float) -> Floats:
        """What to send to every out-neighbour. It has the shape of the state."""
        return state

    @abstractmethod
    def combine(
        self, state: Floats, messages: Floats, weights: Floats, drift: DriftAt, step: float
    ) -> Floats:
        """The next state. `messages` stacks what came, the agent's own too, in sender order."""

    def theta(self, state: Floats) -> Floats:
        """The agent's current answer, shaped (replicas, K)."""
        return state

    def push_weight(self, state: Floats) -> float:
        return 1.0


class Consensus(Rule):
    """Equation (1): mix, then step from the mixture."""

    def combine(
        self, state: Floats, messages: Floats, weights: Floats, drift: DriftAt, step: float
    ) -> Floats:
        mixed = einsum(_WEIGHTED_SUM, weights, messages)
        return mixed + step * drift(mixed)


class KushnerYin(Rule):
    """Equation (2): mix, and add a step taken from the agent's own θ."""

    def combine(
        self, state: Floats, messages: Floats, weights: Floats, drift: DriftAt, step: float
    ) -> Floats:
        return einsum(_WEIGHTED_SUM, weights, messages) + step * drift(state)


class PushSA(Rule):
    """Equation (9). The state is θ̃, with the push weight y as one more column."""

    stochastic = "column"

    def start(self, theta: Floats) -> Floats:
        return np.column_stack([theta, np.ones(len(theta))])

    def message(self, state: Floats, drift: DriftAt, step: float) -> Floats:
        stepped = state.copy()
        tilde = stepped[:, :-1]
        tilde += step * drift(tilde / state.item(-1))
        return stepped

    def combine(
        self, state: Floats, messages: Floats, weights: Floats, drift: DriftAt, step: float
    ) -> Floats:
        return einsum(_WEIGHTED_SUM, weights, messages)

    def theta(self, state: Floats) -> Floats:
        theta: Floats = state[:, :-1] / state.item(-1)  # replicas share the schedule, and so y
        return theta

    def push_weight(self, state: Floats) -> float:
        return state.item(-1)
