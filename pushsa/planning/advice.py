"""What to tell a user whose run diverged."""

import numpy as np

from pushsa.analysis.default_step import DefaultStep
from pushsa.analysis.preflight import instability
from pushsa.analysis.run_length import RunLength
from pushsa.analysis.setting import Setting
from pushsa.inputs.schema import Step
from pushsa.planning.plan import Plan
from pushsa_agent.errors import InputError


def after_divergence(plan: Plan) -> str:
    """The cause, and a step that works."""
    setting, model, step = plan.setting, plan.setting.model, plan.step
    if objection := instability(setting):
        return objection
    if setting.experiment.step is None:
        later = step.model_copy(update={"offset": 10 * step.offset})
        smaller = f"Try {_overrides(later)} algorithm.weights={setting.weights}."
    else:
        smaller = f"Try step.size={step.size / 10:.3g}."
    if model is None or not setting.has_builtin_rule:
        return (
            "The step may be too large, or your code may have returned a value that is not finite. "
            f"{smaller}"
        )
    if setting.experiment.step is None:
        return f"The default step is too large for this problem and network. {smaller}"
    first_step, least = float(plan.steps(0, 1)[0]), float(setting.least_push_weights.min())
    norm = model.max_matrix_norm(np.eye(setting.dimension) if plan.gain is None else plan.gain)
    weight = f" over a push weight of {least:.2g}" if least < 0.9 else ""
    cure = _default_cure(setting) or smaller
    return (
        f"The step is too large: α = {first_step:.3g}{weight}, times ‖A(x)‖ up to {norm:.3g}, is "
        f"{first_step * norm / least:.3g}, and should be below about 1. {cure}"
    )


def _overrides(step: Step) -> str:
    return (
        f"step.size={step.size:g} step.power=1 step.offset={step.offset:.10g} step.gain=newton "
        f"step.estimator={step.estimator}"
    )


def _default_cure(setting: Setting) -> str:
    """The default step, with the weights and the rounds that it needs."""
    experiment, changes = setting.experiment, dict[str, object](step=None)
    if setting.least_push_weights.min() < 0.1:
        changes["algorithm"] = experiment.algorithm.model_copy(update={"weights": None})
    chosen = Setting(experiment.model_copy(update=changes))
    try:
        length = RunLength(DefaultStep(chosen))
    except InputError:
        return ""
    rounds = length.needed if length.for_estimate(experiment.rounds) else experiment.rounds
    if rounds is None or instability(chosen):
        return ""
    others = [f"algorithm.weights={chosen.weights}"] * (chosen.weights != setting.weights)
    others += [f"rounds={rounds}"] * (rounds != experiment.rounds)
    also = f" Either way, add {' '.join(others)}." if others else ""
    return f"Leave [step] out, or use {_overrides(length.default.step(rounds))}.{also}"
