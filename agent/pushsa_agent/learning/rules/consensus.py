"""Equation (1): mix, and then step from the mixture."""

from pushsa_agent.arrays import State
from pushsa_agent.learning.algorithm import Algorithm, Context, Inbox


class Consensus(Algorithm):
    has_linear_limit = True
    theorem = 3

    def receive(self, state: State, inbox: Inbox, context: Context) -> State:
        mixed = inbox.weighted_sum()["theta"]
        return {"theta": mixed + context.step * context.drift(mixed)}
