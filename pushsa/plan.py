"""The plan: everything decided, ready for either back end."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pushsa.algorithms import Learners, Steps
from pushsa.errors import InputError, blaming
from pushsa.experiments.schema import Experiment, Step
from pushsa.problems.problem import FiniteProblem
from pushsa.results.rounds import recorded_rounds
from pushsa.setting import Setting
from pushsa.theory.defaults import DefaultStep
from pushsa.theory.obstacles import disconnection, instability, resonance, too_few_rounds
from pushsa.theory.trust import interval_caveat
from pushsa_agent.agent import AgentJob
from pushsa_agent.arrays import Floats
from pushsa_agent.learner import Averaging
from pushsa_coordinator.interfaces import Source


@dataclass(frozen=True)
class Plan:
    setting: Setting
    step: Step
    gain: Floats | None
    default: DefaultStep | None  # where it has been worked out already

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
        is_corrected = self.step.gain_kind == "newton" and self.setting.has_builtin_rule
        return "corrected" if is_corrected else "plain"

    @cached_property
    def records(self) -> list[int]:
        experiment = self.setting.experiment
        return recorded_rounds(experiment.rounds, experiment.record, self.averaging != "none")

    @cached_property
    def interval_caveat(self) -> str:
        default = self.default
        if default is None and self.averaging != "none":
            with suppress(InputError):
                default = DefaultStep(self.setting)
        return interval_caveat(self.setting, self.step, self.gain, default)

    @cached_property
    def learners(self) -> Learners:
        setting, drifts = self.setting, self.setting.problem.drifts(self.gain)
        replicas = setting.experiment.replicas
        return Learners(
            setting.rule, drifts, setting.initial, setting.scales, replicas, self.averaging
        )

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
        if model is None or setting.is_private:
            return 1e20
        gain = np.eye(setting.dimension) if self.gain is None else self.gain
        push = self.steps(0, 1)[0] * model.max_offset_norm(gain)
        limit = 0 if setting.limit is None else abs(setting.limit).max()
        return float(1e6 * max(abs(setting.initial).max(), push, limit, 1e-100))


def make_plan(experiment: Experiment, *, skip_checks: bool = False) -> Plan:
    with blaming(experiment.origin):
        return plan_for(Setting(experiment), skip_checks=skip_checks)


def plan_for(setting: Setting, *, skip_checks: bool = False) -> Plan:
    step, default = setting.experiment.step, None
    _require_samples(setting)
    setting.talking  # noqa: B018 (undefined weights are bad input, and cannot be skipped)
    if not skip_checks:
        for check in (disconnection, instability, resonance):
            _refuse(check(setting))
    if step is None:
        default = DefaultStep(setting)
        _refuse("" if skip_checks else too_few_rounds(setting, default))
        step = default.step()
    return Plan(setting, step, setting.gain(step), default)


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
