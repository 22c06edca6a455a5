"""The plan: everything decided, ready for either back end."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pushsa.analysis.default_step import DefaultStep
from pushsa.analysis.interval_validity import interval_caveat
from pushsa.analysis.preflight import disconnection, instability, resonance, too_few_rounds
from pushsa.analysis.rounds import recorded_rounds
from pushsa.analysis.run_length import RunLength
from pushsa.analysis.setting import Setting
from pushsa.inputs.schema import Experiment, Step
from pushsa.problems.problem import FiniteProblem
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.algorithms import Learners, Steps
from pushsa_agent.learning.learner import Averaging, Centring
from pushsa_agent.learning.terms import product
from pushsa_agent.protocol.agent import AgentJob
from pushsa_coordinator.services.interfaces import Source


@dataclass(frozen=True)
class Plan:
    setting: Setting
    step: Step
    gains: list[Floats]  # they multiply the drift in turn
    length: RunLength | None  # where it has been worked out already

    @cached_property
    def gain(self) -> Floats | None:
        return product(self.gains)

    @cached_property
    def experiment(self) -> Experiment:
        """With every choice filled in."""
        setting, given = self.setting, self.setting.experiment
        samples = "independent" if setting.problem.own_samples else "shared"
        return given.model_copy(
            update={
                "problem": given.problem.model_copy(update={"samples": samples}),
                "network": given.network.model_copy(update={"agents": setting.agents}),
                "algorithm": given.algorithm.model_copy(update={"weights": setting.weights}),
                "step": self.step,
            }
        )

    @property
    def steps(self) -> Steps:
        return Steps(self.step.size, self.step.power, self.step.offset)

    @property
    def averaging(self) -> Averaging:
        if self.step.estimator == "last":
            return "none"
        if self.step.gain_kind != "newton" or not self.setting.has_builtin_rule:
            return "plain"
        model = self.setting.model
        is_centred = self.step.estimator == "centred" and model and model.has_private_matrix
        return "centred" if is_centred else "corrected"

    @cached_property
    def records(self) -> list[int]:
        experiment = self.setting.experiment
        return recorded_rounds(experiment.rounds, experiment.record, self.averaging != "none")

    @cached_property
    def interval_caveat(self) -> str:
        length = self.length
        if length is None and self.averaging != "none":
            with suppress(InputError):
                length = RunLength(DefaultStep(self.setting))
        return interval_caveat(self.setting, self.step, self.gain, length)

    @cached_property
    def learners(self) -> Learners:
        setting, drifts = self.setting, self.setting.problem.drifts(self.gains)
        parts = setting.rule, drifts, setting.initial, setting.scales, setting.experiment.replicas
        if self.averaging != "centred":
            return Learners(*parts, self.averaging)
        assert isinstance(setting.problem, FiniteProblem)
        chain, (*first, last) = setting.problem.model.chain, self.gains
        means = setting.problem.drifts(first).own_matrices(chain.law, chain.owner)
        return Learners(*parts, "centred", Centring(means, last))

    def agent_job(self) -> AgentJob:
        setting = self.setting
        deadline_s = setting.experiment.cluster.deadline_s
        return AgentJob(self.learners, setting.problem.own_samples, setting.faults, deadline_s)

    def source(self) -> Source:
        experiment = self.setting.experiment
        return self.setting.problem.source(experiment.seed, experiment.replicas)

    def blow_up_size(self) -> float:
        """A θ this large is no answer to this problem."""
        setting, model = self.setting, self.setting.model
        if model is None or setting.is_private or not setting.has_builtin_rule:
            return 1e20
        gain = np.eye(setting.dimension) if self.gain is None else self.gain
        push = self.steps(0, 1)[0] * model.max_offset_norm(gain)
        limit = 0 if setting.limit is None else abs(setting.limit).max()
        return float(1e6 * max(abs(setting.initial).max(), push, limit, 1e-100))


def make_plan(experiment: Experiment, *, skip_checks: bool = False) -> Plan:
    with blaming(experiment.origin):
        return plan_for(Setting(experiment), skip_checks=skip_checks)


def plan_for(setting: Setting, *, skip_checks: bool = False) -> Plan:
    step, length = setting.experiment.step, None
    _require_samples(setting)
    setting.communication_schedule  # noqa: B018 (undefined weights are bad input, and cannot be skipped)
    if not skip_checks:
        for check in (disconnection, instability, resonance):
            _refuse(check(setting))
    if step is None:
        length = RunLength(DefaultStep(setting))
        _refuse("" if skip_checks else too_few_rounds(length))
        step = length.default.step(setting.experiment.rounds)
    return Plan(setting, step, setting.gains(step), length)


def _refuse(objection: str) -> None:
    if objection:
        raise InputError(f"{objection} (--skip-checks runs it regardless.)")


def _require_samples(setting: Setting) -> None:
    problem, rounds = setting.problem, setting.experiment.rounds
    replay = problem.replay if isinstance(problem, FiniteProblem) else None
    if replay is not None and len(replay) < rounds:
        raise InputError(
            f"`rounds` is {rounds:,}, and `replay` has {len(replay):,} states. Lower it."
        )
