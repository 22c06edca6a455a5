"""What the simulator's loop needs of an engine."""

from typing import Protocol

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


class Engine(Protocol):
    @property
    def agent(self) -> int | None:
        """The one whose code is running, to be named if that raises."""

    def tune(self, stretch: Stretch, round: int, tuning: State) -> None: ...

    def sums(self) -> State:
        """With a first axis of agents."""

    def advance(self, first: int, graphs: Graphs, samples: Samples, steps: Floats) -> None:
        """Take all agents through a block of rounds, whose samples are (round, batch, replica, …).

        Raises DivergenceError.
        """

    def reading(self) -> Reading:
        """In arrays that later rounds leave alone."""

    def checkpoint(self, round: int, source: State) -> Checkpoint: ...
