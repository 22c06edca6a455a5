"""When the 95% interval can be trusted."""

import numpy as np

from pushsa.algorithms import Steps
from pushsa.experiments.schema import Step
from pushsa.setting import Setting
from pushsa.theory.defaults import SETTLING, DefaultStep
from pushsa_agent.arrays import Floats

_MIN_ROUNDS = 100
# The slowest direction must forget its past this many times over in the rounds averaged.
_MIN_RELAXATIONS = 20


def interval_caveat(
    setting: Setting, step: Step, gain: Floats | None, default: DefaultStep | None
) -> str:
    """Why this run gets no interval; empty if it gets one."""
    rounds, model = setting.experiment.rounds, setting.model
    if not setting.has_builtin_rule:
        return "nothing is known of how this rule's error spreads"
    if step.estimator != "average":
        return 'it needs estimator = "average"'
    if not 0.5 < step.power <= 1:
        return "it needs a step whose power is above 0.5, and at most 1"
    if setting.stranded:
        return "the network is not strongly connected"
    if setting.equation is None or setting.equation.solution is None:
        return "without the mean A, nothing shows that the run has settled"
    if (
        model
        and model.chain.period > 1
        and model.chain.emission.nnz <= model.chain.emission.shape[0]
    ):
        return "the samples come in a fixed order, so the error is not random"
    if default is None:
        return "without a table of A(x), nothing shows that the run has settled"
    if rounds < max(_MIN_ROUNDS, SETTLING * default.delay) or default.shortfall(rounds):
        return f"it needs {max(_MIN_ROUNDS, default.rounds_needed()):,} rounds"
    if default.bias_ratio(rounds) > 0.5:
        return "the agents' own A differ, and their disagreement still biases the estimate"
    return "" if _settles(setting, step, gain, default) else "this step settles too slowly"


def _settles(setting: Setting, step: Step, gain: Floats | None, default: DefaultStep) -> bool:
    assert setting.equation
    rounds, steps = setting.experiment.rounds, Steps(step.size, step.power, step.offset)
    grid = np.geomspace(rounds / 10, rounds, 50)
    distance = float(np.trapezoid(steps.size / (grid + steps.offset) ** steps.power, grid))
    if step.gain_kind == "newton":
        # The correction removes the slow decay. What is left must be small: the start, and α κ.
        late = float(steps(rounds // 10, 1)[0])
        return distance >= 1.8 and late * default.delay <= 1
    return distance * setting.equation.margin(gain) >= _MIN_RELAXATIONS
