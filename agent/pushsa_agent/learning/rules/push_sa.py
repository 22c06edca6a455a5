"""Equation (9): step θ̃ along the drift at θ = θ̃ / y, and then mix both θ̃ and y."""

import numpy as np

from pushsa_agent.arrays import Floats, State
from pushsa_agent.learning.algorithm import Algorithm, Context, Inbox, Payload


class PushSA(Algorithm):
    stochastic = "column"
    conserves_weight = True
    has_linear_limit = True
    theorem = 5

    def init(self, theta: Floats) -> State:
        return {"theta_tilde": theta, "y": np.ones((len(theta), 1))}

    def restart(self, state: State, theta: Floats) -> State:
        return {"theta_tilde": state["y"] * theta, "y": state["y"]}

    def send(self, state: State, context: Context) -> tuple[State, Payload]:
        tilde, y = state["theta_tilde"], state["y"]
        moved = context.drift(tilde / (y if len(y) > 1 else y.squeeze()))  # broadcasting is slow
        moved *= context.step
        moved += tilde
        return state, {"theta_tilde": moved, "y": y}

    def receive(self, state: State, inbox: Inbox, context: Context) -> State:
        return inbox.weighted_sum()

    def theta(self, state: State) -> Floats:
        theta: Floats = state["theta_tilde"] / state["y"]
        return theta

    def push_weight(self, state: State) -> Floats:
        return state["y"][:, 0]

    def claim(self, payload: Payload) -> Floats:
        return self.theta(payload)

    def with_claim(self, payload: Payload, claim: Floats) -> Payload:
        return self.restart(payload, claim)
