"""The error curve, in advance: from the moments where they can be followed, and else simulated."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pushsa.analysis.preflight import objections
from pushsa.analysis.setup import Setup
from pushsa.columns import table
from pushsa.inputs.loading import ExperimentLike, Overrides, load_experiment
from pushsa.networks.schedules import CyclicSchedule
from pushsa.planning.plan import StepPlan
from pushsa.planning.planner import step_plan_for
from pushsa.prediction.forecast import sampling
from pushsa.prediction.forecast.dynamics import Dynamics, has_fixed_path, why_not_jump_linear
from pushsa.prediction.forecast.errors import Error
from pushsa.prediction.forecast.strided import strided_errors
from pushsa.prediction.forecast.strides import CannotStrideError
from pushsa.prediction.printout import Printout, spaced
from pushsa_agent import limits
from pushsa_agent.errors import InputError, blaming

EXACT_S = 60.0  # past this much estimated work, replicas are simulated
_SIMULATION_S = 30.0
_STEADY_S = 20.0
_QUICK_S, _LEAST_STRIDED_S = 0.1, 1.0  # of exact work; of work by strides
_TARGET_GRAIN, _STRIDED_GRAIN = 1.002, 1.01  # between the rounds that are tried for a target


@dataclass(frozen=True, repr=False)
class Forecast(Printout):
    """mse = bias + variance + disagreement, at each round. `bias` is squared."""

    method: str  # "exact", "strided" or "simulation"
    round: list[int]
    mse: list[float]
    bias: list[float]
    variance: list[float]
    disagreement: list[float]
    standard_error: list[float] | None = None  # this and `replicas` are a simulation's
    replicas: int | None = None
    efficient_mse: float | None = None  # tr Σ / t at the run's last round
    stable: bool | None = None  # this and the next three are for a constant step
    spectral_radius: float | None = None
    floor: float | None = None
    largest_stable_step: float | None = None
    target_mse: float | None = None
    rounds_needed: int | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, errors: list[Error], replicas: int = 1, *notes: str) -> "Forecast":
        columns: dict[str, Any] = {
            n: [getattr(error, n) for error in errors] for n in Error._fields
        }
        if replicas > 1:
            return cls("simulation", **columns, replicas=replicas, notes=[*notes])
        del columns["standard_error"]
        return cls("exact", **columns, notes=[*notes])

    def how(self) -> str:
        if self.method == "strided":
            return "within 1% of the exact one, by strides over many rounds"
        return f"from {self.replicas:,} simulated replicas" if self.replicas else "exact"

    def lines(self) -> Iterator[str]:
        yield f"The agents' mean-square error, {self.how()}:"
        columns: dict[str, Any] = {"round": self.round, "mse": self.mse}
        columns |= {
            "standard error": self.standard_error,
            "bias²": self.bias,
            "variance": self.variance,
        }
        columns |= {"disagreement": self.disagreement}
        yield from table({name: spaced(column) for name, column in columns.items() if column})
        if self.efficient_mse is not None:
            yield f"No method can beat tr Σ / t = {self.efficient_mse:.4g} at the last round."
        if self.stable is not None:
            yield f"This step is {'' if self.stable else 'not '}stable in mean square."
        if self.floor is not None:
            yield f"The error settles at a floor of {self.floor:.4g}."
        if self.largest_stable_step is not None:
            yield f"The largest stable step is {self.largest_stable_step:.4g}."
        if self.rounds_needed is not None:
            yield f"An mse of {self.target_mse:g} needs {self.rounds_needed:,} rounds."
        yield from self.notes


def forecast(
    experiment: ExperimentLike,
    *,
    overrides: Overrides | None = None,
    target_mse: float | None = None,
    exact: bool = False,
) -> Forecast:
    """The mean-square error that a run will have at each recorded round. Raises InputError.

    With `target_mse`, also the rounds after which the error stays at or below it. With
    `exact`, it takes no strides.
    """
    if target_mse is not None and not 0 < target_mse < math.inf:
        raise InputError(f"the target mse must be a positive number; it is {target_mse}.")
    loaded = load_experiment(experiment, overrides)
    with blaming(loaded.origin):
        setup = Setup.of(loaded)
        refusals, length = objections(setup)
        _require_limit(setup, refusals)
        plan = step_plan_for(setup, length)
    found = _predict(plan, target_mse, exact)
    notes = [*found.notes, *(f"`pushsa run` would refuse this. {each}" for each in refusals)]
    return replace(found, efficient_mse=_efficient_mse(setup), notes=notes)


def quick_forecast(plan: StepPlan, budget_s: float) -> Forecast | None:
    """The whole curve, by the best method that takes about this much work, if any does."""
    dynamics = None if why_not_jump_linear(plan.setup) else Dynamics(plan)
    if dynamics and (found := _by_moments(dynamics, None, budget_s)):
        return found[0]
    if not (replicas := sampling.replicas_within(plan, budget_s)):
        return None
    # Other samples than the run's own, or it would forecast its own luck.
    errors = sampling.simulated_errors(plan, replicas, plan.records[-1], is_apart=True)
    return Forecast.of(errors, replicas) if errors else None


def _require_limit(setup: Setup, refusals: list[str]) -> None:
    if setup.limit is None:
        unknown = "the mean A and b are not known. A problem of your own can give a `mean`."
        why = setup.problem.missing_part or " ".join(refusals) or unknown
        raise InputError(f"there is no θ* to measure an error from: {why}")


def _efficient_mse(setup: Setup) -> float | None:
    assert setup.equation
    covariance = setup.equation.efficient_covariance(setup.influence)
    if covariance is None or has_fixed_path(setup):
        return None
    return max(0.0, float(np.trace(covariance))) / (setup.rounds * setup.batch)


def _predict(plan: StepPlan, target: float | None, exact: bool) -> Forecast:
    reason = why_not_jump_linear(plan.setup)
    dynamics = None if reason else Dynamics(plan)
    slow = "the exact recursion would take over a minute"
    found, curve = (dynamics and _by_moments(dynamics, target, EXACT_S, exact)) or _simulated(
        plan, reason or slow
    )
    if plan.step.power == 0:
        found = _with_steady_state(found, plan, dynamics)
    return found if target is None else _with_target(found, curve, target, plan)


def _by_moments(
    dynamics: Dynamics, target: float | None, budget_s: float, exact: bool = False
) -> tuple[Forecast, list[Error]] | None:
    """With a target, the curve is finer than the records, and goes on until it meets it."""
    records = dynamics.plan.records
    exact_s = dynamics.seconds(records[-1])
    if exact_s > _QUICK_S and not exact:
        with suppress(CannotStrideError), np.errstate(all="ignore"), threadpool_limits(1):
            rounds = _rounds(records, target, limits.ROUNDS, _STRIDED_GRAIN)
            errors = strided_errors(dynamics, rounds, min(budget_s, max(exact_s, _LEAST_STRIDED_S)))
            found, curve = _until_target(errors, records, target)
            return replace(found, method="strided"), curve
    if exact_s > budget_s:
        return None
    from pushsa.prediction.forecast.moments import Recursion

    most = bisect_right(range(limits.ROUNDS), budget_s, key=dynamics.seconds) if target else 0
    errors = Recursion(dynamics).errors(_rounds(records, target, most, _TARGET_GRAIN))
    return _until_target(errors, records, target)


def _rounds(records: list[int], target: float | None, most: int, grain: float) -> list[int]:
    if target is None:
        return records
    grid = grain ** np.arange(math.log(most, grain))
    return sorted({*records, *np.round(grid).astype(int).tolist()})


def _until_target(
    every: Iterator[Error], records: list[int], target: float | None
) -> tuple[Forecast, list[Error]]:
    curve: list[Error] = []
    checked = Error(0, math.inf, 0, 0, 0)
    for error in every:
        curve.append(error)
        if target and error.round >= records[-1] and error.mse <= target:
            break
        if error.round >= max(records[-1], 2 * checked.round):
            if abs(error.mse / max(checked.mse, 1e-300) - 1) < 1e-6:  # it has reached a floor
                break
            checked = error
    kept = set(records)
    errors = [error for error in curve if error.round in kept]
    return Forecast.of(errors, 1, *_overflow(errors, records[-1])), curve


def _simulated(plan: StepPlan, reason: str) -> tuple[Forecast, list[Error]]:
    is_fixed = has_fixed_path(plan.setup)
    replicas = 1 if is_fixed else sampling.affordable_replicas(plan, _SIMULATION_S)
    most = 2 * EXACT_S / sampling.seconds_a_round(plan, replicas)
    last = plan.records[max(0, bisect_right(plan.records, most) - 1)]
    errors = sampling.simulated_errors(plan, replicas, last)
    fixed = "The samples are the same in every run, so one run gives the error."
    notes = [fixed if is_fixed else f"It is simulated, as {reason}.", *_overflow(errors, last)]
    if last < plan.records[-1]:
        notes.append(f"It stops at round {last:,}, as the rest would take too long.")
    return Forecast.of(errors, replicas, *notes), errors


def _overflow(errors: list[Error], last: int) -> list[str]:
    reached = errors[-1].round if errors else 0
    return [f"The error overflows after round {reached:,}."] * (reached < last)


def _with_steady_state(found: Forecast, plan: StepPlan, dynamics: Dynamics | None) -> Forecast:
    if dynamics is None or dynamics.seconds(100) > _STEADY_S:
        note = "Stability and the floor need the exact recursion. Read them off the curve."
        return replace(found, notes=[*found.notes, note])
    from pushsa.prediction.forecast.moments import Recursion
    from pushsa.prediction.forecast.steady import steady_state

    steady, notes = steady_state(Recursion(dynamics), _STEADY_S), [*found.notes]
    if steady.stable is None or (steady.stable and steady.largest_stable_step is None):
        notes.append("The rest of the long-run analysis would take too long.")
    if steady.stable is not None and not isinstance(
        plan.setup.communication.exchanges, CyclicSchedule
    ):
        notes.append("These long-run figures are estimates: they repeat a stretch of the weights.")
    return replace(found, **asdict(steady), notes=notes)


def _with_target(found: Forecast, curve: list[Error], target: float, plan: StepPlan) -> Forecast:
    found = replace(found, target_mse=target)
    above = [place for place, error in enumerate(curve) if error.mse > target]
    is_doomed = found.stable is False or (found.floor or 0) > target or not curve
    if not is_doomed and curve[-1].mse <= target:
        return replace(found, rounds_needed=curve[above[-1] + 1 if above else 0].round)
    needed = None if is_doomed else _extrapolated(curve, target, plan, found)
    note = "That is extrapolated from the curve's last slope."
    if needed is None:
        cure = "Use a smaller step, or leave [step] out."
        note = f"With this step the error does not settle below {target:g}. {cure}"
    return replace(found, rounds_needed=needed, notes=[note, *found.notes])


def _extrapolated(curve: list[Error], target: float, plan: StepPlan, found: Forecast) -> int | None:
    last = curve[-1]
    if plan.step.power == 0:
        if found.floor is None or not found.spectral_radius or found.floor >= target:
            return None
        excess = (last.mse - found.floor) / (target - found.floor)
        return last.round + math.ceil(math.log(excess) / -math.log(found.spectral_radius))
    tail = [(error.round, error.mse) for error in curve if error.round >= last.round / 4]
    if len(tail) < 2 or not all(mse for _, mse in tail):
        return None
    # Noise never fades faster than the step does.
    log_rounds, log_errors = np.log(tail).T
    rate = min(-np.polyfit(log_rounds, log_errors, 1)[0], plan.step.power, 1)
    growth = math.log(last.mse / target) / rate if rate > 0.01 else math.inf
    return math.ceil(last.round * math.exp(growth)) if growth < 100 else None
