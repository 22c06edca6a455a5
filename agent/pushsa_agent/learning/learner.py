"""Some agents' arithmetic: a rule, a drift, and the running sum behind the estimate."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats, Integers, State, einsum
from pushsa_agent.learning.algorithm import Algorithm, Context, DriftAt, Inbox, Payload
from pushsa_agent.learning.drift import Drift, Terms, own
from pushsa_agent.learning.membership import Membership
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.learning.tables import Tables
from pushsa_agent.privacy.masks import Masks

# What the running sum adds up: nothing, θ, θ plus the drift at θ, or that with the agent's own mean
# matrix taken out, which leaves no trace of θ in its mean.
Averaging = Literal["none", "plain", "corrected", "centred"]


class Reading(NamedTuple):
    """What the collector is told at a recorded round: by one agent, or stacked for all."""

    theta: Floats
    push_weight: Floats
    total: Floats
    accused: Floats = np.empty((0, 0, 0))  # by agent and replica


class Centring(NamedTuple):
    """G Ā^i, as two factors: their product would lose the digits of large features."""

    means: Floats  # (agents, K, K)
    gain: Floats

    def __call__(self, theta_total: Floats) -> Floats:
        """What turns a corrected sum into a centred one. The first axis is the agent."""
        pulls = einsum("nkl,nrl->nrk", self.means, theta_total)
        return -theta_total - einsum("kl,nrl->nrk", self.gain, pulls)


class Online(NamedTuple):
    is_linear: bool
    weights: Floats  # of each agent in the sums; their mean is 1


@dataclass(frozen=True)
class Learning:
    """How all agents learn, or one. Where an array by agent has length 1, they share it."""

    new_algorithm: Callable[[], Algorithm]
    terms: Terms  # with the gain in them
    initial: Floats  # (agents, K)
    scales: Floats  # of each agent's step
    replicas: int
    averaging: Averaging = "none"
    centring: Centring | None = None
    findings: State = field(default_factory=dict)  # of a site, for the collector to keep
    online: Online | None = None
    own_rows: int | None = None  # of a site, whose scale is then its share of all sites' rows
    start: Floats | None = None  # (replicas, K), in place of `initial`
    batch: int = 0  # of every round; 0 if it may change

    def among(self, membership: Membership | None) -> "Learning":
        if membership is None:
            return self
        terms, centring = self.terms, self.centring
        if (gain := membership.gain) is not None:
            terms = terms.with_gain(gain)
            centring = centring and centring._replace(gain=gain @ centring.gain)
        online = self.online and self.online._replace(weights=membership.weights)
        changes = {"scales": membership.scales, "start": membership.theta, "online": online}
        return replace(self, terms=terms, centring=centring, **changes)  # type: ignore[arg-type]

    def drift(self, agents: range) -> Drift:
        is_single = len(agents) == self.replicas == self.batch == 1
        if is_single and isinstance(self.terms, Tables):
            return self.terms.one_path_drift(agents[0])
        return self.terms.drift(agents, self.replicas)

    def learner(self, agents: range, masks: Masks | None = None) -> "Learner":
        if masks:
            from pushsa_agent.learning.masked import MaskedLearner

            return MaskedLearner(self, agents, masks)
        if self.online is None:
            return Learner(self, agents)
        from pushsa_agent.learning.online import OnlineLearner

        return OnlineLearner(self, agents)


class Learner:
    def __init__(self, learning: Learning, agents: range) -> None:
        self._learning, self._agents = learning, agents
        self.algorithm = learning.new_algorithm()
        self.drift = learning.drift(agents)
        initial, scales = self._by_path(learning.initial), self._by_path(learning.scales[:, None])
        if learning.start is not None:
            initial = np.tile(learning.start, (len(agents), 1))
        self._scale = scales if np.ptp(scales) else float(scales[0, 0])
        self._sums = {"total": np.zeros(initial.shape)}
        if learning.centring:
            self._sums["theta_total"] = np.zeros(initial.shape)
        is_corrected = learning.averaging in ("corrected", "centred")
        self._step = np.zeros(np.shape(self._scale))  # NumPy is slow to take up a Python float
        self._one_step = None if self._step.ndim else self._step.reshape(1).data
        drift = self._summed_drift if is_corrected else self.drift.at
        self._context = Context(
            drift, np.repeat(agents, learning.replicas), self._step, 0, self._drift_of
        )
        self.algorithm.bind(self._context)
        self.state = self.algorithm.init(initial)
        self._sums_theta = learning.averaging == "plain"

    def _by_path(self, table: Floats) -> Floats:
        rows = np.broadcast_to(own(table, self._agents), (len(self._agents), table.shape[1]))
        return rows.repeat(self._learning.replicas, axis=0)

    def tune(self, stretch: Stretch, round: int, tuning: State) -> None:
        """Take the collector's word, at the start of a stretch or of an epoch."""
        self._context.round = round
        if self._learning.own_rows is not None and "mean_rows" in tuning:
            self._rescale(self._learning.own_rows / float(tuning["mean_rows"]))

    def _rescale(self, scale: float) -> None:
        self._scale = scale

    def sums(self) -> State:
        """What the collector tunes from, with a first axis of agents."""
        return {}

    def send(self, batch: Any, step: float) -> Payload:
        """Open a round, with its samples as the drift has prepared them."""
        self.drift.observe(batch)
        if self._one_step:
            self._one_step[0] = step * self._scale  # type: ignore[call-overload]
        else:
            self._step[:] = step * self._scale
        self.state, payload = self.algorithm.send(self.state, self._context)
        return payload

    def receive(self, inbox: Inbox) -> None:
        """Close the round."""
        self.state = self.algorithm.receive(self.state, inbox, self._context)
        self._context.round += 1
        if self._sums_theta:
            self._sums["total"] += self.algorithm.theta(self.state)

    def _summed_drift(self, theta: Floats) -> Floats:
        drift, sums = self.drift.at(theta), self._sums
        sums["total"] += theta + drift
        if "theta_total" in sums:
            sums["theta_total"] += theta
        return drift

    def _drift_of(self, paths: Integers) -> DriftAt:
        def at(theta: Floats) -> Floats:
            whole = np.resize(theta, self._sums["total"].shape)  # values that the drift can take
            whole[paths] = theta
            before = {name: array.copy() for name, array in self._sums.items()}
            drift = self._context.drift(whole)[paths]
            for name, array in before.items():  # the other paths' sums stay as they were
                array[paths] = self._sums[name][paths]
            self._sums = before
            return drift

        return at

    def reading(self) -> Reading:
        """With a first axis of agents."""
        theta, total = map(self._by_agent, (self.algorithm.theta(self.state), self._sums["total"]))
        if centring := self._learning.centring:
            centring = centring._replace(means=own(centring.means, self._agents))
            total += centring(self._by_agent(self._sums["theta_total"]))
        accused = self._by_agent(self.algorithm.accused(self.state))
        push_weight = self.algorithm.push_weight(self.state)[:: self._learning.replicas]
        return Reading(theta, push_weight.copy(), total, accused)

    def public_reading(self) -> Reading:
        """What the collector is told."""
        return self.reading()

    def save(self) -> State:
        """With a first axis of agents."""
        parts = self.state | self._sums | self.drift.save() | self._learning.findings
        return {name: self._by_agent(array) for name, array in parts.items()}

    def restore(self, saved: State) -> None:
        paths = {name: np.concatenate(array) for name, array in saved.items()}
        if "total" in paths:  # a change of agents leaves only what the drift must remember
            self.state = {name: paths[name] for name in self.state}
            self._sums = {name: paths[name] for name in self._sums}
        self.drift.restore(paths)

    def _by_agent(self, paths: Floats) -> Floats:
        agents = len(self._agents)
        return paths.reshape(agents, len(paths) // agents, *paths.shape[1:]).copy()
