"""What every kind of problem gives to a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

from pushsa.problems.models import Model
from pushsa.problems.sources import Replay
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.errors import InputError
from pushsa_agent.learning.drift import Terms
from pushsa_agent.learning.private import Private
from pushsa_coordinator.services.interfaces import Source

_MISSING_TARGETS = (
    "the problem gives no targets or rewards (`targets`, or the array `b` or `rewards`). Add them "
    "or, if they are private, use `pushsa deploy` and give each agent --data."
)


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    names: list[str]  # of θ's entries
    agents: int
    own_samples: bool
    terms: Terms  # what the agents are given
    private: Private | None = None  # how each reads its own b; that of the terms is then zero
    agent_names: list[str] | None = None
    has_numbered_data: bool = False  # its data tells the agents apart by number alone
    site_weights: Floats | None = None  # where the problem itself weights its agents
    sample_bytes: int = 4  # at most
    missing_part: str = ""  # why it cannot run from the experiment alone, if it cannot
    notes: list[str] = field(default_factory=list)

    @abstractmethod
    def source(self, seed: int, replicas: int) -> Source: ...

    def mean(self, influence: Floats) -> tuple[Floats, Floats] | None:
        """A and b, if they are known."""
        return None

    @property
    def has_private_matrix(self) -> bool:
        """Whether the agents' own A are known to differ."""
        return False


@dataclass(frozen=True, kw_only=True)
class FiniteProblem(Problem):
    """One whose whole model is known, so that pushsa can analyse it."""

    model: Model
    replay: Integers | None = None

    @classmethod
    def of(cls, model: Model, private: Private | None = None, **fields: Any) -> Self:
        fields |= {"missing_part": _MISSING_TARGETS} if private else {}
        fields.setdefault("own_samples", model.own_samples)
        return cls(model=model, terms=model.terms, private=private, **fields)

    def source(self, seed: int, replicas: int) -> Source:
        if self.replay is not None:
            return Replay(self.replay, replicas)
        return self.model.chain.walk(seed, replicas, self.agents if self.own_samples else None)

    def mean(self, influence: Floats) -> tuple[Floats, Floats]:
        return self.model.mean(influence)

    @property
    def has_private_matrix(self) -> bool:
        return self.model.has_private_matrix


def require_agents(agents: int | None) -> int:
    if agents is None:
        raise InputError("this problem does not fix the number of agents. Set `network.agents`.")
    return agents


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(count)]
