"""An experiment with its inputs read and checked, short of its step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pushsa.analysis.equation import Equation
from pushsa.analysis.method import Method, choose_method
from pushsa.analysis.resilience import Resilience, resilience
from pushsa.analysis.rules import ChosenRule, choose_rule
from pushsa.inputs.schema import Experiment
from pushsa.networks.building import build_network, read_links
from pushsa.networks.communication import Communication
from pushsa.networks.links import Links
from pushsa.networks.mending import with_joiners
from pushsa.networks.network import Network
from pushsa.problems.models import Model, blend
from pushsa.problems.problem import FiniteProblem, Problem
from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, listing
from pushsa_agent.learning.algorithm import Algorithm, Context
from pushsa_agent.readers.arrays import finite, require_shape
from pushsa_agent.users_code import Code


@dataclass(frozen=True)
class Setup:
    experiment: Experiment
    method: Method
    chosen_rule: ChosenRule
    algorithm: Algorithm
    problem: Problem
    links: Links | None  # as they were read, unless the network is built in
    communication: Communication
    initial: Floats  # (1 or agents, K)
    scales: Floats  # of each agent's step

    @classmethod
    def of(cls, experiment: Experiment) -> "Setup":
        algorithm = _algorithm(experiment, rule := choose_rule(experiment))
        links = read_links(experiment)
        problem = _problem(experiment, len(links.names) if links else experiment.network.agents)
        network = build_network(
            experiment, links, problem.agents, problem.agent_names, problem.has_numbered_data
        )
        added = experiment.cluster.added or []
        problem = _with_added(experiment, problem, network.names) if added else problem
        initial, scales = _initial(experiment, problem), _scales(experiment, problem, algorithm)
        if (method := choose_method(experiment, problem)) == "fit":
            communication = Communication.unused(network)
        else:
            communication = Communication.of(experiment, network, algorithm.stochastic)
        if added:
            communication = communication.on(with_joiners(communication.network, added))
        return cls(
            experiment, method, rule, algorithm, problem, links, communication, initial, scales
        )

    @property
    def rounds(self) -> int:
        """Of a run that decides its own length, a typical number."""
        return self.communication.rounds

    @property
    def batch(self) -> int:
        """Where it is constant."""
        return self.experiment.batch or 1

    @property
    def tunes_by_model(self) -> bool:
        if self.method == "fit" or self.experiment.tuning == "online" or self.equation is None:
            return False
        return self.equation.white_model is not None and self.equation.white_gain is not None

    @property
    def rule(self) -> str | Code:
        return self.chosen_rule.rule

    @property
    def rule_name(self) -> str:
        return self.rule if isinstance(self.rule, str) else self.rule.reference

    @property
    def agents(self) -> int:
        return self.problem.agents

    @property
    def dimension(self) -> int:
        return len(self.problem.names)

    @property
    def network(self) -> Network:
        return self.communication.network

    @property
    def notes(self) -> list[str]:
        notes = [*(self.links.notes if self.links else ()), *self.problem.notes]
        if self.problem.redundant is not None:
            notes.append("The features are redundant, so θ* is the solution nearest to the start.")
        return notes

    @property
    def model(self) -> Model | None:
        return self.problem.model if isinstance(self.problem, FiniteProblem) else None

    @property
    def is_private(self) -> bool:
        return self.problem.private is not None

    @cached_property
    def influence(self) -> Floats:
        """Each agent's weight in the equation that the run solves."""
        return influence_of(self.communication, self.scales, self.algorithm.liars)

    @cached_property
    def liars(self) -> list[int]:
        """The injected ones."""
        return [
            self.network.agent_named(liar.agent, "faults.liars") for liar in self.experiment.liars
        ]

    @cached_property
    def resilience(self) -> Resilience | None:
        """None unless the rule withstands liars."""
        return resilience(self.network, liars) if (liars := self.algorithm.liars) else None

    @property
    def _start(self) -> Floats:
        """What the agents would agree on with no drift."""
        return (
            self.initial.mean(axis=0)
            if self.communication.pushes
            else blend(self.initial, self.influence)
        )

    @cached_property
    def equation(self) -> Equation | None:
        return Equation.of(self.problem, self.influence, self._start)

    @cached_property
    def limit(self) -> Floats | None:
        """θ* of the honest agents, where it is known."""
        if (
            self.is_private
            or self.communication.disconnected_agents
            or not self.algorithm.may_reach_limit
        ):
            return None
        return self._solution(self.influence)

    def _solution(self, influence: Floats) -> Floats | None:
        honest = influence.copy()
        honest[self.liars] = 0
        is_same = np.allclose(honest, self.influence, rtol=1e-12, atol=0)
        equation = (
            self.equation
            if is_same
            else Equation.of(self.problem, honest / honest.sum(), self._start)
        )
        return None if equation is None else equation.solution

    def average_limit(self) -> Floats | None:
        """The solution in which all agents, or all rows, count alike."""
        equal = self.problem.site_weights
        equal = np.full(self.agents, 1 / self.agents) if equal is None else equal
        return (
            None if self.is_private or not self.algorithm.may_reach_limit else self._solution(equal)
        )

    def payload_bytes(self) -> int:
        """Of what an agent sends in a round. This tries a user's rule."""
        algorithm = self.chosen_rule.new()
        algorithm.bind(Context(np.zeros_like, np.zeros(self.experiment.replicas, int)))
        state = algorithm.init(np.tile(self.initial[0], (self.experiment.replicas, 1)))
        return sum(array.nbytes for array in algorithm.blank_payload(state).values())


