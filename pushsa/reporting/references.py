"""What a report shows beside a run's own records: forecast, bound, baselines, arcs and traffic.

These take the experiment and its inputs to work out. So they are kept in the run folder, and a
folder that has been moved away from its inputs still gives all its figures.
"""

import io
import math
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.filesize import decimal

from pushsa.planning.plan import Plan, StepPlan
from pushsa.prediction.baselines import baseline_errors, can_centralise
from pushsa.prediction.forecast.curve import quick_forecast
from pushsa.prediction.forecast.dynamics import has_fixed_path
from pushsa.prediction.forecast.sampling import seconds_a_round
from pushsa.reporting.charts import log_spread, spread
from pushsa.reporting.result import Result
from pushsa.reporting.traffic import traffic, typical_arcs
from pushsa.storage import disk
from pushsa.storage.wording import counted
from pushsa_agent.arrays import Floats
from pushsa_agent.learning.divergence import DivergenceError

MAX_DRAWN_AGENTS, _MAX_DRAWN_ARCS = 150, 1_200
_ARC_CELLS = 80  # along each side of the square that shows a larger network
_MAX_THEORY_S = 20.0
_WHOLE_CURVE_S = 4.0  # a curve that takes no more work is drawn to the end, whatever the budget
FAULT = "Left out, after an error"


class Reference(NamedTuple):
    x: Floats
    y: Floats
    note: str = ""


References = dict[str, Reference]


def only_note(note: str) -> Reference:
    return Reference(np.empty(0), np.empty(0), note)


def keep_references(folder: Path, references: References) -> None:
    disk.write_json(folder / "references.json", references | {disk.CHECKSUM: None}, durable=False)


def kept_references(folder: Path) -> References:
    try:
        kept = disk.read_json(folder / "references.json") or {}
    except disk.DamageError:
        return {}  # all of it can be worked out again
    kept.pop(disk.CHECKSUM, None)
    return {
        name: Reference(np.array(x, float), np.array(y, float), note)
        for name, (x, y, note) in kept.items()
    }


def work_out(plan: Plan, result: Result, budget_s: float) -> References:
    """Each costly one gets a share of the budget. A reference that fails says so in its note."""
    records, has_faulty_agents = result.records, result.summary.get("changes") or plan.setup.liars
    shown = log_spread(records["round"])
    rounds, share_s = records["round"][shown], budget_s / 3
    makers: dict[str, Callable[[], Reference | None]] = {}
    if plan.setup.method != "fit":  # whose agents do not talk to each other
        makers["arcs"] = partial(_arcs, plan)
    if len(rounds) and makers:
        makers["traffic"] = partial(_traffic, plan, int(rounds[-1]))
    if len(rounds) and makers and budget_s and plan.setup.limit is not None:
        samples, most_s = records["samples"][shown], min(budget_s, _MAX_THEORY_S)
        is_foreseen = not (
            result.summary.get("changes") and plan.setup.experiment.cluster.min_agents
        )
        if isinstance(plan, StepPlan) and is_foreseen:
            makers["forecast"] = partial(_forecast, plan, rounds, max(_WHOLE_CURVE_S, most_s / 3))
        # The rest are for all agents, honest and present.
        if not has_faulty_agents:
            makers["efficient error"] = partial(_efficient, plan, rounds, samples, most_s)
        if isinstance(plan, StepPlan) and not has_faulty_agents:
            makers |= {
                "bound": partial(_bound, plan, rounds),
                "centralised": partial(_baseline, plan, rounds, share_s, centralised=True),
                "no communication": partial(_baseline, plan, rounds, share_s, centralised=False),
            }
    found = {}
    for name, make in makers.items():
        try:
            # The baselines call the user's drift again, which has had its turn to print.
            with np.errstate(all="ignore"), redirect_stdout(io.StringIO()):
                reference = make()
        except Exception as error:
            reference = only_note(f"{FAULT}: {name} ({error!r:.200}).")
        if reference is not None:
            found[name] = reference
    return found


def _within(rounds: Floats, at: list[int], values: list[float]) -> tuple[Floats, Floats]:
    x, y = np.asarray(at, float), np.asarray(values, float)
    inside = np.flatnonzero((rounds[0] <= x) & (x <= rounds[-1]))
    shown = inside[log_spread(x[inside])]
    return x[shown], y[shown]


