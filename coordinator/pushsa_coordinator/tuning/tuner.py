"""What plans a run's stretches. It sees only sums over all agents."""

from pushsa_agent.arrays import State
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.protocol.messages import Answer


class Tuner:
    """This one serves a run with a [step], which is a single stretch and needs no sums.

    A run is over when it reaches the end of its stretch, and `add` has planned no other.
    """

    answer: Answer | None = None  # None where it is worked out from the records
    wants_record = wants_checkpoint = True  # of the round that was last added
    has_schedule = True  # the agents talk to each other
    is_idle = False  # the next stretch can wait a moment

    def __init__(self, stretch: Stretch) -> None:
        self.stretch = stretch

    def instructions(self) -> State:
        """For the agents, in this stretch."""
        return {}

    def add(self, round: int, sums: State) -> None:
        """At the end of a block. Raises InputError if the data admits no answer."""

    def save(self) -> State:
        return {}

    def restore(self, round: int, state: State, answer: Answer | None) -> None:
        """Go back to a checkpoint, or to the start if `state` is empty. This is called first."""
