"""The paper's finite-time bounds for an experiment, or why they do not apply."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pushsa.analysis.preflight import instability
from pushsa.analysis.setup import Setup
from pushsa.columns import table
from pushsa.inputs.loading import ExperimentLike, Overrides, load_experiment
from pushsa.planning.plan import StepPlan
from pushsa.planning.planner import NOT_STEPPED, step_plan_for
from pushsa.prediction import assumptions
from pushsa.prediction.bounds import pilot, theorems
from pushsa.prediction.bounds.constants import Real, Symbols, mp
from pushsa.prediction.bounds.figures import Figure, brief, figure, one_minus
from pushsa.prediction.bounds.theorems import Constants, Theorem
from pushsa.prediction.premises import Premises
from pushsa.prediction.printout import Printout, spaced
from pushsa_agent.errors import blaming

_POINTS_PAST_THE_RUN = 13  # four a decade


@dataclass(frozen=True, repr=False)
class Bounds(Printout):
    """`bound` is on Σ π^i E‖θ^i − θ*‖² in Theorem 3, and on Σ E‖θ^i − θ*‖² in Theorem 5."""

    theorem: int
    applicable: bool
    reasons: list[str]  # why not, and what would meet each condition
    case: int | None = None  # of Theorem 3: 1 for a constant step, 2 for a shrinking one
    constants: dict[str, Figure] = field(default_factory=dict)  # as printed
    repaired_constants: dict[str, Figure] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # "derived" or "estimated"
    admissible_step: Figure | None = None  # Theorem 3's α must be below it
    first_round: Figure | None = None
    round: list[Figure] = field(default_factory=list)
    bound: list[Figure] = field(default_factory=list)
    mse_bound: list[Figure] = field(default_factory=list)
    repaired_bound: list[Figure] = field(default_factory=list)
    repaired_mse_bound: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        name = f"Theorem {self.theorem}" + (f", case {self.case}," if self.case else "")
        since = f" from round {brief(self.first_round)}" if self.first_round else ""
        yield f"{name} applies{since}." if self.applicable else f"{name} does not apply:"
        yield from (f"- {reason}" for reason in self.reasons)
        yield from self.notes
        if self.admissible_step is not None:
            yield f"A constant step is admissible below {brief(self.admissible_step)}."
        if names := [name for name in self.constants if name != "epsilon"]:
            repaired = self.repaired_constants
            yield ""
            yield from table(
                {
                    "constant": names,
                    "as printed": [brief(self.constants[name]) for name in names],
                    "repaired": [brief(repaired[n]) if n in repaired else "" for n in names],
                    "origin": [self.origins[name] for name in names],
                },
                len(names),
            )
        if self.round:
            curve = {"round": self.round, "mse at most": self.mse_bound}
            curve["repaired"] = self.repaired_mse_bound
            yield ""
            yield from table({name: [*map(brief, spaced(each))] for name, each in curve.items()})


def bounds(experiment: ExperimentLike, *, overrides: Overrides | None = None) -> Bounds:
    """Theorem 3 for consensus, or Theorem 5 for Push-SA. Raises InputError."""
    loaded = load_experiment(experiment, overrides)
    with blaming(loaded.origin):
        setup = Setup.of(loaded)
        objection = NOT_STEPPED if setup.method != "steps" else instability(setup)
        if not loaded.step and objection:
            return Bounds(
                5 if setup.communication.pushes else 3, applicable=False, reasons=[objection]
            )
        return bounds_for(step_plan_for(setup))


def quick_bound(plan: StepPlan) -> tuple[list[int], list[float]] | None:
    """Recorded rounds and the repaired bound on their mse, if a theorem applies within the run."""
    premises, step = Premises(plan.setup, plan.gain), plan.step
    if _wrong_form(plan) or not premises.largest_norms or not premises.gammas:
        return None
    # Every theorem waits until α K2 γ_max ≤ 0.1 at the least, and K2 exceeds this.
    least_K2 = 144 + 916 * premises.largest_norms[0] ** 2
    if step.size / plan.records[-1] ** step.power * least_K2 * premises.gammas[1] > 0.1:
        return None
    found = bounds_for(plan)
    pairs = [
        (round, value)
        for round, value in zip(found.round, found.repaired_mse_bound, strict=True)
        if isinstance(round, int) and isinstance(value, float) and round <= plan.records[-1]
    ]
    return ([round for round, _ in pairs], [value for _, value in pairs]) if pairs else None


def bounds_for(plan: StepPlan) -> Bounds:
    setup, premises = plan.setup, Premises(plan.setup, plan.gain)
    case = None if setup.communication.pushes else 1 if plan.step.power == 0 else 2
    reasons = _unmet_assumptions(premises, plan)
    found = Bounds(5 if setup.communication.pushes else 3, False, reasons, case)
    if reasons:
        return replace(found, reasons=reasons + _wrong_form(plan))
    symbols = Symbols.of(premises)
    if not setup.communication.pushes:
        found = replace(found, admissible_step=figure(symbols.admissible_step()))
    if reasons := _wrong_form(plan) + _wrong_size(symbols, plan):
        return _with_constants(replace(found, reasons=reasons), _closed_forms(symbols, plan))
    found = replace(found, applicable=True)
    if case == 1:
        return _with_theorem(
            found, theorems.fixed_step(symbols, plan, mp.mpf(plan.step.size)), plan
        )
    if (estimates := pilot.estimate(plan, premises, symbols)) is None:
        note = "Its other constants must be simulated, and the steps stay large for too long."
        return _with_constants(replace(found, notes=[note]), _closed_forms(symbols, plan))
    theorem = theorems.push_sa if setup.communication.pushes else theorems.shrinking_step
    return _with_theorem(found, theorem(symbols, plan, estimates), plan)


def _unmet_assumptions(premises: Premises, plan: StepPlan) -> list[str]:
    setup = plan.setup
    unmet = [
        f"{finding.name}: {finding.text}"
        for finding in assumptions.findings(premises, plan)
        if finding.status != "holds" and finding.name != assumptions.STEP
    ]
    return unmet + ["b is private, so b_max and θ* are unknown."] * setup.is_private


def _wrong_form(plan: StepPlan) -> list[str]:
    step, setup, reasons = plan.step, plan.setup, []
    if (step.power, step.offset) != (1, 1) and (setup.communication.pushes or step.power != 0):
        constant = "" if setup.communication.pushes else ", or a constant (step.power=0)"
        reasons.append(
            f"The step is {plan.steps}, and must be α₀ / (t + 1) (step.power=1 step.offset=1)"
            f"{constant}. `pushsa forecast` gives the error for any step."
        )
    if setup.communication.pushes and setup.communication.weights != "uniform":
        reasons.append("The weights must be 1 / out-degree: set algorithm.weights=uniform.")
    return reasons


def _wrong_size(symbols: Symbols, plan: StepPlan) -> list[str]:
    size = mp.mpf(plan.step.size)
    if plan.step.power == 0 and not plan.setup.communication.pushes:
        limits = symbols.step_limits(symbols.tau(size))
        broken = [f"{name} = {brief(limit)}" for name, limit in limits.items() if size >= limit]
        cure = f"Set step.size={brief(0.9 * symbols.admissible_step())}."
        return [f"α = {brief(size)} must be below {' and '.join(broken)}. {cure}"] * bool(broken)
    if size >= (least := symbols.gamma_max / 0.9):
        return []
    cure = f"Set step.size={brief(1.001 * least)}."
    return [f"α₀ = {brief(size)} must be at least γ_max / 0.9 = {brief(least)}. {cure}"]


def _closed_forms(symbols: Symbols, plan: StepPlan) -> Constants:
    if plan.setup.communication.pushes:
        return theorems.push_constants(symbols, plan)
    alpha = symbols.admissible_step() / 2 if plan.step.power else mp.mpf(plan.step.size)
    return theorems.consensus_constants(symbols, alpha)


def _with_constants(
    found: Bounds, constants: Constants, estimated: frozenset[str] = frozenset()
) -> Bounds:
    shown = {name: figure(value) for name, value in constants.items()}
    shown["epsilon"] = one_minus(constants["one_minus_epsilon"])
    origins = {name: "estimated" if name in estimated else "derived" for name in shown}
    return replace(found, constants=shown, origins=origins)


def _with_theorem(found: Bounds, theorem: Theorem, plan: StepPlan) -> Bounds:
    setup, first, notes = plan.setup, theorem.first_round, []
    if not (rounds := [round for round in plan.records if round >= first]):
        rounds = [first * round(10 ** (2 + k / 4)) // 100 for k in range(_POINTS_PAST_THE_RUN)]
        notes.append(f"That is past the run's {plan.records[-1]:,} rounds, and so is the curve.")
    printed, repaired = zip(*map(theorem.at, rounds), strict=True)
    # The mse weighs agents alike, and π weighs each by at least π_min.
    unit: Real = setup.agents * (1 if setup.communication.pushes else float(setup.influence.min()))
    return replace(
        _with_constants(found, theorem.constants, theorem.estimated),
        repaired_constants={name: figure(value) for name, value in theorem.repaired.items()},
        first_round=figure(first),
        round=[*map(figure, rounds)],
        bound=[*map(figure, printed)],
        mse_bound=[figure(value / unit) for value in printed],
        repaired_bound=[*map(figure, repaired)],
        repaired_mse_bound=[figure(value / unit) for value in repaired],
        notes=notes,
    )
