"""kind = "python" and kind = "stream": problems that call the user's code."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from pushsa.inputs.code import users_code
from pushsa.inputs.schema import Stream
from pushsa.problems.models import blend
from pushsa.problems.problem import Problem, require_agents
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError
from pushsa_agent.learning.custom import CustomDrifts, CustomProblem, CustomSource
from pushsa_agent.learning.stream import MAX_INFO_VALUES, LiveDrifts, LiveSource, Reward, Transition
from pushsa_agent.learning.terms import Drifts, product
from pushsa_agent.readers.arrays import finite, require_shape
from pushsa_coordinator.services.interfaces import Source


@dataclass(frozen=True, kw_only=True)
class PythonProblem(Problem):
    custom: CustomProblem
    first_sample: Floats
    means: tuple[Floats, Floats] | None

    @property
    def sample_bytes(self) -> int:
        return self.first_sample.nbytes

    def source(self, seed: int, replicas: int) -> Source:
        shape = (replicas, self.agents) if self.own_samples else (replicas,)
        return CustomSource(self.custom, seed, shape)

    def drifts(self, gains: list[Floats]) -> Drifts:
        return CustomDrifts(self.custom, product(gains))

    def mean(self, influence: Floats) -> tuple[Floats, Floats] | None:
        return self.means and (blend(self.means[0], influence), blend(self.means[1], influence))


def python_problem(factory: Callable[[], object], agents: int | None, own: bool) -> PythonProblem:
    with users_code("`problem.factory`"):
        custom = factory()
        if not isinstance(custom, CustomProblem):
            raise InputError("`problem.factory` must return an instance of pushsa.CustomProblem.")
        custom.agents = agents = custom.agents or require_agents(agents)
        names = [str(name) for name in custom.names]
        first = finite(custom.sample(None, np.random.default_rng(0)), "sample")
        given = custom.mean()
    means = None
    if given is not None:
        size, matrix, offsets = len(names), finite(given[0], "A"), finite(given[1], "b")
        require_shape(matrix, "the mean A", K_K=(size, size), N_K_K=(agents, size, size))
        require_shape(offsets, "the mean b", N_K=(agents, size))
        means = matrix.reshape(-1, size, size), offsets
    return PythonProblem(
        names=names, agents=agents, own_samples=own, custom=custom, first_sample=first, means=means
    )


@dataclass(frozen=True, kw_only=True)
class StreamProblem(Problem):
    spec: Stream
    transitions: Callable[[], Iterable[Transition]] | None
    reward: Reward | None

    @property
    def sample_bytes(self) -> int:
        return 8 * (3 + 2 * len(self.names) + MAX_INFO_VALUES)

    @property
    def missing_part(self) -> str:
        if self.transitions and self.reward:
            return ""
        return (
            "a stream needs `problem.source` and `problem.reward`, unless it is deployed and "
            "they are given to pushsa.run_oracle and pushsa.run_agent."
        )

    def source(self, seed: int, replicas: int) -> Source:
        if self.transitions is None:
            raise InputError(self.missing_part)
        return LiveSource(self.transitions, len(self.names))

    def drifts(self, gains: list[Floats]) -> Drifts:
        if self.reward is None:
            raise InputError(self.missing_part)
        spec, gain = self.spec, product(gains)
        return LiveDrifts(spec.features, spec.discount, spec.trace_decay, self.reward, gain)
