"""The compiled engine, for the built-in rules on a finite problem with reliable links."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from pushsa.engines import kernels
from pushsa.engines.compiler import compiled
from pushsa.engines.engine import KERNELS, PUSH_SA, Rounds
from pushsa.engines.layout import Layout, aligned
from pushsa.engines.threads import ThreadPool
from pushsa_agent.arrays import Samples, State
from pushsa_agent.learning.divergence import CEILING, require_below
from pushsa_agent.learning.learner import Reading
from pushsa_agent.learning.sources import Walk
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.learning.tables import Tables
from pushsa_agent.protocol.agent import AgentJob
from pushsa_coordinator.services.interfaces import Checkpoint

_SUMS = {
    "none": kernels.NO_SUM,
    "plain": kernels.PLAIN_SUM,
    "corrected": kernels.CORRECTED_SUM,
    "centred": kernels.CENTRED_SUM,
}
# Threads that share a round meet twice in it, which pays only if each has this many agents.
_WORTH_A_PART = 200


class CompiledWalk:
    """The same path as the walk that it wraps."""

    def __init__(self, walk: Walk, threads: ThreadPool) -> None:
        self._walk, self._threads = walk, threads
        self.save, self.restore = walk.save, walk.restore

    def take(self, count: int) -> Samples:
        walk = self._walk
        out = np.empty((count, len(walk.keys)), np.int32)
        work = partial(compiled(kernels.walk), walk.moves, walk.keys, walk.nodes, walk.round, out)
        self._threads.share(work, len(walk.keys), count // 4)
        walk.round += count
        return out.reshape(count, *walk.shape)


class CompiledEngine:
    agent = None  # it runs no code of the user's
    may_go_across = True

    def __init__(
        self, agents: int, threads: ThreadPool, job: AgentJob, checkpoint: Checkpoint
    ) -> None:
        learning, terms = job.learning, job.learning.terms
        assert isinstance(terms, Tables)
        self._threads, self._centring = threads, learning.centring
        may_go_across = self.may_go_across and not job.own_samples
        self._layout = layout = Layout.of(terms, agents, learning.replicas, may_go_across)
        self._constants, tables = (
            layout.constants(terms) | {"OWN_SAMPLES": job.own_samples},
            layout.tables(terms),
        )
        self._row_length = len(tables.rows) // terms.offsets.shape[1]
        rule = KERNELS[type(learning.new_algorithm())]
        self._pushes, self._is_summed = rule == PUSH_SA, learning.averaging != "none"
        self._work = partial(kernels.Work, rule, _SUMS[learning.averaging], tables, learning.scales)
        sizes = agents * layout.width, agents, *[agents * layout.width] * 4, agents
        self._arrays = arrays = kernels.Replica._make(
            [*(aligned((layout.groups, size)) for size in sizes), np.empty(0), np.empty(0), 0]
        )
        saved = checkpoint.learners
        arrays.weight[:] = saved["y"][:, 0, 0] if saved and self._pushes else 1
        layout.write(
            arrays.state, learning.initial[:, None] if learning.start is None else learning.start
        )
        for name, flat in self._state().items() if saved else ():
            layout.write(flat, saved[name])

    def _state(self) -> State:
        """All but y, under the names that a learner saves."""
        arrays = self._arrays
        state = {"theta_tilde" if self._pushes else "theta": arrays.state, "total": arrays.total}
        if self._constants["HAS_TRACE"]:
            state["trace"] = arrays.trace
        if self._centring:
            state["theta_total"] = arrays.theta_total
        return state

    def _with_room(self) -> kernels.Replica:
        """For one thread."""
        drift, terms = self._layout.width, self._row_length * self._layout.lanes
        return self._arrays._replace(drift=aligned((drift,)), terms=aligned((terms,)))

    def tune(self, stretch: Stretch, round: int, tuning: State) -> None:
        """It serves only steps that are fixed beforehand."""

    def sums(self) -> State:
        return {}

    def advance(self, rounds: Rounds) -> Iterator[int]:
        layout, block = self._layout, self._block(rounds)
        cost = layout.agents * -(-layout.width // 8)  # of a round
        most = min(self._threads.cores, layout.agents, cost // _WORTH_A_PART)
        parts = max(1, most) if layout.replicas == 1 else 1
        kernel = compiled(kernels.run_replicas, **self._constants, SHARES_ROUNDS=parts > 1)
        # The counters go on from span to span.
        counters = np.zeros(parts * kernels.CACHE_LINE, np.int64)
        barrier = kernels.Barrier._make([layout.agents * np.arange(parts + 1) // parts, counters])
        work, taken = self._work(block), np.zeros(layout.groups, np.int64)

        room = cache(lambda _: self._with_room())  # for each thread

        def run(span: range, first: int, end: int) -> None:
            own = room(first)
            me, first, end = (first, 0, 1) if parts > 1 else (0, first, end)
            kernel(work, own, barrier, taken, span.start, span.stop, me, first, end)

        for span in rounds.spans():
            taken[:] = 0
            paths = max(parts, layout.groups)
            self._threads.share(partial(run, span), paths, len(span) * cost // parts)
            self._require_sane(rounds.first + span.stop)
            yield rounds.first + span.stop

    def _block(self, rounds: Rounds) -> kernels.Block:
        _, graphs, samples, steps, _ = rounds
        samples = samples.reshape(len(steps), self._layout.replicas, -1)
        return kernels.Block(samples, steps, graphs.of_round, graphs.bounds(), *graphs[2:])

    def _require_sane(self, round: int) -> None:
        state = self._arrays.state.ravel()
        if not state.dot(state) < CEILING:  # a quick bound on the largest
            require_below(CEILING, round, self._layout.read(state))

    def reading(self) -> Reading:
        arrays, read = self._arrays, self._layout.read
        weight = arrays.weight[0].copy()
        theta = read(
            arrays.state / weight.repeat(self._layout.width)
        )  # flat, as long rows are quick
        total = read(arrays.total.copy()) if self._is_summed else np.broadcast_to(0.0, theta.shape)
        if self._centring is not None:
            total = total + self._centring(read(arrays.theta_total))
        return Reading(theta, weight, total, theta[..., :0])

    def checkpoint(self, round: int, source: State) -> Checkpoint:
        saved = {name: self._layout.read(flat).copy() for name, flat in self._state().items()}
        if self._pushes:
            saved["y"] = self._arrays.weight[0, :, None, None].repeat(self._layout.replicas, axis=1)
        return Checkpoint(round, saved, [], source)
