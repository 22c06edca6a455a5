"""From an experiment to its plan, with the checks that come before a run."""

import numpy as np

from pushsa.analysis.default_step import DefaultStep
from pushsa.analysis.measures import reference_of
from pushsa.analysis.preflight import CHECKS, default_length, too_few_rounds
from pushsa.analysis.rounds import burn_in, recorded_rounds
from pushsa.analysis.run_length import RunLength
from pushsa.analysis.setup import Setup
from pushsa.analysis.step_gains import step_gains
from pushsa.inputs.schema import Experiment, Step
from pushsa.planning.attendance import attendance_for
from pushsa.planning.outlook import Outlook
from pushsa.planning.plan import Plan, StepPlan
from pushsa.planning.programs import basic_program
from pushsa.planning.tuned import tuned_outlook, tuned_plan
from pushsa.problems.problem import FiniteProblem
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.gains import product
from pushsa_agent.learning.learner import Averaging
from pushsa_agent.learning.tables import DenseTerms
from pushsa_agent.learning.tails import TailCheck
from pushsa_coordinator.tuning.pooling import batch_rounds

NOT_STEPPED = (
    "This run is an exact fit, or is tuned as it goes, so it has no steps to predict. Give "
    "`rounds` and a [step] or, where the whole problem is known, `rounds` alone."
)


def make_plan(experiment: Experiment, *, skip_checks: bool = False) -> Plan:
    with blaming(experiment.origin):
        return plan_for(Setup.of(experiment), skip_checks=skip_checks)


def plan_for(setup: Setup, *, skip_checks: bool = False, length: RunLength | None = None) -> Plan:
    step = setup.experiment.step
    _require_samples(setup)
    reference_of(setup)  # which refuses one of the wrong length
    if not skip_checks:
        for check in CHECKS:
            _refuse(check(setup))
    if length := length or default_length(setup):
        _refuse("" if skip_checks else too_few_rounds(length))
    if setup.method != "steps":
        gain = setup.equation.newton_gain if length and setup.equation else None
        return tuned_plan(setup, gain, tuned_outlook(setup, length))
    if step is None:
        length = length or RunLength(DefaultStep(setup))
        step = length.default.step(setup.rounds)
    gains = step_gains(setup, step)
    return step_plan(setup, step, gains, Outlook.of_steps(setup, step, product(*gains), length))


def step_plan_for(setup: Setup, length: RunLength | None = None) -> StepPlan:
    """For what predicts a run from its steps."""
    if not isinstance(plan := plan_for(setup, skip_checks=True, length=length), StepPlan):
        raise InputError(NOT_STEPPED)
    return plan


def step_plan(setup: Setup, step: Step, gains: list[Floats], outlook: Outlook) -> StepPlan:
    """From choices that have been made, here or when the experiment was deployed."""
    averaging, tail_check, law = _averaging(setup, step), None, np.empty(0)
    records = recorded_rounds(
        setup.rounds, setup.experiment.record, averaging != "none", setup.network.every
    )
    if attendance := attendance_for(setup, gains[-1] if step.gain_kind == "newton" else None):
        every = batch_rounds(setup.rounds)
        records = sorted({*records, *range(every, setup.rounds, every)})
    if setup.is_private and not outlook.no_interval and setup.equation:
        averaged = (setup.rounds - burn_in(setup.rounds)) * setup.batch
        tail_check = TailCheck(setup.equation.newton_factors, averaged)
    needs_law = isinstance(setup.problem.terms, DenseTerms) or (
        averaging == "centred" and not setup.problem.data
    )
    if setup.model and (tail_check or needs_law):
        law = setup.model.chain.law
    program = basic_program(setup)._replace(
        gains=gains, averaging=averaging, law=law, tail_check=tail_check, batch=setup.batch
    )
    return StepPlan(setup, program, records, outlook, attendance, step)


def _averaging(setup: Setup, step: Step) -> Averaging:
    if step.estimator == "last":
        return "none"
    if step.gain_kind != "newton" or not (
        setup.algorithm.has_linear_limit or setup.algorithm.liars
    ):
        return "plain"
    is_centred = step.estimator == "centred" and setup.problem.has_private_matrix
    if is_centred and setup.model and setup.model.has_trace:
        raise InputError('estimator = "centred" needs `trace_decay` = 0. Use "average".')
    return "centred" if is_centred else "corrected"


def _refuse(objection: str) -> None:
    if objection:
        raise InputError(f"{objection} (--skip-checks runs it regardless.)")


def _require_samples(setup: Setup) -> None:
    problem, samples = setup.problem, setup.experiment.samples
    replay = problem.replay if isinstance(problem, FiniteProblem) else None
    if replay is not None and samples and len(replay) < samples:
        raise InputError(
            f"`{setup.experiment.length_key}` asks for {samples:,} samples, and `replay` has "
            f"{len(replay):,} states. Lower it."
        )
