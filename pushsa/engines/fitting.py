"""An exact fit in one process: the same orders, sums and store as on a cluster."""

from pushsa.planning.plan import Plan
from pushsa_agent.arrays import State, add_to
from pushsa_agent.learning.passes import carry_out
from pushsa_agent.protocol.fitting_agent import common_reading
from pushsa_agent.protocol.messages import Outcome
from pushsa_coordinator.services.collector import FINISHED
from pushsa_coordinator.services.coordinator import INTERRUPTED
from pushsa_coordinator.services.interfaces import Checkpoint, Store


def fit_here(plan: Plan, store: Store, signals: list[int]) -> Outcome:
    tuner, saved = plan.tuner(), store.open_epoch(()).checkpoint
    sites = list(map(plan.program.fit_job().rows_of, range(plan.setup.agents)))
    tuner.restore(round := saved.round, saved.tuner, saved.answer)
    while round < tuner.stretch.end:
        order, sums, round = tuner.instructions(), State(), tuner.stretch.end
        for rows in sites:
            own = State()
            for _ in carry_out(order, rows, own):
                if signals:
                    return INTERRUPTED
            add_to(sums, own)
        tuner.add(round, sums)
        if tuner.wants_record and (reading := common_reading(order, len(sites))):
            store.record(round, tuner.stretch.samples_at(round), reading)
        if tuner.wants_checkpoint:
            store.save(Checkpoint(round, {}, [], {}, tuner.save(), tuner.answer))
    return FINISHED
