"""The simulator: the same plan, samples and store as a cluster, in one process."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np

from pushsa.engines.choice import choose_engine, take_batches
from pushsa.engines.engine import Engine, Rounds
from pushsa.engines.fitting import fit_here
from pushsa.engines.recording import Recorder
from pushsa.engines.regrouping import settled
from pushsa.engines.threads import ThreadPool
from pushsa.planning.plan import Plan
from pushsa_agent.arrays import State
from pushsa_agent.errors import InputError
from pushsa_agent.learning.divergence import DivergenceError
from pushsa_agent.protocol.member import describe_error
from pushsa_agent.protocol.members import label
from pushsa_agent.protocol.messages import Outcome, Overview
from pushsa_agent.transport.process import signals_noted
from pushsa_coordinator.services import attendance as attending
from pushsa_coordinator.services.collector import FINISHED, StoreError, no_answer
from pushsa_coordinator.services.coordinator import INTERRUPTED
from pushsa_coordinator.services.interfaces import Checkpoint, Progress, Store, messages_at
from pushsa_coordinator.services.overview import RecentArcs

_BLOCK_S = 0.05
_BLOCK_ITEMS = 2**20
_SHOW_EVERY_S = 0.25


def simulate(
    plan: Plan, store: Store, on_tick: Callable[[], None] = lambda: None, *, compiled: bool = True
) -> Outcome:
    """Run from the store's last checkpoint. The caller closes the store."""
    with ExitStack() as stack, np.errstate(all="ignore"):
        simulation = None
        signals = stack.enter_context(
            signals_noted(lambda: bool(simulation and simulation.is_compiling))
        )
        simulation = None if plan.program.fit else _Simulation(plan, store, stack, compiled)
        try:
            return (
                simulation.run(signals, on_tick) if simulation else fit_here(plan, store, signals)
            )
        except KeyboardInterrupt:
            return INTERRUPTED
        except DivergenceError as error:
            who = label(error.agent, plan.setup.network.names)
            return Outcome("diverged", error.describe(who))
        except StoreError as error:
            return Outcome("failed", str(error))
        except InputError as error:
            return no_answer(error)
        except Exception as error:
            agent = simulation.agent if simulation else None
            who = "the run" if agent is None else label(agent, plan.setup.network.names)
            return Outcome("failed", describe_error(who, error))


