"""Whether an experiment will run, and which of the paper's assumptions it meets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from pushsa.analysis.preflight import objections
from pushsa.analysis.setup import Setup
from pushsa.columns import table
from pushsa.inputs.loading import ExperimentLike, Overrides, load_experiment
from pushsa.networks.network import WeightsError
from pushsa.planning.masked import describe_masks, has_own_data
from pushsa.planning.outlook import listed
from pushsa.planning.plan import StepPlan
from pushsa.planning.planner import plan_for
from pushsa.prediction.assumptions import Finding, findings
from pushsa.prediction.premises import Premises
from pushsa.prediction.printout import Printout
from pushsa.storage.wording import limits_differ
from pushsa_agent.errors import InputError, blaming

_MARKS = {"holds": "ok", "unknown": "?", "voids": "void", "dooms": "FAIL"}
_MAX_ROWS = 16


@dataclass(frozen=True, repr=False)
class Check(Printout):
    """None stands for what is unknown, or does not exist."""

    problems: list[str]  # why the run would be refused
    ok: bool
    connected: bool
    stranded: list[str]
    names: list[str]  # of θ's entries
    agent_names: list[str]
    hurwitz: bool | None = None
    margin: float | None = None
    gamma_min: float | None = None
    gamma_max: float | None = None
    period: int | None = None  # of the chain
    window: int | None = None
    diameter: int | None = None
    influence: list[float] | None = None
    min_push_weight: float | None = None
    limit: list[float] | None = None
    average_limit: list[float] | None = None
    distance_from_average: float | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        yield from self.notes
        for finding in self.findings:
            yield f"{_MARKS[finding.status]:<5} {finding.name}: {finding.text}"
        yield ""
        yield from self._limits()
        if self.influence and np.ptp(self.influence) > 1e-9 * max(self.influence):
            yield from table({"agent": self.agent_names, "influence": self.influence}, _MAX_ROWS)
            yield ""
        if not self.ok:
            yield "`pushsa run` refuses this, for what is marked FAIL."
        elif any(finding.status == "voids" for finding in self.findings):
            yield "This will run. What is marked void costs only a theorem's guarantee."
        else:
            yield "This will run."

    def _limits(self) -> Iterator[str]:
        if self.limit is None:
            return
        if limits_differ({"limit": self.limit, "average_limit": self.average_limit}):
            yield f"θ* is {self.distance_from_average:.4g} from the plain-average solution."
            columns = {"θ*": self.limit, "plain average": self.average_limit or []}
        else:
            yield "θ* is the plain-average solution."
            columns = {"θ*": self.limit}
        yield from table({"entry": self.names, **columns}, _MAX_ROWS)
        yield ""


def check(experiment: ExperimentLike, *, overrides: Overrides | None = None) -> Check:
    """Test the paper's assumptions. `.ok` says whether `run` would accept the experiment.

    Raises InputError only if the experiment cannot be read.
    """
    loaded, bad_weights = load_experiment(experiment, overrides), ""
    with blaming(loaded.origin):
        try:
            setup = Setup.of(loaded)
        except WeightsError as error:
            bad_weights = error.args[0]
            setup = Setup.of(load_experiment(loaded, {"algorithm.weights": "uniform"}))
    private = ["The data is private, so θ* is unknown here, and the run needs `pushsa deploy`."]
    found = Check(
        problems=[],
        ok=True,
        connected=not setup.communication.disconnected_agents,
        stranded=setup.communication.disconnected_agents,
        names=setup.problem.names,
        agent_names=setup.network.names,
        notes=setup.notes + private * setup.is_private,
    )
    if has_own_data(setup) and not bad_weights:
        found = replace(found, notes=[*found.notes, describe_masks(setup)])
    if bad_weights:  # without weights there is nothing more to test
        return _refused(found, [bad_weights])
    try:
        problems, length = objections(setup)
        plan = plan_for(setup, skip_checks=True, length=length)
    except InputError as error:
        problems, plan = [str(error)], None
    if plan and not problems and plan.program.averaging != "none" and plan.outlook.no_interval:
        caveat = f"There will be no 95% interval: {plan.outlook.no_interval}."
        found = replace(found, notes=[*found.notes, caveat])
    return _refused(
        _with_figures(found, setup, plan if isinstance(plan, StepPlan) else None), problems
    )


def _refused(found: Check, problems: list[str]) -> Check:
    """Each problem gets a line, unless an assumption's line states it already."""
    stated = [finding.text for finding in found.findings if finding.status == "dooms"]
    others = [] if stated else [Finding("The run", "dooms", text) for text in problems]
    problems = stated or problems
    return replace(found, ok=not problems, problems=problems, findings=found.findings + others)


def _with_figures(found: Check, setup: Setup, plan: StepPlan | None) -> Check:
    # The default's own gain would make every A look the same, so only a given one counts.
    gain = plan.gain if plan and setup.experiment.step else None
    premises, equation = Premises(setup, gain), setup.equation
    gamma_min, gamma_max = premises.gammas or (None, None)
    limit, average = setup.limit, setup.average_limit()
    distance = None if limit is None or average is None else math.dist(limit, average)
    return replace(
        found,
        hurwitz=equation.is_hurwitz(gain) if equation else None,
        margin=equation.margin(gain) if equation else None,
        gamma_min=gamma_min,
        gamma_max=gamma_max,
        period=setup.model.chain.period if setup.model else None,
        window=premises.window,
        diameter=premises.diameter and premises.diameter[0],
        influence=listed(setup.influence) if found.connected else None,
        min_push_weight=float(setup.communication.least_push_weights.min())
        if found.connected
        else None,
        limit=listed(limit),
        average_limit=listed(average),
        distance_from_average=distance,
        findings=findings(premises, plan),
    )
