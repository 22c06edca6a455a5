"""What to tell a user whose run diverged."""

import numpy as np

from pushsa.analysis.default_step import DefaultStep
from pushsa.analysis.preflight import instability
from pushsa.analysis.run_length import RunLength
from pushsa.analysis.setup import Setup
from pushsa.inputs.schema import Step
from pushsa.planning.plan import Plan, StepPlan
from pushsa_agent.errors import InputError


def after_divergence(plan: Plan) -> str:
    """The cause, and a step that works."""
    if not isinstance(plan, StepPlan):
        return "Look for a sample, a reward or a feature that is huge or not finite."
    setup, model, step = plan.setup, plan.setup.model, plan.step
    if objection := instability(setup):
        return objection
    if setup.experiment.step is None:
        later = step.model_copy(update={"offset": 10 * step.offset})
        smaller = f"Try {_overrides(later)} algorithm.weights={setup.communication.weights}."
    else:
        smaller = f"Try step.size={step.size / 10:.3g}."
    if model is None or not setup.algorithm.has_linear_limit:
        return (
            "The step may be too large, or your code may have returned a value that is not finite. "
            f"{smaller}"
        )
    if setup.experiment.step is None:
        return f"The default step is too large for this problem and network. {smaller}"
    first_step, least = (
        float(plan.steps(0, 1)[0]),
        float(setup.communication.least_push_weights.min()),
    )
    norm = model.max_matrix_norm(np.eye(setup.dimension) if plan.gain is None else plan.gain)
    weight = f" over a push weight of {least:.2g}" if least < 0.9 else ""
    cure = _default_cure(setup) or smaller
    return (
        f"The step is too large: α = {first_step:.3g}{weight}, times ‖A(x)‖ up to {norm:.3g}, is "
        f"{first_step * norm / least:.3g}, and should be below about 1. {cure}"
    )


def _overrides(step: Step) -> str:
    return (
        f"step.size={step.size:g} step.power=1 step.offset={step.offset:.10g} step.gain=newton "
        f"step.estimator={step.estimator}"
    )


def _default_cure(setup: Setup) -> str:
    """The default step, with the weights and the rounds that it needs."""
    experiment, changes = setup.experiment, dict[str, object](step=None)
    if setup.communication.least_push_weights.min() < 0.1:
        changes["algorithm"] = experiment.algorithm.model_copy(update={"weights": None})
    chosen = Setup.of(experiment.model_copy(update=changes))
    if chosen.method != "steps":
        return "Leave [step] out, and pushsa tunes it."
    try:
        length = RunLength(DefaultStep(chosen))
    except InputError:
        return ""
    rounds = length.needed if length.for_estimate(setup.rounds) else setup.rounds
    if rounds is None or instability(chosen):
        return ""
    others = [f"algorithm.weights={chosen.communication.weights}"] * (
        chosen.communication.weights != setup.communication.weights
    )
    others += [f"rounds={rounds}"] * (rounds != setup.rounds)
    also = f" Either way, add {' '.join(others)}." if others else ""
    return f"Leave [step] out, or use {_overrides(length.default.step(rounds))}.{also}"
