"""A run's error as a jump-linear system: when it is one, what a round costs, and its tables.

The state z stacks each agent's θ̃ − y θ*, in well-scaled coordinates, and a final 1.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pushsa.analysis.setup import Setup
from pushsa.engines.engine import KERNELS, KUSHNER_YIN
from pushsa.planning.plan import StepPlan
from pushsa.problems.chain import Chain
from pushsa.problems.models import Factors, Model
from pushsa.problems.problem import FiniteProblem
from pushsa_agent.arrays import Floats, Integers
from pushsa_coordinator.services.interfaces import Schedule

_MAX_VALUES = 30_000_000  # in one table
_CHUNK_VALUES = 2_000_000
# Seconds for each operation, as fitted on an AMD EPYC. Constants keep the choice of method the
# same on every machine.
_VECTOR_S, _SCALAR_S, _ROUND_S, _NEW_ARC_S = 1.5e-10, 9e-10, 2e-7, 1.5e-7


def is_iid(chain: Chain) -> bool:
    if chain.emission.shape[0] == len(chain.starts):
        return True
    rows = chain.emission[chain.visited]
    if chain.owner is not None or np.ptp(np.diff(rows.indptr)):
        return False
    return bool(abs(rows - rows[np.zeros(rows.shape[0], int)]).max() < 1e-14)


def has_fixed_path(setup: Setup) -> bool:
    """Whether the samples are the same in every run."""
    problem = setup.problem
    return isinstance(problem, FiniteProblem) and (
        problem.replay is not None or problem.model.chain.is_fixed
    )


def why_not_jump_linear(setup: Setup) -> str:
    model = setup.model
    if model is None:
        return "the problem has no table of A(x)"
    if type(setup.algorithm) not in KERNELS:
        return "the rule is not one of the paper's"
    if setup.experiment.absences or setup.experiment.cluster.removed or setup.liars:
        return "some agents are absent, or lie"
    if setup.problem.redundant is not None:
        return "the features are redundant"
    if setup.batch > 1:
        return "a round takes a batch of samples"
    if model.has_trace:
        return "the trace of TD(λ) takes infinitely many values"
    if setup.communication.faults:
        return "the links are lossy"
    if isinstance(setup.problem, FiniteProblem) and setup.problem.replay is not None:
        return "the samples are replayed"
    if model.own_samples and setup.agents > 1 and not is_iid(model.chain):
        return "each agent walks a chain of its own"
    return ""


class Dynamics:
    """For a plan with a known θ* that `why_not_jump_linear` lets pass."""

    def __init__(self, plan: StepPlan) -> None:
        self.plan, equation = plan, plan.setup.equation
        assert equation and equation.white_model and equation.white_gain is not None
        self.basis = equation.basis
        self.limit = equation.white_gain @ equation.white_offset
        self._model: Model = equation.white_model
        self._gain = equation.white_gain
        if plan.step.gain_kind != "newton":
            inverse = np.linalg.inv(self.basis)
            self._gain = (inverse if plan.gain is None else inverse @ plan.gain) @ inverse.T
        self.agents, self.dimension = plan.setup.agents, plan.setup.dimension
        self.size = self.agents * self.dimension + 1
        self.is_iid = is_iid(self._model.chain)
        self._nodes = np.zeros(1, int) if self.is_iid else self._model.chain.visited

    @cached_property
    def first_errors(self) -> Floats:
        errors = np.linalg.solve(self.basis, self.plan.setup.initial.T).T - self.limit
        return np.broadcast_to(errors, (self.agents, self.dimension))

    @cached_property
    def schedule(self) -> Schedule:
        return self.plan.setup.communication.schedule()

    @cached_property
    def _factors(self) -> Factors:
        return self._model.factors(self._gain).around(self.limit)

    @cached_property
    def _pair_count(self) -> int:
        shared = self.agents * (self.agents + 1) // 2
        return self.is_iid * (self.agents if self._model.own_samples else shared)

    def seconds(self, rounds: int) -> float:
        """How long so many rounds should take; infinite if the tables are too large."""
        chain, size, network = self._model.chain, self.dimension, self.plan.setup.network
        area, noise = self.size * (self.size + 4), self._pair_count * (size * (size + 1)) ** 2
        if max(len(self._nodes) * area, 2 * noise) > _MAX_VALUES:
            return np.inf
        samples, rank, _ = self._factors.directions.shape
        setup = 10 * samples * self.agents * size**2 + samples * noise / 4 if self.is_iid else 0
        reads = 1 + np.count_nonzero(self._factors.slopes[0]) / (samples * rank)
        spreads = np.count_nonzero(self._factors.directions) / (samples * rank)
        moves = chain.emission.nnz
        if self.is_iid:
            samples, moves, rank, reads, spreads = 1, 1, size, size + 1, 1
        pulses = rank * self.agents
        if samples * pulses * size > _MAX_VALUES:
            return np.inf
        mixes_each_sample = KERNELS[type(self.plan.setup.algorithm)] == KUSHNER_YIN
        mixings = samples if mixes_each_sample else len(self._nodes)
        passes = moves + 2 * samples + 2 * mixings * (1 + network.arcs_per_round / self.agents)
        vectors = passes * area + samples * pulses * (2 * reads + spreads) * (self.size + 4)
        scalars = (mixings + len(self._nodes)) * area / 2 + noise
        scalars += samples * pulses**2 * (reads + spreads + 2)
        each = _VECTOR_S * vectors + _SCALAR_S * scalars + _ROUND_S
        each += _NEW_ARC_S * self.plan.setup.communication.new_arcs_per_round
        return float(_SCALAR_S * setup + rounds * each)

    def law(self, *, at_start: bool) -> Floats:
        """Of the node."""
        chain = self._model.chain
        if self.is_iid:
            return np.ones(1)
        return self.law_at_start if at_start else chain.node_law[self._nodes]

    def _chunks(self, agents: list[int]) -> Any:
        """Yields the chances of some i.i.d. samples, and these agents' [A b] at each."""
        chain, (directions, slopes, offsets) = self._model.chain, self._factors
        is_drawn = chain.law > 0 if chain.owner is None else chain.owner == agents[0]
        samples = np.flatnonzero(is_drawn)
        values = len(samples) * len(agents) * self.dimension**2
        for part in np.array_split(samples, min(len(samples), 1 + values // _CHUNK_VALUES)):
            rows = [  # a table of length 1 is shared
                np.dstack([table[i % len(table), part] for table in (slopes, offsets)])
                for i in agents
            ]
            tables = np.einsum("xrk,nxrl->xnkl", directions[part], rows)
            tables *= self.plan.setup.scales[agents, None, None]
            yield chain.law[part], tables.reshape(len(part), -1)

    @cached_property
    def _iid_moments(self) -> tuple[Floats, Integers, Floats]:
        """Each agent's mean [A b], the pairs of agents that share samples, and the covariances."""
        everyone, size = list(range(self.agents)), self.dimension
        means, pairs, covariances = [], [], []
        for group in [[i] for i in everyone] if self._model.own_samples else [everyone]:
            mean = sum(law @ rows for law, rows in self._chunks(group))
            spread = sum(((x - mean).T * law) @ (x - mean) for law, x in self._chunks(group))
            blocks = np.reshape(spread, (len(group), size, size + 1) * 2)
            one, other = np.triu_indices(len(group))
            means.append(np.reshape(mean, (-1, size, size + 1)))
            pairs.append(np.array(group)[np.c_[one, other]])
            covariances.append(blocks.transpose(0, 3, 1, 4, 2, 5)[one, other])
        flat = np.concatenate(covariances).reshape(-1, size, size, (size + 1) ** 2)
        return np.concatenate(means), np.concatenate(pairs), flat

    def noise(self) -> tuple[Integers, Floats]:
        return self._iid_moments[1:] if self.is_iid else (np.empty((0, 2), int), np.empty((0,) * 4))

    def moves(self) -> tuple[Any, Integers, Factors]:
        """For each sample that can occur: its chance from each node, the next node, the drift."""
        if self.is_iid:
            mean = self._iid_moments[0][:, None]
            drift = Factors(np.eye(self.dimension)[None], mean[..., :-1], mean[..., -1])
            return sparse.csr_array([[1.0]]), np.zeros(1, int), drift
        return self._moves(self._nodes, self.plan.setup.scales)

    @cached_property
    def shared_moves(self) -> tuple[Any, Integers, Factors]:
        """The same for agents with one A and one scale, and with i.i.d. samples as any others."""
        origins, successor, drift = self._moves(
            self._model.chain.visited, self.plan.setup.scales[:1]
        )
        offsets = np.broadcast_to(drift.offsets, (self.agents, *drift.offsets.shape[1:]))
        return origins, successor, drift._replace(offsets=offsets)

    @property
    def law_at_start(self) -> Floats:
        """Over the nodes of `shared_moves`."""
        law: Floats = 1.0 * (self._model.chain.visited == self._model.chain.starts[0])
        return law

    def _moves(self, nodes: Integers, scales: Floats) -> tuple[Any, Integers, Factors]:
        chain, (directions, slopes, offsets) = self._model.chain, self._factors
        emission, scales = chain.emission[nodes], scales[:, None, None]
        used = np.unique(emission.indices)
        drift = Factors(
            directions[used], scales[..., None] * slopes[:, used], scales * offsets[:, used]
        )
        successor = np.searchsorted(nodes, chain.successor[used])
        return sparse.csr_array(emission[:, used].T), successor, drift
