"""The plan: everything decided and checked, ready for any back end."""

from dataclasses import dataclass

import numpy as np

from pushsa.analysis.default_step import DefaultStep
from pushsa.analysis.preflight import disconnection, instability, resonance, too_few_rounds
from pushsa.analysis.rounds import burn_in, recorded_rounds
from pushsa.analysis.run_length import RunLength
from pushsa.analysis.setup import Setup
from pushsa.analysis.step_gains import step_gains
from pushsa.inputs.schema import Experiment, Step
from pushsa.planning.outlook import Outlook
from pushsa.problems.problem import FiniteProblem
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.gains import product
from pushsa_agent.learning.learner import Averaging
from pushsa_agent.learning.steps import Steps
from pushsa_agent.learning.tables import DenseTerms
from pushsa_agent.learning.tails import TailCheck
from pushsa_agent.program import Program
from pushsa_coordinator.services.interfaces import Source


@dataclass(frozen=True)
class Plan:
    setup: Setup
    step: Step
    program: Program  # of all agents
    records: list[int]
    outlook: Outlook

    @property
    def experiment(self) -> Experiment:
        """With every choice filled in."""
        setup, given = self.setup, self.setup.experiment
        samples = "independent" if setup.problem.own_samples else "shared"
        weights = setup.communication.weights
        return given.model_copy(
            update={
                "problem": given.problem.model_copy(update={"samples": samples}),
                "network": given.network.model_copy(update={"agents": setup.agents}),
                "algorithm": given.algorithm.model_copy(update={"weights": weights}),
                "step": self.step,
            }
        )

    @property
    def steps(self) -> Steps:
        return self.step.sizes

    @property
    def gain(self) -> Floats | None:
        return product(*self.program.gains)

    def source(self) -> Source:
        return self.setup.problem.source(self.setup.experiment.seed, self.program.replicas)


def make_plan(experiment: Experiment, *, skip_checks: bool = False) -> Plan:
    with blaming(experiment.origin):
        return plan_for(Setup.of(experiment), skip_checks=skip_checks)


def plan_for(setup: Setup, *, skip_checks: bool = False) -> Plan:
    step, length = setup.experiment.step, None
    _require_samples(setup)
    if not skip_checks:
        for check in (disconnection, instability, resonance):
            _refuse(check(setup))
    if step is None:
        length = RunLength(DefaultStep(setup))
        _refuse("" if skip_checks else too_few_rounds(length))
        step = length.default.step(setup.experiment.rounds)
    gains = step_gains(setup, step)
    return assemble(setup, step, gains, Outlook.of(setup, step, product(*gains), length))


def assemble(setup: Setup, step: Step, gains: list[Floats], outlook: Outlook) -> Plan:
    """From choices that have been made, here or when the experiment was deployed."""
    experiment, problem, averaging = setup.experiment, setup.problem, _averaging(setup, step)
    records = recorded_rounds(experiment.rounds, experiment.record, averaging != "none")
    tail_check, law = None, np.empty(0)
    if setup.is_private and not outlook.no_interval and setup.equation:
        averaged = experiment.rounds - burn_in(experiment.rounds)
        tail_check = TailCheck(setup.equation.newton_factors, averaged)
    if setup.model and (tail_check or isinstance(problem.terms, DenseTerms)):
        law = setup.model.chain.law
    program = Program(
        rule=setup.rule,
        terms=problem.terms,
        gains=gains,
        initial=setup.initial,
        scales=setup.scales,
        replicas=experiment.replicas,
        averaging=averaging,
        own_samples=problem.own_samples,
        faults=setup.communication.faults,
        deadline_s=experiment.cluster.deadline_s,
        law=law,
        private=problem.private,
        tail_check=tail_check,
    )
    return Plan(setup, step, program, records, outlook)


def _averaging(setup: Setup, step: Step) -> Averaging:
    if step.estimator == "last":
        return "none"
    if step.gain_kind != "newton" or not setup.algorithm.has_linear_limit:
        return "plain"
    is_centred = step.estimator == "centred" and setup.problem.has_private_matrix
    return "centred" if is_centred else "corrected"


def _refuse(objection: str) -> None:
    if objection:
        raise InputError(f"{objection} (--skip-checks runs it regardless.)")


def _require_samples(setup: Setup) -> None:
    problem, rounds = setup.problem, setup.experiment.rounds
    replay = problem.replay if isinstance(problem, FiniteProblem) else None
    if replay is not None and len(replay) < rounds:
        raise InputError(
            f"`rounds` is {rounds:,}, and `replay` has {len(replay):,} states. Lower it."
        )
