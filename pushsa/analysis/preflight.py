"""What dooms a run. Each check gives its objection, or nothing; `run` makes them all."""

import math

import numpy as np

from pushsa.analysis.default_step import DefaultStep
from pushsa.analysis.run_length import RunLength
from pushsa.analysis.setup import Setup
from pushsa.analysis.step_gains import step_gains
from pushsa.networks import flow
from pushsa.networks.schedules import CyclicSchedule
from pushsa_agent.errors import listing


def disconnection(setup: Setup) -> str:
    if not (outside := setup.communication.disconnected_agents):
        return ""
    cure = "Add links"
    if not setup.network.disconnected_agents():
        cure = "Add links that deliver, or take arcs out of `faults.dead_arcs`"
    elif getattr(setup.experiment.problem, "environment", None):
        cure += ', or set component = "largest" under [network] and leave `agents` out'
    else:
        cure += ', or set component = "largest" under [network] and drop them from the problem'
    return (
        f"The network is not strongly connected, so the agents cannot agree: "
        f"{listing(outside)} cannot both reach and be reached by the rest. {cure}."
    )


def fragility(setup: Setup) -> str:
    found = setup.resilience
    return found.text if found and found.holds is False else ""


def instability(setup: Setup) -> str:
    equation, step = setup.equation, setup.experiment.step
    is_regression = setup.problem.data == "rows"
    if equation is None or (setup.method != "steps" and not is_regression):
        return ""  # tuning copes with redundant features, and its gain with any other A
    if equation.solution is None:
        names = listing(setup.problem.names[entry] for entry in equation.dependent_entries())
        if is_regression:
            return (
                f"A is singular, so not Hurwitz: the columns {names} repeat or depend on each "
                "other, to within rounding. With collinear columns least squares has no one "
                "answer. Drop columns until none does."
            )
        growth = -equation.margin()
        also = f", and has an eigenvalue with real part {growth:+.5g}" if growth > 1e-9 else ""
        return (
            f"A is not Hurwitz: it is singular in the entries {names}{also}. Use independent "
            "features, and states that the chain keeps visiting."
        )
    gain_kind = step.gain_kind if step else "none"
    gain = step_gains(setup, step)[0] if step and gain_kind == "given" else None
    if gain_kind == "newton" or equation.is_hurwitz(gain):
        return ""
    return (
        f"{'A' if gain is None else 'The gain times A'} is not Hurwitz: an eigenvalue has real "
        f"part {-equation.margin(gain):+.5g}, so θ moves away from θ* however small the step. "
        'Check the signs (the drift is A θ + b), or give a [step] with gain = "newton".'
    )


def resonance(setup: Setup) -> str:
    """A periodic chain in step with a periodic influence: some samples always count for more."""
    communication, model = setup.communication, setup.model
    if communication.pushes or communication.disconnected_agents or not model:
        return ""
    if not isinstance(cycle := communication.exchanges, CyclicSchedule):
        return ""
    period = len(cycle.period.of_round) * setup.network.every
    if math.gcd(period, model.chain.period) == 1 or communication.is_doubly_stochastic:
        return ""
    if np.ptp(list(flow.influences(cycle, setup.agents)), axis=0).max() < 1e-9:
        return ""
    return (
        f"The chain (period {model.chain.period}) and the agents' influence (period {period}) move "
        "in step, so the limit depends on their phase, and is not θ*. Use Push-SA, or doubly "
        "stochastic weights."
    )


CHECKS = disconnection, fragility, instability, resonance


def too_few_rounds(length: RunLength) -> str:
    setup = length.default.setup
    if not (samples := setup.experiment.samples) or not (shortfall := length.for_estimate(samples)):
        return ""
    advice = ", or ".join(filter(None, [length.advice(shortfall), "give a [step]"]))
    noun = "rounds" if setup.method == "steps" else "samples"
    return (
        f"{samples:,} {noun} are too few for the default step to get near θ*: {shortfall.reason}. "
        f"{advice[0].upper()}{advice[1:]}."
    )


def objections(setup: Setup) -> tuple[list[str], RunLength | None]:
    """Every reason to refuse the run, and its `default_length` if that was needed."""
    if found := [text for check in CHECKS if (text := check(setup))]:
        return found, None
    length = default_length(setup)
    return [text] if length and (text := too_few_rounds(length)) else [], length


def default_length(setup: Setup) -> RunLength | None:
    """Where the default step is tuned by the model. It can take seconds, so it is handed on."""
    is_default = setup.experiment.step is None and setup.tunes_by_model
    return RunLength(DefaultStep(setup)) if is_default else None
