"""The rules by name, the steps, and an agent's learner. Agents load this: it needs only NumPy."""

import copy
from dataclasses import dataclass

import numpy as np

from pushsa_agent.arrays import Floats
from pushsa_agent.learning.custom import shaped
from pushsa_agent.learning.fused import MAX_TABLE_VALUES, FusedLearner
from pushsa_agent.learning.learner import Averaging, Centring, Learner
from pushsa_agent.learning.rules import Consensus, DriftAt, KushnerYin, PushSA, Rule
from pushsa_agent.learning.terms import DenseDrift, Drifts, own

RULES: dict[str, type[Rule]] = {
    "push-sa": PushSA,
    "consensus": Consensus,
    "kushner-yin": KushnerYin,
}


@dataclass(frozen=True)
class Steps:
    """α_t = size / (t + offset)^power."""

    size: float
    power: float
    offset: float

    def __call__(self, first: int, count: int) -> Floats:
        return self.at(np.arange(first, first + count, dtype=float))

    def at(self, rounds: Floats) -> Floats:
        return self.size / (rounds + self.offset) ** self.power

    def __str__(self) -> str:
        if self.power == 0:
            return f"{self.size:.10g}"
        exponent = "" if self.power == 1 else f"^{self.power:.10g}"
        return f"{self.size:.10g} / (t + {self.offset:.10g}){exponent}"


class UsersRule(Rule):
    """Hands a user's rule copies, which it may change, and checks what it hands back."""

    def __init__(self, rule: Rule) -> None:
        self.stochastic = rule.stochastic
        self._rule = rule

    def start(self, theta: Floats) -> Floats:
        self._shape = theta.shape
        return np.array(self._rule.start(theta), float)

    def message(self, state: Floats, drift: DriftAt, step: float) -> Floats:
        return shaped(self._rule.message(state.copy(), drift, step), state.shape, "message")

    def combine(
        self, state: Floats, messages: Floats, weights: Floats, drift: DriftAt, step: float
    ) -> Floats:
        combined = self._rule.combine(state, messages, weights.copy(), drift, step)
        return shaped(combined, state.shape, "combine")

    def theta(self, state: Floats) -> Floats:
        return shaped(self._rule.theta(state.copy()), self._shape, "theta")

    def push_weight(self, state: Floats) -> float:
        return float(self._rule.push_weight(state.copy()))


@dataclass(frozen=True)
class Learners:
    """Makes the learner of any agent."""

    rule: Rule
    drifts: Drifts
    initial: Floats  # (1 or agents, K)
    scales: Floats  # of each agent's step
    replicas: int
    averaging: Averaging
    centring: Centring | None = None

    def __call__(self, agent: int) -> Learner:
        initial = np.tile(own(self.initial, agent), (self.replicas, 1))
        rule, drift = copy.deepcopy(self.rule), self.drifts.drift(agent, self.replicas)
        centring = self.centring and self.centring._replace(means=self.centring.means[agent])
        rest = initial, float(self.scales[agent]), self.averaging, centring
        if (
            type(rule) is PushSA
            and isinstance(drift, DenseDrift)
            and drift.matrices.size <= MAX_TABLE_VALUES
        ):
            return FusedLearner(drift, *rest)
        return Learner(rule, drift, *rest)
