"""An experiment made concrete, short of its step: problem, network, rule, and what they imply."""

from functools import cached_property

import numpy as np

from pushsa.analysis.equation import Equation
from pushsa.inputs.code import name_of, resolve, users_code
from pushsa.inputs.schema import Experiment, Step, Weights
from pushsa.networks import flow
from pushsa.networks.bounded import BoundedSchedule, Compiler
from pushsa.networks.building import build_network, read_links
from pushsa.networks.schedules import CyclicSchedule
from pushsa.networks.topology import Cycle
from pushsa.problems.building import build_problem
from pushsa.problems.models import Model
from pushsa.problems.problem import FiniteProblem
from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming, suggestion
from pushsa_agent.learning.algorithms import RULES, UsersRule
from pushsa_agent.learning.rules import Rule
from pushsa_agent.protocol.faults import Faults, Partition
from pushsa_agent.protocol.ledger import MIN_PUSH_WEIGHT
from pushsa_agent.readers.arrays import finite, origin_of, read_matrix, require_shape
from pushsa_coordinator.services.interfaces import Schedule

# Below this, the default gives up the paper's weights for balanced ones.
_SMALL_PUSH_WEIGHT = 0.5


class Setting:
    """Reading the inputs happens at once; analysis happens when first asked for."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.rule = _rule(experiment)
        self.links = links = read_links(experiment)
        self.problem = build_problem(
            experiment, len(links.names) if links else experiment.network.agents
        )
        self.agents, self.dimension = self.problem.agents, len(self.problem.names)
        limits.require_memory(
            f"{self.agents:,} agents × {experiment.replicas:,} replicas × K = {self.dimension:,}",
            12 * 8 * self.agents * experiment.replicas * (self.dimension + 8),
            "Use fewer replicas or agents.",
        )
        self.network = build_network(
            experiment, links, self.agents, self.problem.agent_names, self.problem.has_numbered_data
        )
        self.notes = [*(links.notes if links else ()), *self.problem.notes]
        self.initial = self._initial()
        self.scales = self._scales()
        self.faults = self._faults() if experiment.links == "lossy" else None

    @property
    def algorithm(self) -> str:
        name = self.experiment.algorithm.name
        return name if isinstance(name, str) else name_of(name)

    @property
    def has_builtin_rule(self) -> bool:
        return not isinstance(self.rule, UsersRule)

    @property
    def pushes(self) -> bool:
        return self.rule.stochastic == "column"

    @property
    def model(self) -> Model | None:
        return self.problem.model if isinstance(self.problem, FiniteProblem) else None

    @property
    def is_private(self) -> bool:
        return isinstance(self.problem, FiniteProblem) and self.problem.read_private is not None

    def _initial(self) -> Floats:
        given = self.experiment.problem.initial
        initial = finite([0.0] if given is None else given, "problem.initial")
        size = self.dimension
        if initial.size > 1:
            require_shape(initial, "problem.initial", K=(size,), N_K=(self.agents, size))
        return np.array(np.atleast_2d(initial) * np.ones(size))

    def _scales(self) -> Floats:
        """Each agent's step is scaled by N c_i, which gives it the say c_i."""
        importance = self.experiment.algorithm.importance
        if importance is None:
            shares = self.problem.site_weights
            return np.ones(self.agents) if shares is None else self.agents * shares
        if not self.pushes:
            raise InputError(
                "`algorithm.importance` is for Push-SA; under consensus the weights set each "
                'agent\'s say. Set algorithm.name = "push-sa".'
            )
        if len(importance) != self.agents or not sum(importance):
            raise InputError(
                f"`algorithm.importance` has {len(importance)} entries. It needs one for each of "
                f"the {self.agents} agents, and not all zero."
            )
        return np.array([self.agents * share / sum(importance) for share in importance])

    def _faults(self) -> Faults:
        spec, seed, delivery = self.experiment.faults, self.experiment.seed, self.network.delivery
        if spec is None:
            return Faults(seed, delivery=delivery)
        number = {name: agent for agent, name in enumerate(self.network.names)}

        def agent(name: str) -> int:
            if name in number:
                return number[name]
            raise InputError(f"in `faults`: there is no agent `{name}`. {suggestion(name, number)}")

        dead = {(agent(source), agent(target)): 0.0 for source, target in spec.dead_arcs}
        partitions = tuple(
            Partition(*each.rounds, frozenset(map(agent, each.agents))) for each in spec.partitions
        )
        if any(first >= end for first, end, _ in partitions):
            raise InputError("in `faults.partitions`: `rounds` is [first, end], with first < end.")
        return Faults(seed, spec.loss, spec.duplication, spec.delay, delivery | dead, partitions)

    @cached_property
    def disconnected_agents(self) -> list[str]:
        delivery = self.faults.delivery if self.faults else {}
        return self.network.disconnected_agents(
            frozenset(arc for arc, rate in delivery.items() if not rate)
        )

    @cached_property
    def weights(self) -> Weights:
        if chosen := self.experiment.algorithm.weights:
            return chosen
        if self.experiment.step or not self.pushes or self.disconnected_agents:
            return "uniform"
        network, topology = self.network, self.network.topology
        if not isinstance(topology, Cycle) and not topology.two_way:
            return "bounded"  # sooner or later, chance drains some agent
        # Sinkhorn's scaling is too slow to repeat for every round of a random schedule.
        even: Weights = "balanced" if isinstance(topology, Cycle) else "metropolis"
        uniform = network.talking_schedule("uniform", "column")
        if flow.is_doubly_stochastic(network, "uniform", uniform):
            return "uniform"
        # Over any number of rounds, so that a longer run makes the same choice.
        least = flow.least_push_weights(network, uniform, limits.ROUNDS, MIN_PUSH_WEIGHT).min()
        if least < _SMALL_PUSH_WEIGHT and not network.objection(even, "column"):
            return even
        return "bounded" if least < MIN_PUSH_WEIGHT else "uniform"

    @cached_property
    def communication_schedule(self) -> Schedule:
        return self.network.talking_schedule(self.weights, self.rule.stochastic)

    def schedule(self, compiler: Compiler | None = None) -> Schedule:
        """Bounded weights are worked out round by round, so each reader has its own."""
        communication_schedule = self.communication_schedule
        if isinstance(communication_schedule, BoundedSchedule):
            communication_schedule = self.network.talking_schedule("bounded", "column", compiler)
        return self.network.with_silent_rounds(communication_schedule)

    @property
    def new_arcs_per_round(self) -> float:
        """How a block of the schedule grows with its rounds: a short cycle is listed only once."""
        communication_schedule = self.communication_schedule
        is_short = (
            isinstance(communication_schedule, CyclicSchedule)
            and communication_schedule.period.graph[-1] < 64
        )
        return 0.0 if is_short else self.network.arcs_per_round

    @cached_property
    def is_doubly_stochastic(self) -> bool:
        return flow.is_doubly_stochastic(self.network, self.weights, self.communication_schedule)

    def _least_push_weights(self, rounds: int) -> Floats:
        if self.faults or self.weights == "bounded":
            return np.array([MIN_PUSH_WEIGHT])
        if not self.pushes or self.is_doubly_stochastic:
            return np.ones(1)
        return flow.least_push_weights(self.network, self.communication_schedule, rounds)

    @cached_property
    def least_push_weights(self) -> Floats:
        """The smallest y after each communication, until that repeats; or the floor under it."""
        return self._least_push_weights(self.experiment.rounds)

    @cached_property
    def _least_push_weights_ever(self) -> Floats:
        return self._least_push_weights(limits.ROUNDS)

    def least_push_weights_within(self, rounds: int) -> Floats:
        is_longer = rounds > self.experiment.rounds
        return self._least_push_weights_ever if is_longer else self.least_push_weights

    @cached_property
    def influence(self) -> Floats:
        """Each agent's weight in the equation that the run solves."""
        influence = self.scales
        if not (self.pushes or self.disconnected_agents or self.is_doubly_stochastic):
            influence = influence * flow.mean_influence(self.network, self.communication_schedule)
        return influence / float(influence.sum())

    @cached_property
    def equation(self) -> Equation | None:
        return Equation.of(self.problem, self.influence)

    @cached_property
    def limit(self) -> Floats | None:
        """θ*, where it is known."""
        if self.equation is None or self.is_private or self.disconnected_agents:
            return None
        return self.equation.solution

    @cached_property
    def average_limit(self) -> Floats | None:
        """The solution in which all agents, or all rows, count alike."""
        equal = self.problem.site_weights
        equal = np.full(self.agents, 1 / self.agents) if equal is None else equal
        is_same = np.allclose(equal, self.influence, rtol=1e-12, atol=0)
        equation = self.equation if is_same else Equation.of(self.problem, equal)
        return None if equation is None or self.is_private else equation.solution

    def gains(self, step: Step) -> list[Floats]:
        """The matrices that multiply the drift, in turn."""
        if step.gain_kind == "none":
            return []
        if step.gain_kind == "newton":
            if self.equation is None or self.equation.white_gain is None:
                raise InputError(
                    '`step.gain` = "newton" needs the mean A, known and invertible. Use "none", '
                    "or a file that holds a matrix."
                )
            return self.equation.newton_factors
        gain = read_matrix(step.gain, "step.gain", (self.dimension,) * 2)
        with blaming(origin_of(step.gain)):
            require_shape(gain, "step.gain", K_K=(self.dimension,) * 2)
        return [gain]


def _rule(experiment: Experiment) -> Rule:
    name = experiment.algorithm.name
    if isinstance(name, str) and ":" not in name:
        if name not in RULES:
            hint = suggestion(name, [*RULES, "module:Rule"])
            raise InputError(f"`algorithm.name` cannot be {name!r}. {hint}")
        return RULES[name]()
    with users_code("`algorithm.name`"):
        rule = resolve(name, experiment.code, "algorithm.name")()
    if not isinstance(rule, Rule) or rule.stochastic not in ("row", "column"):
        raise InputError(
            '`algorithm.name` must name a subclass of pushsa.Rule, with `stochastic` "row" or '
            '"column".'
        )
    return UsersRule(rule)
