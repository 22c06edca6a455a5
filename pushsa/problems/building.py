"""From the [problem] table to a problem."""

from typing import Any

from pushsa.inputs import schema
from pushsa.inputs.code import resolve, users_code
from pushsa.problems.callbacks import StreamProblem, python_problem
from pushsa.problems.linear import linear_problem
from pushsa.problems.problem import Problem, numbered, require_agents
from pushsa.problems.regression import regression_problem
from pushsa.problems.td import td_from_arrays
from pushsa_agent import limits
from pushsa_agent.errors import InputError


def build_problem(experiment: schema.Experiment, agents: int | None) -> Problem:
    """`agents` is the network's count, for problems that do not fix their own."""
    problem = _build(experiment, agents)
    limits.require_at_most("entries of θ", len(problem.names), limits.DIMENSION)
    limits.require_at_most("agents", problem.agents, limits.AGENTS)
    return problem


def _build(experiment: schema.Experiment, agents: int | None) -> Problem:
    spec = experiment.problem
    own_samples = spec.samples == "independent"

    def code(key: str) -> Any:
        reference = getattr(spec, key)
        return reference and resolve(reference, experiment.code, f"problem.{key}")

    def arrays(file: Any) -> Any:
        with users_code("`problem.arrays`"):
            return code("arrays")() if file is None else file

    match spec:
        case schema.Linear():
            return linear_problem(arrays(spec.file), agents, own_samples)
        case schema.TD(environment=None):
            return td_from_arrays(spec, arrays(spec.file), agents)
        case schema.TD():
            from pushsa.problems.environments import td_from_environment

            return td_from_environment(spec, require_agents(agents))
        case schema.Regression():
            return regression_problem(spec, agents)
        case schema.Python():
            return python_problem(code("factory"), agents, own_samples)
        case schema.Stream():
            if own_samples or experiment.replicas > 1:
                raise InputError("a stream is one path: it has one replica, and shared `samples`.")
            return StreamProblem(
                names=numbered(spec.features),
                agents=require_agents(agents),
                own_samples=False,
                spec=spec,
                transitions=code("source"),
                reward=code("reward"),
            )
