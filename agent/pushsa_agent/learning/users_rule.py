"""The public face of an update rule, for one agent and one array of state."""

from abc import ABC, abstractmethod

import numpy as np

from pushsa_agent.arrays import Floats, State
from pushsa_agent.learning.algorithm import Algorithm, Context, DriftAt, Inbox, Payload, Side
from pushsa_agent.users_code import shaped


class Rule(ABC):
    """Subclass this for a rule of your own.

    Everything that the rule remembers is in `state`, one array whose first axis is the replica.
    """

    #: "row": an agent's incoming weights sum to 1. "column": its outgoing weights do.
    stochastic: Side = "row"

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


class UsersRule(Algorithm):
    """Hands a user's rule copies, which it may change, and checks what it hands back."""

    vectorised = False

    def __init__(self, rule: Rule) -> None:
        self.stochastic = rule.stochastic
        self._rule = rule

    def init(self, theta: Floats) -> State:
        self._shape = theta.shape
        return {"state": np.array(self._rule.start(theta), float)}

    def send(self, state: State, context: Context) -> tuple[State, Payload]:
        own = state["state"]
        message = self._rule.message(own.copy(), context.drift, float(context.step))
        return state, {"state": shaped(message, own.shape, "message")}

    def receive(self, state: State, inbox: Inbox, context: Context) -> State:
        own, came = state["state"], (inbox.payloads()["state"], inbox.weights()[:, 0].copy())
        combined = self._rule.combine(own, *came, context.drift, float(context.step))
        return {"state": shaped(combined, own.shape, "combine")}

    def theta(self, state: State) -> Floats:
        return shaped(self._rule.theta(state["state"].copy()), self._shape, "theta")

    def push_weight(self, state: State) -> Floats:
        return np.full(self._shape[0], float(self._rule.push_weight(state["state"].copy())))