class _Simulation:
    def __init__(self, plan: Plan, store: Store, stack: ExitStack, compiled: bool) -> None:
        self._plan, self._store, self._tuner = plan, store, plan.tuner()
        self._job = job = plan.program.job()
        agents, threads = plan.setup.agents, stack.enter_context(ThreadPool())
        choice = choose_engine(
            job, agents, plan.source(), threads, stack, batch=plan.setup.batch, compiled=compiled
        )
        self._new_engine, self._source, self._compiler = choice
        self._schedule = plan.setup.communication.schedule(self._compiler)
        self._engine: Engine | None = None
        self._arcs = RecentArcs()
        self._recorder = Recorder(store, threads, is_compiled=self._compiler is not None)
        self.is_compiling = False  # with no round to lose
        self._log: State = {}  # of the changes of agents

    def run(self, signals: list[int], on_tick: Callable[[], None]) -> Outcome:
        plan, store, tuner = self._plan, self._store, self._tuner
        saved = settled(plan, tuner, store, store.open_epoch(()).checkpoint)
        engine, round, block_rounds = self._restore(saved), saved.round, 1
        saved_at = shown_at = time.monotonic()
        shown_round, first_round = round, round + 1
        self.is_compiling = self._compiler is not None
        while round < tuner.stretch.end and not signals:
            turn = plan.attendance.next_turn(round) if plan.attendance else tuner.stretch.end
            began_at, stretch = time.monotonic(), tuner.stretch
            end = min(turn, stretch.end, round + min(block_rounds, self._max_block_rounds(round)))
            for reached in self._advance_or_explain(engine, saved, round, end):
                round = reached
                self._report(engine, round, is_turn=round == turn)
            now, self.is_compiling = time.monotonic(), False
            if now - began_at < _BLOCK_S:
                block_rounds = min(2 * block_rounds, _BLOCK_ITEMS)
            elif now - began_at > 4 * _BLOCK_S:
                block_rounds = max(1, block_rounds // 4)
            if (
                round in (stretch.end, turn)
                or now - saved_at > plan.setup.experiment.cluster.checkpoint_s
            ):
                saved, saved_at = self._save(engine, round), time.monotonic()
            if plan.attendance and turn == round < tuner.stretch.end:
                engine = self._restore(saved := settled(plan, tuner, store, saved))
            elif stretch.end == round < tuner.stretch.end:
                engine.tune(tuner.stretch, round, tuner.instructions())
            if round == first_round:  # its time may have gone on compiling
                shown_at, shown_round = now, round
            elif now - shown_at > _SHOW_EVERY_S:
                rate = (round - shown_round) / (now - shown_at)
                self._recorder.finish()
                store.show(Overview(round, rate, (), "", arcs=self._arcs.pick()))
                shown_at, shown_round = now, round
                on_tick()
        if round > saved.round:
            self._save(engine, round)
        return FINISHED if round == tuner.stretch.end else INTERRUPTED

    def _report(self, engine: Engine, round: int, *, is_turn: bool) -> None:
        stretch, records = self._tuner.stretch, self._plan.records
        if (
            is_turn
            or round == stretch.end
            or round in records[(place := bisect_left(records, round)) : place + 1]
        ):
            group = self._tuner.note(round, reading := engine.reading())
            self._recorder.record(
                Progress(round, stretch.samples_at(round), self._messages), reading, group
            )
        if round in stretch.block_ends():
            self._tuner.add_each(round, engine.sums())

    def _save(self, engine: Engine, round: int) -> Checkpoint:
        self._recorder.finish()
        source = self._source.save() | self._schedule.save(round)
        checkpoint = engine.checkpoint(round, source | {"messages": np.array(self._messages)})
        checkpoint = attending.with_tuner(checkpoint, self._tuner, self._log)
        self._store.save(checkpoint)
        return checkpoint

    def _restore(self, saved: Checkpoint) -> Engine:
        self._source.restore(saved.source)
        self._messages = messages_at(saved.round, saved.source)
        self._log, attendance = saved.membership, self._plan.attendance
        attending.restore(self._tuner, saved, attendance, ())
        if (membership := attending.membership_of(saved, self._tuner)) and attendance:
            self._schedule = attendance.groups.schedule(
                membership.present, membership.first, self._compiler
            )
        self._schedule.restore(saved.round, saved.source)
        self._engine = self._new_engine(self._job.among(membership), saved)
        self._engine.tune(self._tuner.stretch, saved.round, self._tuner.instructions())
        return self._engine

    def _advance(self, engine: Engine, round: int, end: int) -> Iterator[int]:
        """Yields at each round that may need a report. A source may give less than is asked."""
        stretch, pauses = self._tuner.stretch, [round]
        samples = take_batches(self._source, stretch, round, end - round)
        while pauses[-1] < round + len(samples):
            pauses.append(stretch.next_stop(pauses[-1], self._plan.records))
        graphs, steps = (
            self._schedule.block(round, len(samples)),
            stretch.steps(round, len(samples)),
        )
        self._arcs.note(round, graphs)
        messages = self._messages + graphs.messages().cumsum()
        for reached in engine.advance(Rounds(round, graphs, samples, steps, pauses[1:])):
            self._messages = float(messages[reached - round - 1])
            yield reached

    def _advance_or_explain(
        self, engine: Engine, saved: Checkpoint, round: int, end: int
    ) -> Iterator[int]:
        """Only the engine's own divergence needs a replay. A record's has its round already."""
        try:
            for reached in self._advance(engine, round, end):
                yield (round := reached)
        except DivergenceError:
            self._recorder.finish()
            self._find_divergence(saved, round, end)
            raise

    def _find_divergence(self, saved: Checkpoint, first: int, end: int) -> None:
        """The compiled engine looks only at a pause, so replay from the last one round by round."""
        if self._compiler is None:
            return
        engine, round = self._restore(saved), saved.round
        while round < end:
            stop = min(first, round + self._max_block_rounds(round)) if round < first else round + 1
            *_, round = self._advance(engine, round, stop)

    def _max_block_rounds(self, round: int) -> int:
        setup, replicas = self._plan.setup, self._plan.program.replicas
        paths = replicas * (setup.agents if setup.problem.own_samples else 1)
        items = max(
            16, paths * setup.problem.sample_bytes / 4, setup.communication.new_arcs_per_round
        )
        if self._compiler is None:
            items = max(items, setup.agents * replicas)
        return max(1, int(_BLOCK_ITEMS / items / self._tuner.stretch.batch_at(round)[0]))

    @property
    def agent(self) -> int | None:
        """Whose code is running."""
        return self._engine.agent if self._engine else None
