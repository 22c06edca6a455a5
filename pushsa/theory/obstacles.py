"""What dooms a run. Each check gives its objection, or nothing; `run` makes them all."""

import math

import numpy as np

from pushsa.errors import listing
from pushsa.networks import flow
from pushsa.networks.schedules import CyclicSchedule
from pushsa.setting import Setting
from pushsa.theory.defaults import DefaultStep


def disconnection(setting: Setting) -> str:
    if not setting.stranded:
        return ""
    return (
        f"The network is not strongly connected, so the agents cannot agree: "
        f"{listing(setting.stranded)} cannot both reach and be reached by the rest. Add links, or "
        'set component = "largest" under [network].'
    )


def instability(setting: Setting) -> str:
    equation, step = setting.equation, setting.experiment.step
    if equation is None:
        return ""
    if equation.solution is None:
        names = listing(setting.problem.names[entry] for entry in equation.dependent_entries())
        if setting.experiment.problem.kind == "regression":
            return (
                f"A is singular, so not Hurwitz: the columns {names} repeat or depend on each "
                "other, and least squares has no one answer. Drop one of them."
            )
        growth = -equation.margin()
        also = f", and has an eigenvalue with real part {growth:+.5g}" if growth > 1e-9 else ""
        return (
            f"A is not Hurwitz: it is singular in the entries {names}{also}. Use independent "
            "features, and states that the chain keeps visiting."
        )
    gain_kind = step.gain_kind if step else "none"
    gain = setting.gain(step) if step and gain_kind == "given" else None
    if gain_kind == "newton" or equation.is_hurwitz(gain):
        return ""
    return (
        f"{'A' if gain is None else 'The gain times A'} is not Hurwitz: an eigenvalue has real "
        f"part {-equation.margin(gain):+.5g}, so θ moves away from θ* however small the step. "
        'Check the signs (the drift is A θ + b), or give a [step] with gain = "newton".'
    )


def resonance(setting: Setting) -> str:
    """A periodic chain in step with a periodic influence: some samples always count for more."""
    talking, model = setting.talking, setting.model
    if setting.pushes or setting.stranded or not model or not isinstance(talking, CyclicSchedule):
        return ""
    period = len(talking.period.of_round) * setting.network.every
    if math.gcd(period, model.chain.period) == 1 or setting.is_doubly_stochastic:
        return ""
    if np.ptp(list(flow.influences(talking, setting.agents)), axis=0).max() < 1e-9:
        return ""
    return (
        f"The chain (period {model.chain.period}) and the agents' influence (period {period}) move "
        "in step, so the limit depends on their phase, and is not θ*. Use Push-SA, or doubly "
        "stochastic weights."
    )


def too_few_rounds(setting: Setting, default: DefaultStep) -> str:
    rounds = setting.experiment.rounds
    if not (reason := default.shortfall(rounds)):
        return ""
    return (
        f"{rounds:,} rounds are too few for the default step to get near θ*: {reason}. "
        f"Set rounds = {default.rounds_needed()} or more, or give a [step]."
    )


def objections(setting: Setting) -> list[str]:
    """Every reason to refuse the run."""
    found = [text for check in (disconnection, instability, resonance) if (text := check(setting))]
    if found or setting.experiment.step:
        return found
    return [text] if (text := too_few_rounds(setting, DefaultStep(setting))) else []
