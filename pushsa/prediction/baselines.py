"""Two yardsticks on a run's own samples, steps and gain. Both are Push-SA, on other graphs.

Centralised: one learner steps along Σ influence_i (A^i θ + b^i), as if it held everyone's data.
No communication: each agent steps along its own A^i θ + b^i.
"""

import sys
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from pushsa.engines.choice import choose_engine, take_batches
from pushsa.engines.engine import Rounds
from pushsa.engines.threads import ThreadPool
from pushsa.planning.plan import StepPlan
from pushsa.problems.models import blend
from pushsa_agent.learning.learner import Learning
from pushsa_agent.learning.rules.push_sa import PushSA
from pushsa_agent.learning.tables import DenseTerms, Tables
from pushsa_agent.protocol.agent import AgentJob
from pushsa_agent.protocol.graphs import Graphs
from pushsa_coordinator.services.interfaces import BEGINNING

_BLOCK_S = 0.01
_BLOCK_BYTES = 2**22
_WORTH_LOADING_NUMBA = 15_000  # rounds, of up to a hundred paths
_MAX_COMPLETE_AGENTS = 1_000


def baseline_errors(
    plan: StepPlan, rounds: list[int], budget_s: float, *, centralised: bool
) -> Iterator[float]:
    """The mean-square error at each of these rounds, while time lasts. Raises DivergenceError."""
    setup, learning = plan.setup, _learning(plan, centralised)
    assert setup.limit is not None
    agents, job = len(learning.scales), AgentJob(learning, setup.problem.own_samples)
    graph = _even_graph(agents, complete=centralised)
    work = max(rounds, default=0) * max(1, agents * learning.replicas / 100)
    compiled = "pushsa.engines.compiled" in sys.modules or work > _WORTH_LOADING_NUMBA
    with ExitStack() as stack:
        new_engine, source, _ = choose_engine(
            job,
            agents,
            plan.source(),
            stack.enter_context(ThreadPool()),
            stack,
            batch=setup.batch,
            compiled=compiled,
        )
        engine = new_engine(job, BEGINNING)
        source.restore({})
        stretch, paths = plan.tuner().stretch, agents * learning.replicas * setup.batch
        most_rounds = _BLOCK_BYTES // (paths * setup.problem.sample_bytes)
        round, block_rounds, stop_at = 0, 1, time.monotonic() + budget_s
        while (due := rounds[bisect_right(rounds, round) :]) and (
            began_at := time.monotonic()
        ) <= stop_at:
            samples = take_batches(source, stretch, round, min(block_rounds, due[-1] - round))
            graphs = graph._replace(of_round=np.zeros(len(samples), int))
            block = Rounds(round, graphs, samples, plan.steps(round, len(samples)), due)
            for round in engine.advance(block):
                if round in due:
                    errors = engine.reading().theta - setup.limit
                    yield float(np.vdot(errors, errors)) * setup.dimension / errors.size
            if time.monotonic() - began_at < _BLOCK_S:
                block_rounds = min(2 * block_rounds, max(1, most_rounds))


def can_centralise(plan: StepPlan) -> bool:
    return _can_pool(plan) or plan.setup.agents <= _MAX_COMPLETE_AGENTS


def _can_pool(plan: StepPlan) -> bool:
    """With shared samples and tables, one agent can stand for all."""
    return isinstance(plan.program.terms, Tables) and not plan.setup.problem.own_samples


def _learning(plan: StepPlan, centralised: bool) -> Learning:
    run, influence = plan.program.learning(), plan.setup.influence
    terms, initial, scales = run.terms, run.initial, np.ones(len(influence))
    if centralised:
        initial, scales = blend(initial, influence)[None], len(influence) * influence
    if centralised and _can_pool(plan):
        assert isinstance(terms, Tables)
        terms, scales = terms._replace(offsets=blend(terms.offsets, influence)[None]), np.ones(1)
        if isinstance(terms, DenseTerms):
            terms = terms._replace(matrices=blend(terms.matrices, influence)[None])
    return Learning(PushSA, terms, initial, scales, run.replicas)


def _even_graph(agents: int, *, complete: bool) -> Graphs:
    node, degree = np.arange(agents, dtype=np.int32), agents if complete else 1
    source, target = np.tile(node, degree), np.repeat(node, degree)
    return Graphs(np.zeros(1, int), source * 0, source, target, np.full(len(source), 1 / degree))
