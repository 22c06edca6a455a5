"""Equation (2): mix, and add a step taken from the agent's own θ."""

from pushsa_agent.arrays import State
from pushsa_agent.learning.algorithm import Algorithm, Context, Inbox


class KushnerYin(Algorithm):
    has_linear_limit = True

    def receive(self, state: State, inbox: Inbox, context: Context) -> State:
        mixed = inbox.weighted_sum()["theta"]
        return {"theta": mixed + context.step * context.drift(state["theta"])}
