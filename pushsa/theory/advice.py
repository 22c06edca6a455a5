"""What to tell a user whose run diverged."""

import numpy as np

from pushsa.errors import InputError
from pushsa.plan import Plan
from pushsa.theory.defaults import DefaultStep
from pushsa.theory.obstacles import instability


def after_divergence(plan: Plan) -> str:
    """The cause, and a step that works."""
    setting, model = plan.setting, plan.setting.model
    if objection := instability(setting):
        return objection
    first_step, least = float(plan.steps(0, 1)[0]), float(setting.least_push_weights.min())
    try:
        default = DefaultStep(setting)
    except InputError:
        return (
            "The step may be too large, or your code may have returned a value that is not finite. "
            f"Try step.size={plan.step.size / 10:.3g}."
        )
    assert model
    norm = model.max_matrix_norm(np.eye(setting.dimension) if plan.gain is None else plan.gain)
    weight = f" over a push weight of {least:.2g}" if least < 0.9 else ""
    step, needed = default.step(), default.rounds_needed()
    longer = f" rounds={needed}" if needed > setting.experiment.rounds else ""
    balance = (
        ' Or try algorithm.weights="balanced".'
        if least < 0.1 and setting.weights == "uniform"
        else ""
    )
    return (
        f"The step is too large: α = {first_step:.3g}{weight}, times ‖A(x)‖ up to {norm:.3g}, is "
        f"{first_step * norm / least:.3g}, and should be below about 1. Leave [step] out, or use "
        f"step.size={step.size:g} step.power=1 step.offset={step.offset:.10g} step.gain=newton "
        f"step.estimator={step.estimator}{longer}.{balance}"
    )
