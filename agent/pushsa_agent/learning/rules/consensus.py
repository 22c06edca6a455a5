"""Equation (1): mix, and then step from the mixture."""

from pushsa_agent.arrays import State
from pushsa_agent.learning.algorithm import Algorithm, Context, Inbox


class Consensus(Algorithm):
    has_linear_limit = True
    theorem = 3

    def receive(self, state: State, inbox: Inbox, context: Context) -> State:
        mixed = inbox.weighted_sum()["theta"]
        moved = context.drift(mixed)
        moved *= context.step
        moved += mixed
        return {"theta": moved}
