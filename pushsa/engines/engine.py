"""What the simulator's loop needs of an engine."""

from typing import Protocol

from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.learner import Reading
from pushsa_agent.protocol.graphs import Graphs
from pushsa_coordinator.services.interfaces import Checkpoint


class Engine(Protocol):
    def advance(self, first: int, graphs: Graphs, samples: Samples, steps: Floats) -> None:
        """Take all agents through a block of rounds. Raises DivergenceError."""

    def reading(self) -> Reading: ...

    def checkpoint(self, round: int, source: State) -> Checkpoint: ...
