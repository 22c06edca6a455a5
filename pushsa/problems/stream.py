"""kind = "stream": TD(λ) on transitions that come live from the user's own iterator."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from pushsa.inputs.code import load_code
from pushsa.inputs.schema import CodeName, Experiment, Probability, ProblemKeys
from pushsa.problems.problem import Problem, numbered, require_agents
from pushsa_agent import limits
from pushsa_agent.errors import InputError
from pushsa_agent.learning.stream import (
    MAX_INFO_VALUES,
    MISSING_CODE,
    LiveSource,
    StreamTerms,
    Transition,
)
from pushsa_coordinator.services.interfaces import Source


class StreamKeys(ProblemKeys):
    code_keys = ("source", "reward")

    kind: Literal["stream"]
    features: Annotated[int, Field(ge=1, le=limits.DIMENSION)]
    discount: Probability
    trace_decay: Probability = 0.0
    source: CodeName | None = None
    reward: CodeName | None = None

    def build(self, experiment: Experiment, agents: int | None) -> Problem:
        if self.own_samples or experiment.replicas > 1:
            raise InputError("a stream is one path: it has one replica, and shared `samples`.")
        source, reward = (
            load_code(given, experiment.code, f"problem.{key}") if given else None
            for key, given in (("source", self.source), ("reward", self.reward))
        )
        return StreamProblem(
            names=numbered(self.features),
            agents=require_agents(agents),
            own_samples=False,
            terms=StreamTerms(self.features, self.discount, self.trace_decay, reward),
            sample_bytes=8 * (3 + 2 * self.features + MAX_INFO_VALUES),
            missing_part="" if source and reward else MISSING_CODE,
            transitions=source.function if source else None,
        )


@dataclass(frozen=True, kw_only=True)
class StreamProblem(Problem):
    transitions: Callable[[], Iterable[Transition]] | None

    def source(self, seed: int, replicas: int) -> Source:
        if self.transitions is None:
            raise InputError(MISSING_CODE)
        return LiveSource(self.transitions, len(self.names))