def influence_of(communication: Communication, scales: Floats, liars: int) -> Floats:
    """A trimmed mean has no weights."""
    influence = scales if liars else scales * communication.influence()
    return influence / float(influence.sum())


def _algorithm(experiment: Experiment, rule: ChosenRule) -> Algorithm:
    algorithm = rule.new()
    if experiment.links == "lossy" and not algorithm.conserves_weight:
        raise InputError(
            "on lossy links only Push-SA keeps its limit, or a rule of your own that declares "
            "`conserves_weight`; any other depends on which messages are lost. "
            'Set algorithm.name = "push-sa", or links = "reliable".'
        )
    return algorithm


def _problem(experiment: Experiment, agents: int | None) -> Problem:
    problem: Problem = experiment.problem.build(experiment, agents)
    size, replicas = len(problem.names), experiment.replicas
    limits.require_at_most("entries of θ", size, limits.DIMENSION)
    limits.require_at_most("agents", problem.agents, limits.AGENTS)
    limits.require_memory(
        f"{problem.agents:,} agents × {replicas:,} replicas × K = {size:,}",
        8 * problem.agents * replicas * (size + 8) * (8 + 4 * (experiment.batch or 1)),
        f"Use fewer replicas or agents{', or a smaller batch' * bool(experiment.batch)}.",
    )
    return problem


def _with_added(experiment: Experiment, problem: Problem, names: list[str]) -> Problem:
    added = experiment.cluster.added or []
    if taken := {*added} & {*names}:
        raise InputError(f"in `cluster.added`: there is an agent `{min(taken)}` already.")
    keys, agents = experiment.problem.with_agents(added), problem.agents + len(added)
    grown = _problem(experiment.model_copy(update={"problem": keys}), agents) if keys else None
    if grown is None or grown.agents != agents:
        raise InputError(
            f"the experiment fixes each agent's data, and has none for {listing(added)}. Agents "
            "can be added where they bring their own, as `sites` do. Otherwise deploy with all of "
            "them, and --remove those that are to come later."
        )
    return grown


def _initial(experiment: Experiment, problem: Problem) -> Floats:
    given, size = experiment.problem.initial, len(problem.names)
    initial = finite([0.0] if given is None else given, "problem.initial")
    if problem.helper_entries and initial.shape[-1] == size - problem.helper_entries:
        initial = np.append(initial, np.zeros((*initial.shape[:-1], problem.helper_entries)), -1)
    if initial.size > 1:
        require_shape(initial, "problem.initial", K=(size,), N_K=(problem.agents, size))
    return np.array(np.atleast_2d(initial) * np.ones(size))


def _scales(experiment: Experiment, problem: Problem, algorithm: Algorithm) -> Floats:
    """Scaling an agent's step by N c_i gives it the influence c_i."""
    importance, agents = experiment.algorithm.importance, problem.agents
    if importance is None:
        is_even = problem.site_weights is None or algorithm.liars  # a liar could claim any weight
        return np.ones(agents) if is_even else agents * np.asarray(problem.site_weights)
    if problem.at_sites:
        raise InputError("`sites` count by their rows. Leave `algorithm.importance` out.")
    if algorithm.stochastic == "row":
        raise InputError(
            "`algorithm.importance` is for Push-SA; under consensus the weights set each agent's "
            'influence. Set algorithm.name = "push-sa".'
        )
    if len(importance) != agents or not sum(importance):
        raise InputError(
            f"`algorithm.importance` has {len(importance)} entries. It needs one for each of the "
            f"{agents} agents, and not all zero."
        )
    return np.array([agents * share / sum(importance) for share in importance])