def _forecast(plan: StepPlan, rounds: Floats, budget_s: float) -> Reference:
    if (forecast := quick_forecast(plan, budget_s)) is None:
        return only_note("A forecast would take long here; see `pushsa forecast`.")
    return Reference(
        *_within(rounds, forecast.round, forecast.mse), f"The forecast is {forecast.how()}."
    )


def _efficient(plan: Plan, rounds: Floats, samples: Floats, budget_s: float) -> Reference | None:
    setup, model = plan.setup, plan.setup.model
    if model is None or setup.equation is None or has_fixed_path(setup):
        return None
    passes = setup.agents if model.own_samples and model.chain.owner is None else 1
    work = len(model.chain.law) * setup.dimension * (setup.dimension + setup.agents)
    if passes * (2e-4 + 1e-9 * work) > budget_s:
        return only_note("The efficient error would take too long to work out here.")
    covariance = setup.equation.efficient_covariance(setup.influence)
    assert setup.limit is not None
    if covariance is None or (size := np.trace(covariance)) <= 1e-14 * sum(setup.limit**2):
        return None  # with no noise there is no such floor
    note = (
        f"The efficient error, {size:.3g} / t after t samples, is the least that a method that "
        "learns from them can have, on average and in the long run."
    )
    return Reference(rounds, size / samples, note)


def _bound(plan: StepPlan, rounds: Floats) -> Reference | None:
    from pushsa.prediction.bounds.curve import quick_bound

    bound = quick_bound(plan)
    return None if bound is None else Reference(*_within(rounds, *bound))


def _baseline(
    plan: StepPlan, rounds: Floats, budget_s: float, centralised: bool
) -> Reference | None:
    if plan.setup.agents == 1:
        return None
    if centralised and not can_centralise(plan):
        return only_note("The centralised baseline would take too long for so many agents.")
    errors: list[float] = []
    wanted, ending = rounds.astype(int).tolist(), "diverges after round {:,.0f}"
    if (each_s := seconds_a_round(plan, plan.program.replicas)) * wanted[-1] <= _WHOLE_CURVE_S:
        budget_s = max(budget_s, _WHOLE_CURVE_S)
    # By estimate, so that it stops at the same round each time. The clock is for slow user code.
    wanted = [round for round in wanted if round * each_s <= budget_s]
    with suppress(DivergenceError):
        errors += baseline_errors(plan, wanted, 3 * budget_s, centralised=centralised)
        ending = "stops at round {:,.0f}; `pushsa report` takes it to the end"
    reached, name = rounds[: len(errors)], "centralised" if centralised else "no-communication"
    note = f"The {name} baseline {ending.format(max(reached, default=0))}."
    return Reference(reached, np.array(errors), note if len(errors) < len(rounds) else "")


def _arcs(plan: Plan) -> Reference:
    """Sources and targets. Too many to draw one by one are merged into the cells of a square."""
    agents, (source, target, rounds) = plan.setup.agents, typical_arcs(plan.setup)
    cell = math.ceil(agents / _ARC_CELLS) if agents > MAX_DRAWN_AGENTS else 1
    side = math.ceil(agents / cell)
    cells = np.flatnonzero(np.bincount(source // cell * side + target // cell))
    note = f"All {counted(len(source), 'arc')} that the schedule uses."
    if rounds:
        note = f"Arcs are drawn at random; these are from the first {counted(rounds, 'exchange')}."
    note += f" A dot stands for {cell:,} senders by {cell:,} receivers." if cell > 1 else ""
    senders, receivers = cell * np.array(np.divmod(cells, side), float)
    return Reference(senders, receivers, note)


def is_drawable(agents: int, arcs: Reference) -> bool:
    return agents <= MAX_DRAWN_AGENTS and len(arcs.x) <= _MAX_DRAWN_ARCS


def _traffic(plan: Plan, rounds: int) -> Reference:
    """Messages sent and received in a round, by agent; for many agents, by rank."""
    setup, (sent, received, is_exact) = plan.setup, traffic(plan.setup, rounds)
    total, size = sent.sum(), setup.payload_bytes()
    note = (
        f"By the schedule, the agents sent each other {'' if is_exact else 'about '}"
        f"{total:,.0f} messages of {size:,} bytes: {decimal(round(total * size))}, before framing."
    )
    if setup.experiment.agents_may_change:
        note += " That is with every agent present."
    if setup.communication.faults:
        note += " Lost ones count too, and on lossy links each has a receipt besides."
    if len(sent) > MAX_DRAWN_AGENTS:
        sent, received = (np.sort(each)[spread(len(each))] for each in (sent, received))
    return Reference(sent / rounds, received / rounds, note)
