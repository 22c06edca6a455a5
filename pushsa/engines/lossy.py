"""The compiled engine for Push-SA on lossy links."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from pushsa.engines import kernels, lossy_kernels
from pushsa.engines.compiled import CompiledEngine
from pushsa.engines.compiler import compiled
from pushsa.engines.engine import Rounds
from pushsa.engines.fates import LOST, TEXT_BYTES, Fates
from pushsa.engines.layout import aligned
from pushsa.engines.lossy_kernels import (
    IS_OPEN,
    NEVER,
    PARCEL_DUE,
    SENT,
    TAKEN,
    TARGET,
    TRIES,
    Exchanges,
    Links,
)
from pushsa.engines.threads import ThreadPool
from pushsa_agent.arrays import Integers, State
from pushsa_agent.protocol.agent import AgentJob
from pushsa_agent.protocol.ledger import Ledger
from pushsa_coordinator.services.interfaces import Checkpoint

_FATES_AT_ONCE = 2**15  # so that they stay in the cache


class LossyEngine(CompiledEngine):
    may_go_across = False

    def __init__(
        self, agents: int, threads: ThreadPool, job: AgentJob, checkpoint: Checkpoint
    ) -> None:
        super().__init__(agents, threads, job, checkpoint)
        assert job.faults
        self._shape = replicas, _, width = self._layout.replicas, agents, self._layout.width
        self._faults = job.faults
        self._keys = np.empty(0, np.int64)  # source × agents + target, ascending
        self._accounts = np.empty((replicas, 0, lossy_kernels.COLUMNS), np.int64)
        self._parcels, self._parcel_weights = (
            np.empty((replicas, 0, width)),
            np.empty((replicas, 0)),
        )
        self._heads, self._arrival = np.empty(0, f"S{TEXT_BYTES}"), np.empty(0)
        self._restore(checkpoint.links)

    def _numbers(self, source: Integers, target: Integers) -> Integers:
        """Of these arcs, with an account for each that is new."""
        agents, faults = self._shape[1], self._faults
        keys = source.astype(np.int64) * agents + target
        places = np.searchsorted(self._keys, keys)
        new = np.unique(keys[np.append(self._keys, -1)[places] != keys])
        if not len(new):
            return places
        at, ends = np.searchsorted(self._keys, new), [divmod(key, agents) for key in new.tolist()]
        account = np.zeros((len(new), lossy_kernels.COLUMNS), np.int64)
        account[:, TARGET], account[:, PARCEL_DUE:] = new % agents, NEVER
        self._keys, self._accounts = (
            np.insert(self._keys, at, new),
            np.insert(self._accounts, at, account, 1),
        )
        parcels = np.insert(self._parcels, at, 0, 1)
        self._parcels = aligned(parcels.shape)
        self._parcels[:] = parcels
        self._parcel_weights = np.insert(self._parcel_weights, at, 0, 1)
        self._heads = np.insert(self._heads, at, [faults.arc_text(*arc) for arc in ends])
        self._arrival = np.insert(self._arrival, at, [faults.arrival(*arc) for arc in ends])
        return np.searchsorted(self._keys, keys)

    def advance(self, rounds: Rounds) -> Iterator[int]:
        (replicas, agents, _), graphs = self._shape, rounds.graphs
        between = graphs.source != graphs.target
        graph, source, target, share = (column[between] for column in graphs[1:])
        arc, bounds = self._numbers(source, target), graph.searchsorted(range(graphs.graph[-1] + 2))
        starts, ends = bounds[graphs.of_round], bounds[graphs.of_round + 1]
        fates = Fates(
            self._faults, self._heads[arc], self._arrival[arc], rounds.first, starts, ends
        )
        parcels, room = self._parcels.reshape(replicas, -1), np.empty((replicas, agents))
        links = Links(self._accounts, parcels, self._parcel_weights, room)
        has_delays, work = self._faults.max_delay_rounds > 0, self._work(self._block(rounds))
        exchanges = Exchanges(rounds.first, starts, ends, arc, source, share, has_delays)
        size = max(1, _FATES_AT_ONCE // max(1, fates.most))
        spans = [[span[n : n + size] for n in range(0, len(span), size)] for span in rounds.spans()]
        # Hashing costs more than the rounds do, so other threads do it while they run.
        drawn = self._threads.ahead(partial(fates.delays, part) for part in chain(*spans))
        for parts in spans:
            for part, delays in zip(parts, drawn, strict=False):
                self._partition(exchanges, target, part, delays)
                run = partial(self._run, work, exchanges, links, part.start, delays)
                self._threads.share(run, replicas, len(part) * (agents + fates.most))
            self._require_sane(rounds.first + part.stop)
            yield rounds.first + part.stop

    def _partition(self, block: Exchanges, target: Integers, part: range, delays: Integers) -> None:
        for begins, ended, side in self._faults.partitions:
            first, end = max(begins - block.first, part.start), min(ended - block.first, part.stop)
            for offset in range(first, end):
                arcs = slice(block.starts[offset], block.ends[offset])
                is_cut = np.isin(block.source[arcs], [*side]) != np.isin(target[arcs], [*side])
                delays[offset - part.start, :, : len(is_cut)] |= LOST * is_cut

    def _run(self, work: kernels.Work, *others: Any) -> None:
        compiled(lossy_kernels.run_replicas, **self._constants)(work, self._with_room(), *others)

    def _restore(self, links: list[State]) -> None:
        (replicas, _, _), size, ledgers = self._shape, self._layout.size, [Ledger() for _ in links]
        for ledger, state in zip(ledgers, links, strict=True):
            ledger.restore(state)
        arcs = [(source, target) for source, ledger in enumerate(ledgers) for target in ledger.sent]
        numbers = self._numbers(*np.array(arcs, int).reshape(-1, 2).T)
        for arc, (source, target) in zip(numbers, arcs, strict=True):
            ledger, taken = ledgers[source], ledgers[target].taken.get(source, 0)
            is_open = target in ledger.unconfirmed
            self._accounts[:, arc, :TARGET] = (
                ledger.sent[target],
                taken,
                is_open,
                ledger.tries[target],
            )
            if is_open:
                tilde, self._parcel_weights[:, arc] = np.split(
                    np.frombuffer(ledger.unconfirmed[target]), [-replicas]
                )
                self._parcels[:, arc, :size] = tilde.reshape(replicas, size)

    def checkpoint(self, round: int, source: State) -> Checkpoint:
        agents, size = self._shape[1], self._layout.size
        ledgers = [Ledger() for _ in range(agents)]
        for arc, (key, account) in enumerate(
            zip(self._keys.tolist(), self._accounts[0].tolist(), strict=True)
        ):
            sender, target = divmod(key, agents)
            ledger = ledgers[sender]
            for book, other, column in (
                (ledger.sent, target, SENT),
                (ledger.tries, target, TRIES),
                (ledgers[target].taken, sender, TAKEN),
            ):
                if account[column]:
                    book[other] = account[column]
            if account[IS_OPEN]:
                ledger.unconfirmed[target] = (
                    self._parcels[:, arc, :size].tobytes() + self._parcel_weights[:, arc].tobytes()
                )
        return (
            super().checkpoint(round, source)._replace(links=[ledger.save() for ledger in ledgers])
        )
