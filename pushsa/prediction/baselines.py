"""Two yardsticks on a run's own samples, steps and gain.

Centralised: one learner steps along Σ say_i (A^i θ + b^i), as if it held everyone's data.
No communication: each agent steps along its own A^i θ + b^i.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from pushsa.planning.plan import Plan
from pushsa.problems.models import blend
from pushsa.problems.sources import Walk
from pushsa_agent.arrays import Floats, Samples
from pushsa_agent.learning.algorithms import Learners
from pushsa_agent.learning.learner import DivergenceError, is_sane
from pushsa_agent.learning.rules import PushSA
from pushsa_agent.learning.terms import DenseTerms, Terms
from pushsa_agent.protocol.graphs import Graphs
from pushsa_coordinator.services.interfaces import BEGINNING, Source

_BLOCK_S = 0.01
_BLOCK_BYTES = 2**22
_WORTH_LOADING_NUMBA_S = 2.0
_MAX_COMPLETE_AGENTS = 1_000


class _Baseline(Protocol):
    source: Source

    def advance(self, first: int, samples: Samples, steps: Floats) -> Floats:
        """θ after these rounds, as (agent, replica, K)."""


def baseline_errors(
    plan: Plan, rounds: list[int], budget_s: float, *, centralised: bool
) -> Iterator[float]:
    """The mean-square error at each of these rounds, while time lasts. Raises DivergenceError."""
    setting = plan.setting
    assert setting.limit is not None
    baseline = _choose(plan, budget_s, centralised)(plan, centralised)
    baseline.source.restore({})
    paths = setting.experiment.replicas * (setting.agents if setting.problem.own_samples else 1)
    most_rounds = max(1, _BLOCK_BYTES // (paths * setting.problem.sample_bytes))
    round, block_rounds, stop_at = 0, 1, time.monotonic() + budget_s
    for record in rounds:
        while round < record:
            if (began_at := time.monotonic()) > stop_at:
                return
            samples = baseline.source.take(min(block_rounds, record - round))
            theta = baseline.advance(round, samples, plan.steps(round, len(samples)))
            round += len(samples)
            if len(samples) == block_rounds and time.monotonic() - began_at < _BLOCK_S:
                block_rounds = min(2 * block_rounds, most_rounds)
        if not is_sane((apart := theta - setting.limit).tobytes()):
            raise DivergenceError(round, 0, apart)
        yield float(np.vdot(apart, apart)) * setting.dimension / apart.size


def _choose(plan: Plan, budget_s: float, centralised: bool) -> Callable[[Plan, bool], _Baseline]:
    setting = plan.setting
    is_worth_it = "pushsa.engines.compiled" in sys.modules or budget_s > _WORTH_LOADING_NUMBA_S
    is_complete = centralised and setting.problem.own_samples
    fits = not is_complete or setting.agents <= _MAX_COMPLETE_AGENTS
    return _Compiled if is_worth_it and fits and isinstance(plan.learners.drifts, Terms) else _Plain


class _Plain:
    """For any problem, through each agent's own drift."""

    def __init__(self, plan: Plan, centralised: bool) -> None:
        setting, replicas = plan.setting, plan.setting.experiment.replicas
        self.source = plan.source()
        self._own_samples = setting.problem.own_samples
        self._influence = setting.influence if centralised else None
        drifts, agents = plan.learners.drifts, range(setting.agents)
        self._drifts = [drifts.drift(agent, replicas) for agent in agents]
        shape = setting.agents, replicas, setting.dimension
        self._theta = np.broadcast_to(_start(plan, centralised)[:, None], shape).copy()

    def advance(self, first: int, samples: Samples, steps: Floats) -> Floats:
        theta, moves = self._theta, np.empty_like(self._theta)
        prepared = [
            drift.prepare(samples[:, :, agent] if self._own_samples else samples)
            for agent, drift in enumerate(self._drifts)
        ]
        for step, *seen in zip(steps.tolist(), *prepared, strict=True):
            for agent, drift in enumerate(self._drifts):
                drift.observe(seen[agent])
                moves[agent] = drift.at(theta[agent])
            theta += step * (
                moves if self._influence is None else np.tensordot(self._influence, moves, 1)
            )
        return theta


class _Compiled:
    """Both are Push-SA: with no arcs, or with all. Given shared samples, one agent can be all."""

    def __init__(self, plan: Plan, centralised: bool) -> None:
        from pushsa.engines.compiled import CompiledEngine, CompiledWalk, ThreadPool

        setting, terms, threads = plan.setting, plan.learners.drifts, ThreadPool()
        assert isinstance(terms, Terms)
        scales = setting.agents * setting.influence if centralised else np.ones(setting.agents)
        if centralised and not setting.problem.own_samples:
            terms, scales = _pooled(terms, setting.influence), np.ones(1)
        replicas = setting.experiment.replicas
        learners = Learners(PushSA(), terms, _start(plan, centralised), scales, replicas, "none")
        self._engine = CompiledEngine(learners, terms, BEGINNING, threads)
        self._graph = _even_graph(len(scales), complete=centralised)
        source = plan.source()
        self.source: Source = CompiledWalk(source, threads) if isinstance(source, Walk) else source

    def advance(self, first: int, samples: Samples, steps: Floats) -> Floats:
        graphs = self._graph._replace(of_round=np.zeros(len(steps), int))
        self._engine.advance(first, graphs, samples, steps)
        return self._engine.reading().theta


def _start(plan: Plan, centralised: bool) -> Floats:
    initial = plan.setting.initial
    return blend(initial, plan.setting.influence)[None] if centralised else initial


def _pooled(terms: Terms, influence: Floats) -> Terms:
    offsets = blend(terms.offsets, influence)[None]
    if isinstance(terms, DenseTerms):
        return DenseTerms(blend(terms.matrices, influence)[None], offsets)
    return terms._replace(offsets=offsets)


def _even_graph(agents: int, *, complete: bool) -> Graphs:
    node, degree = np.arange(agents, dtype=np.int32), agents if complete else 1
    source, target = np.tile(node, degree), np.repeat(node, degree)
    return Graphs(np.zeros(1, int), source * 0, source, target, np.full(len(source), 1 / degree))
