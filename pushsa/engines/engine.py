"""What the simulator's loop needs of an engine."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol

from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.algorithm import Algorithm
from pushsa_agent.learning.learner import Reading
from pushsa_agent.learning.rules.consensus import Consensus
from pushsa_agent.learning.rules.kushner_yin import KushnerYin
from pushsa_agent.learning.rules.push_sa import PushSA
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.protocol.graphs import Graphs
from pushsa_coordinator.services.interfaces import Checkpoint

# The rules that the compiled engine and the exact forecast restate, for speed. No rule has to be.
CONSENSUS, KUSHNER_YIN, PUSH_SA = range(3)
KERNELS: dict[type[Algorithm], int] = {
    Consensus: CONSENSUS,
    KushnerYin: KUSHNER_YIN,
    PushSA: PUSH_SA,
}


class Rounds(NamedTuple):
    """A block of them. An engine prepares it once, however often it pauses for a record."""

    first: int
    graphs: Graphs
    samples: Samples  # (round, batch, replica, …)
    steps: Floats
    pauses: list[int]  # ascending; those that the block does not reach are ignored

    def spans(self) -> Iterator[range]:
        """From pause to pause and to the end, as places in the block."""
        count = len(self.steps)
        inside = (place for pause in self.pauses if (place := pause - self.first) < count)
        return (range(*ends) for ends in pairwise([0, *inside, count]))


class Engine(Protocol):
    @property
    def agent(self) -> int | None:
        """The one whose code is running, to be named if that raises."""

    def tune(self, stretch: Stretch, round: int, tuning: State) -> None: ...

    def sums(self) -> State:
        """With a first axis of agents."""

    def advance(self, rounds: Rounds) -> Iterator[int]:
        """Take all agents through the block, and yield the round at each pause and at the end.

        Raises DivergenceError.
        """

    def reading(self) -> Reading:
        """In arrays that later rounds leave alone."""

    def checkpoint(self, round: int, source: State) -> Checkpoint: ...
