"""When the 95% interval can be trusted."""

import numpy as np

from pushsa.analysis.heterogeneity import Disagreement
from pushsa.analysis.rounds import burn_in
from pushsa.analysis.run_length import RunLength
from pushsa.analysis.setup import Setup
from pushsa.inputs.schema import Step
from pushsa.problems.problem import FiniteProblem
from pushsa_agent.arrays import Floats
from pushsa_agent.learning.steps import Steps

FIXED_ORDER = (
    "the samples come in a fixed order, as under a deterministic policy and environment, so the "
    "error is not random"
)
# The slowest direction must forget its past this many times over in the rounds averaged.
_MIN_RELAXATIONS = 20
_MIN_BATCHED_ROUNDS = 100
_MAX_ROUNDING, _MAX_BIAS, _MAX_REPLAY_ERROR = 0.1, 0.5, 5.0  # standard errors


def interval_caveat(setup: Setup, step: Step, gain: Floats | None, length: RunLength | None) -> str:
    """Why this run gets no interval; empty if it gets one."""
    samples, model = setup.rounds * setup.batch, setup.model
    if setup.algorithm.liars or setup.liars:
        cause = "trimming leaves" if setup.algorithm.liars else "liars leave"
        return f"{cause} a bias that more rounds do not shrink"
    if not setup.algorithm.has_linear_limit:
        return "the rule does not declare `has_linear_limit`, so its error's spread is unknown"
    if step.estimator == "last":
        return 'it needs estimator = "average"'
    if not 0.5 < step.power <= 1:
        return "it needs a step whose power is above 0.5, and at most 1"
    if setup.communication.disconnected_agents:
        return "the network is not strongly connected"
    if setup.equation is None or setup.equation.solution is None:
        return "without the mean A, nothing shows that the run has settled"
    if model is None or length is None:
        return "without a table of A(x), nothing shows that the run has settled"
    if model.chain.is_fixed and model.chain.period > 1:
        return FIXED_ORDER
    if setup.rounds < _MIN_BATCHED_ROUNDS and setup.batch > 1:
        return "the run has too few rounds to show its own spread"
    if shortfall := length.for_interval(samples):
        advice = length.advice(shortfall)
        return f"{shortfall.reason}. To get one, {advice}" if advice else shortfall.reason
    if not _settles(setup, step, gain, max(1, length.default.delay(samples) // setup.batch)):
        return "this step settles too slowly"
    return "" if setup.is_private else _bias(setup, step, length)


def _settles(setup: Setup, step: Step, gain: Floats | None, delay: int) -> bool:
    assert setup.equation
    rounds, steps = setup.rounds, Steps(step.size, step.power, step.offset)
    grid = np.geomspace(rounds / 10, rounds, 50)
    distance = float(np.trapezoid(steps.at(grid), grid))
    if step.gain_kind == "newton":
        # The correction removes the slow decay. What is left must be small: the start, and α κ.
        late = float(steps(rounds // 10, 1)[0])
        return distance >= 1.8 and late * delay <= 1
    return distance * setup.equation.margin(gain) >= _MIN_RELAXATIONS


def _bias(setup: Setup, step: Step, length: RunLength) -> str:
    problem, equation, rounds = setup.problem, setup.equation, setup.rounds
    assert isinstance(problem, FiniteProblem) and equation
    model, gain = equation.white_model, equation.white_gain
    assert model and gain is not None
    limit, first = gain @ equation.white_offset, burn_in(rounds)
    error = np.sqrt(length.default.least_error((rounds - first) * setup.batch))
    if (equation.rounding * length.default.size > _MAX_ROUNDING * error).any():
        return (
            "the features are so nearly dependent that rounding outweighs the noise. To get one, "
            "subtract a typical value from each before you take any power of it"
        )
    if problem.replay is not None:
        states = problem.replay[first * setup.batch : rounds * setup.batch]
        shares = np.bincount(states, minlength=len(model.chain.law)) / len(states)
        drift = shares @ model.drifts(setup.influence, limit)
        if (abs(equation.basis @ gain @ drift) > _MAX_REPLAY_ERROR * error).any():
            return "the replayed states do not come as often as `P` says"
    if model.has_private_matrix and step.estimator != "centred":
        mean_step = np.log(10) / (rounds - first)  # of 1 / t
        bias = Disagreement.of(setup, min(rounds // 4, 10_000)).bias * mean_step
        if setup.communication.faults or np.linalg.norm(bias) > _MAX_BIAS * np.linalg.norm(error):
            return (
                "the agents' own A differ, so their disagreement biases this estimate. To get one, "
                'use gain = "newton" and estimator = "centred"'
            )
    return ""
