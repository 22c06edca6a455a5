"""kind = "python": a problem that the user wrote as a CustomProblem."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pushsa.inputs.code import load_code
from pushsa.inputs.schema import CodeName, Experiment, ProblemKeys
from pushsa.problems.custom_source import CustomSource
from pushsa.problems.models import blend
from pushsa.problems.problem import Problem, require_agents
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError
from pushsa_agent.learning.custom import CustomProblem, CustomTerms
from pushsa_agent.readers.arrays import finite, require_shape
from pushsa_agent.users_code import users_code
from pushsa_coordinator.services.interfaces import Source


class PythonKeys(ProblemKeys):
    code_keys = ("factory",)

    kind: Literal["python"]
    factory: CodeName

    def build(self, experiment: Experiment, agents: int | None) -> Problem:
        factory = load_code(self.factory, experiment.code, "problem.factory")
        with users_code("`problem.factory`"):
            custom = factory.function()
            if not isinstance(custom, CustomProblem):
                raise InputError(
                    "`problem.factory` must return an instance of pushsa.CustomProblem."
                )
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
            names=names,
            agents=agents,
            own_samples=self.own_samples,
            terms=CustomTerms(factory._replace(function=lambda: custom), agents),
            sample_bytes=first.nbytes,
            custom=custom,
            means=means,
        )


@dataclass(frozen=True, kw_only=True)
class PythonProblem(Problem):
    custom: CustomProblem
    means: tuple[Floats, Floats] | None

    def source(self, seed: int, replicas: int) -> Source:
        shape = (replicas, self.agents) if self.own_samples else (replicas,)
        return CustomSource(self.custom, seed, shape)

    def mean(self, influence: Floats) -> tuple[Floats, Floats] | None:
        return self.means and (blend(self.means[0], influence), blend(self.means[1], influence))
