"""What every kind of problem gives to a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pushsa.problems.chain import Chain
from pushsa.problems.models import Model
from pushsa.problems.values import Values
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.errors import InputError
from pushsa_agent.learning.drift import Terms
from pushsa_agent.learning.private import Private
from pushsa_agent.learning.sources import Replay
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
    why_untunable: str = ""  # why it needs a [step], if it does
    has_private_matrix: bool = False  # the agents' own A are known to differ
    has_jacobian: bool = False  # of K² numbers for each sample
    is_linear: bool = True
    redundant: Floats | None = None  # columns: the directions of θ in which no drift acts or moves
    helper_entries: int = 0  # the last of θ, as TDC's w. `problem.initial` may leave them at 0
    # The rest is for finite data, which can be fitted exactly.
    data: Literal["rows", "log"] | None = None
    at_sites: bool = False  # no one else has seen it, and each site draws its own samples
    is_in_order: bool = False  # its samples are not drawn at random
    log_length: int | None = None
    site_rows: list[bytes] = field(default_factory=list)  # of each of `files`, as doubles
    notes: list[str] = field(default_factory=list)

    @abstractmethod
    def source(self, seed: int, replicas: int) -> Source: ...

    def mean(self, influence: Floats) -> tuple[Floats, Floats] | None:
        """A and b, if they are known."""
        return None

    def own_means(self) -> tuple[Floats, Floats] | None:
        """Each agent's, for a problem that knows them and has no model."""
        return None


@dataclass(frozen=True, kw_only=True)
class ChainProblem(Problem):
    """One whose samples come from a finite chain, but which has no table of A(x)."""

    chain: Chain

    @classmethod
    def of_terms(
        cls,
        terms: Terms,
        chain: Chain,
        own_samples: bool,
        private: Private | None = None,
        **fields: Any,
    ) -> Self:
        fields |= {"missing_part": _MISSING_TARGETS} if private else {}
        fields |= {"own_samples": own_samples, "has_private_matrix": chain.owner is not None}
        return cls(terms=terms, chain=chain, private=private, **fields)

    def source(self, seed: int, replicas: int) -> Source:
        return self.chain.walk(seed, replicas, self.agents if self.own_samples else None)


@dataclass(frozen=True, kw_only=True)
class FiniteProblem(Problem):
    """One whose whole model is known, so that pushsa can analyse it."""

    model: Model
    replay: Integers | None = None
    values: Values | None = None  # of a policy, where the rewards are public

    @classmethod
    def of(cls, model: Model, private: Private | None = None, **fields: Any) -> Self:
        fields |= {"missing_part": _MISSING_TARGETS} if private else {}
        fields |= {"own_samples": model.own_samples, "has_private_matrix": model.has_private_matrix}
        return cls(model=model, terms=model.terms, private=private, **fields)

    def source(self, seed: int, replicas: int) -> Source:
        if self.replay is not None:
            return Replay(self.replay, replicas)
        return self.model.chain.walk(seed, replicas, self.agents if self.own_samples else None)

    def mean(self, influence: Floats) -> tuple[Floats, Floats]:
        return self.model.mean(influence)


def require_agents(agents: int | None) -> int:
    if agents is None:
        raise InputError("this problem does not fix the number of agents. Set `network.agents`.")
    return agents


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(count)]
