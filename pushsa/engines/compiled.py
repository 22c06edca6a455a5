"""The compiled engine, for the built-in rules on a finite problem with reliable links."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from pushsa.engines import kernels
from pushsa.engines.lanes import LANES
from pushsa.problems.sources import Walk
from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.algorithms import Learners
from pushsa_agent.learning.learner import CEILING, DivergenceError, Reading
from pushsa_agent.learning.rules import Consensus, KushnerYin, PushSA, Rule
from pushsa_agent.learning.terms import DenseTerms, Terms
from pushsa_agent.limits import cores
from pushsa_agent.protocol.graphs import Graphs
from pushsa_coordinator.services.interfaces import Checkpoint

_RULES: dict[type[Rule], int] = {
    Consensus: kernels.CONSENSUS,
    KushnerYin: kernels.KUSHNER_YIN,
    PushSA: kernels.PUSH_SA,
}
_SUMS = {
    "none": kernels.NO_SUM,
    "plain": kernels.PLAIN_SUM,
    "corrected": kernels.CORRECTED_SUM,
    "centred": kernels.CENTRED_SUM,
}
# Handing work to another thread costs about as much as this many agent-rounds.
_WORTH_A_THREAD = 20_000
# Threads that share a round meet twice in it, which pays only if each has this many agents.
_WORTH_A_PART = 200


class ThreadPool(ThreadPoolExecutor):
    """Splits a range of paths over the cores."""

    def share(self, work: Callable[[int, int], None], paths: int, cost_each: int) -> None:
        parts = max(1, min(cores(), paths, paths * cost_each // _WORTH_A_THREAD))
        cuts = [paths * part // parts for part in range(parts + 1)]
        others = self.map(work, cuts[1:-1], cuts[2:])
        work(0, cuts[1])
        list(others)


class CompiledWalk:
    """The same path as the walk that it wraps."""

    def __init__(self, walk: Walk, threads: ThreadPool) -> None:
        self._walk, self._threads = walk, threads
        self.save, self.restore = walk.save, walk.restore

    def take(self, count: int) -> Samples:
        walk = self._walk
        out = np.empty((count, len(walk.keys)), np.int32)
        work = partial(kernels.walk, walk.moves, walk.keys, walk.nodes, walk.round, out)
        self._threads.share(work, len(walk.keys), count)
        walk.round += count
        return out.reshape(count, *walk.shape)


class CompiledEngine:
    def __init__(
        self, learners: Learners, terms: Terms, checkpoint: Checkpoint, threads: ThreadPool
    ) -> None:
        self._threads, self._centring = threads, learners.centring
        self._tables = tables = _tables(terms)
        self._rule = _RULES[type(learners.rule)]
        self._work = partial(
            kernels.Work, self._rule, _SUMS[learners.averaging], tables, learners.scales
        )
        replicas, agents, width = learners.replicas, len(learners.scales), tables.width
        self._shape = replicas, agents, width
        sizes = agents * width, agents, *[agents * width] * 4, agents
        self._arrays = arrays = kernels.Replica._make(
            [*(_aligned((replicas, size)) for size in sizes), np.empty(0), 0]
        )
        saved = checkpoint.learners
        arrays.weight[:] = saved["state"][:, 0, -1] if saved and self._pushes else 1
        self._view(arrays.state)[:] = learners.initial[:, None]
        for name in saved:
            self._view(getattr(arrays, name))[:] = saved[name][..., : tables.size]

    @property
    def _pushes(self) -> bool:
        return self._rule == kernels.PUSH_SA

    def _view(self, flat: Floats) -> Floats:
        """As (agent, replica, K)."""
        return flat.reshape(self._shape)[..., : self._tables.size].swapaxes(0, 1)

    def advance(self, first: int, graphs: Graphs, samples: Samples, steps: Floats) -> None:
        replicas, agents, width = self._shape
        samples = samples.reshape(len(steps), replicas, -1)
        block = kernels.Block(samples, steps, graphs.of_round, graphs.bounds(), *graphs[2:])
        vectors = agents * width // LANES
        parts = max(1, min(cores(), agents, vectors // _WORTH_A_PART)) if replicas == 1 else 1
        cuts = agents * np.arange(parts + 1) // parts
        team = kernels.Team._make([cuts, *np.zeros((2, parts * LANES), np.int64)])

        def run(me: int, first: int, end: int) -> None:
            arrays = self._arrays._replace(drift=_aligned((width,)))
            kernels.run_replicas(self._work(block), arrays, team, me, first, end)

        if parts > 1:
            self._threads.share(lambda me, _: run(me, 0, 1), parts, len(steps) * vectors // parts)
        else:
            self._threads.share(partial(run, 0), replicas, len(steps) * vectors)
        state = self._arrays.state
        if not max(state.max(), -state.min()) < CEILING:
            theta = self._view(state)
            agent = int(abs(theta).max(axis=(1, 2)).argmax())
            raise DivergenceError(first + len(steps), agent, theta[agent])

    def reading(self) -> Reading:
        arrays = self._arrays
        theta, weight = self._view(arrays.state), arrays.weight[0]
        theta = theta / weight[:, None, None] if self._pushes else theta
        total = self._view(arrays.total)
        if self._centring is not None:
            total = total + self._centring(self._view(arrays.theta_total))
        return Reading(theta, weight, total)

    def checkpoint(self, round: int, source: State) -> Checkpoint:
        names = ["state", "total", "trace"][: 2 + self._tables.has_trace]
        names += [] if self._centring is None else ["theta_total"]
        learners = {name: self._view(getattr(self._arrays, name)).copy() for name in names}
        if self._pushes:
            learners["state"] = np.dstack([learners["state"], self._arrays.weight.T])
        return Checkpoint(round, learners, [], source)


def _aligned(shape: tuple[int, ...]) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    room = np.zeros(size + LANES)
    start = -(room.ctypes.data // 8) % LANES
    return room[start : start + size].reshape(shape)


def _padded(vectors: Floats) -> Floats:
    size = vectors.shape[-1]
    padded = _aligned((*vectors.shape[:-1], size + -size % LANES))
    padded[..., :size] = vectors
    return padded


def _by_sample(table: Floats) -> tuple[Floats, int, int]:
    """Flat, with its strides. Agents that share a sample then read one stretch of memory."""
    each = table[0, 0].size
    return table.swapaxes(0, 1).ravel(), len(table) * each, each * (len(table) > 1)


def _tables(terms: Terms) -> kernels.Tables:
    nothing, no_states = np.empty(0), np.empty(0, np.int64)
    if isinstance(terms, DenseTerms):
        size = terms.matrices.shape[2]
        spare = [(0, 0), (0, 0), (0, -size % kernels.COLUMNS_AT_ONCE), (0, 0)]
        columns = _padded(np.pad(terms.matrices.swapaxes(2, 3), spare))
        per_agent = columns[0].size * (len(columns) > 1)
        return kernels.Tables(
            size, columns.shape[3], columns.ravel(), columns.shape[2], per_agent,
            *_by_sample(_padded(terms.offsets)),
            nothing, nothing, no_states, no_states, nothing, nothing, False,
        )  # fmt: skip
    features, directions = _padded(terms.features), _padded(terms.directions)
    return kernels.Tables(
        terms.features.shape[1], features.shape[1], nothing, 0, 0, *_by_sample(terms.offsets),
        features.ravel(), directions.ravel(), terms.here, terms.there,
        terms.discount, terms.carry, bool(terms.carry.any()),
    )  # fmt: skip
