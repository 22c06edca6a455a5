"""The error by simulation, with no run folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pushsa.engines.engine import KERNELS
from pushsa.engines.simulation import simulate
from pushsa.planning.plan import StepPlan
from pushsa.prediction.forecast.dynamics import has_fixed_path
from pushsa.prediction.forecast.errors import Error
from pushsa_agent.arrays import Floats, State
from pushsa_agent.errors import ClusterError
from pushsa_agent.learning.learner import Reading
from pushsa_agent.protocol.messages import Identity, Outcome, Overview
from pushsa_coordinator.services.interfaces import BEGINNING, Checkpoint, Epoch, Progress
from pushsa_coordinator.tuning.group import Group

_FEWEST_REPLICAS, _USUAL_REPLICAS = 16, 128
_MAX_VALUES = 10_000_000  # in the state of all replicas


@dataclass
class _Errors:
    """A store that keeps only the error."""

    limit: Floats
    found: list[Error] = field(default_factory=list)

    def is_finished(self) -> bool:
        return False

    def open_epoch(self, members: Sequence[Identity]) -> Epoch:
        return Epoch(1, BEGINNING, {})

    def record(self, progress: Progress, reading: Reading, group: Group | None) -> None:
        theta, limit = reading.theta, self.limit
        if group and group.limit is not None:
            theta, limit = theta[group.honest], group.limit
        self.found.append(Error.of_replicas(progress.round, theta - limit))

    def membership(self) -> State:
        return {}

    def save(self, checkpoint: Checkpoint) -> None:
        pass

    def answer(self) -> None:
        pass

    def show(self, overview: Overview) -> None:
        pass

    def close(self, outcome: Outcome) -> None:
        pass


def seconds_a_round(plan: StepPlan, replicas: int) -> float:
    """As fitted on one core of an AMD EPYC."""
    setup, model = plan.setup, plan.setup.model
    agents, arcs = setup.agents, setup.network.arcs_per_round
    rank = 1 if model is None else model.rank
    vectors = setup.batch * replicas * -(-setup.dimension // 8) * (agents * (3 + rank) + arcs)
    algorithm, faults = setup.algorithm, setup.communication.faults
    if model and type(algorithm) in KERNELS and setup.batch == 1:
        return 0.6e-9 * vectors + 5e-9 * replicas + 1.5e-7 * setup.communication.new_arcs_per_round
    calls = 1 if algorithm.vectorised and not faults else agents
    paths = 0 if model else replicas * (agents if setup.problem.own_samples else 1)
    return 1e-8 * vectors + 3e-5 * calls + 2e-5 * arcs * bool(faults) + 4e-6 * paths


def affordable_replicas(plan: StepPlan, budget_s: float) -> int:
    setup, fixed = plan.setup, seconds_a_round(plan, 0)
    spare = max(budget_s / setup.rounds - fixed, fixed / 4)
    in_time = spare / (seconds_a_round(plan, 1) - fixed)
    in_memory = _MAX_VALUES / (setup.agents * (setup.dimension + 8))
    wanted = max(_USUAL_REPLICAS, setup.experiment.replicas)
    return max(2, int(min(max(in_time, _FEWEST_REPLICAS), in_memory, wanted)))


def replicas_within(plan: StepPlan, budget_s: float) -> int:
    """The fewest that make a curve, or 0 if they would take longer."""
    is_quick = seconds_a_round(plan, _FEWEST_REPLICAS) * plan.setup.rounds <= budget_s
    return _FEWEST_REPLICAS * (is_quick and not has_fixed_path(plan.setup))


def simulated_errors(
    plan: StepPlan, replicas: int, rounds: int, *, is_apart: bool = False
) -> list[Error]:
    """At the recorded rounds up to `rounds`, which is one of them, or until the run diverges."""
    assert plan.setup.limit is not None
    store = _Errors(plan.setup.limit)
    if is_apart:
        experiment = plan.setup.experiment.model_copy(
            update={"seed": plan.setup.experiment.seed + 1}
        )
        plan = replace(plan, setup=replace(plan.setup, experiment=experiment))
    program, records = (
        plan.program._replace(replicas=replicas),
        [r for r in plan.records if r <= rounds],
    )
    outcome = simulate(replace(plan, program=program, records=records), store)
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    if outcome.status == "failed":
        raise ClusterError(outcome.reason)
    return store.found
