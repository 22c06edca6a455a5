"""What every kind of problem gives to a run."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path

from pushsa.problems.models import Model
from pushsa.problems.sources import Replay, Walk
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.errors import InputError
from pushsa_agent.learning.terms import Drifts, Terms
from pushsa_coordinator.services.interfaces import Source


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    names: list[str]  # of θ's entries
    agents: int
    own_samples: bool
    agent_names: list[str] | None = None
    has_numbered_data: bool = False  # its data tells the agents apart by number alone
    site_weights: Floats | None = None  # where the problem itself weights its agents
    notes: list[str] = field(default_factory=list)

    @property
    def sample_bytes(self) -> int:
        """An upper bound on one sample."""
        return 4

    @property
    def missing_part(self) -> str:
        """Why the problem cannot run from the experiment alone, if it cannot."""
        return ""

    @abstractmethod
    def source(self, seed: int, replicas: int) -> Source: ...

    @abstractmethod
    def drifts(self, gains: list[Floats]) -> Drifts:
        """Multiplied by each of these in turn."""

    def mean(self, influence: Floats) -> tuple[Floats, Floats] | None:
        """A and b, if they are known."""
        return None


@dataclass(frozen=True, kw_only=True)
class FiniteProblem(Problem):
    model: Model
    replay: Integers | None = None
    # Set where b is private: reads one agent's b from its file. The model's own b is then zero.
    read_private: Callable[[Path, str], Floats] | None = None

    @property
    def missing_part(self) -> str:
        if self.read_private is None:
            return ""
        return (
            "the problem gives no targets or rewards (`targets`, or the array `b` or `rewards`). "
            "Add them or, if they are private, use `pushsa deploy` and give each agent --data."
        )

    def source(self, seed: int, replicas: int) -> Source:
        if self.replay is not None:
            return Replay(self.replay, replicas)
        chain = self.model.chain
        agents = self.agents if self.own_samples else None
        return Walk(chain.moves(), chain.starts, seed, replicas, agents)

    def drifts(self, gains: list[Floats]) -> Terms:
        return reduce(lambda terms, gain: terms.with_gain(gain), gains, self.model.terms)

    def mean(self, influence: Floats) -> tuple[Floats, Floats]:
        return self.model.mean(influence)

    def with_private(self, file: Path, agent_name: str) -> "FiniteProblem":
        """The problem as one agent sees it."""
        assert self.read_private
        terms = self.model.terms._replace(offsets=self.read_private(file, agent_name)[None])
        return replace(self, model=replace(self.model, terms=terms), read_private=None)


def require_agents(agents: int | None) -> int:
    if agents is None:
        raise InputError("this problem does not fix the number of agents. Set `network.agents`.")
    return agents


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(count)]
