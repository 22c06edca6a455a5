"""An agent's part in online tuning: it steps under the collector's gain, and sums what it sees.

With f the drift and J = −∂f/∂θ, the sums over a stretch are H = Σ J and F = Σ (f + J (θ − θ_ref)),
so that F − H (θ − θ_ref) is the total drift at any θ. docs/learning.md has the method.
"""

import numpy as np

from pushsa_agent.arrays import Floats, State, einsum
from pushsa_agent.learning.learner import Learner, Learning
from pushsa_agent.learning.stretch import Stretch

_MAX_HALVINGS = 60


class OnlineLearner(Learner):
    def __init__(self, learning: Learning, agents: range) -> None:
        super().__init__(learning, agents)
        assert learning.online
        self._is_linear = learning.online.is_linear
        self._weights = self._by_path(learning.online.weights[:, None])
        paths, size = len(self._weights), learning.initial.shape[1]
        vectors = ("drift", "remainder", "squares", "fourths", "own_pull")
        self._sums |= {name: np.zeros((paths, size)) for name in vectors}
        self._sums["jacobian"] = np.zeros((paths, size, size))
        self._context.drift = self._tuned_drift

    def tune(self, stretch: Stretch, round: int, tuning: State) -> None:
        super().tune(stretch, round, tuning)
        copies = {name: [array] * len(self._agents) for name, array in tuning.items() if array.ndim}
        given = {name: np.concatenate(arrays) for name, arrays in copies.items()}
        self._gain, self._reference = given["gain"], given["reference"]
        if round == stretch.first > 0:
            self._begin_stretch(given, int(tuning["last_samples"]))

    def _begin_stretch(self, given: State, last_samples: int) -> None:
        self._take_out_pull(given, last_samples)
        if self._is_linear:  # for other drifts the estimate may still be wild
            self.state = self.algorithm.restart(self.state, self._reference)

    def _take_out_pull(self, given: State, last_samples: int) -> None:
        """An agent's data pulls it from the rest. These pulls sum to zero, and are taken out."""
        sums = self._sums
        drift = sums["drift"] - times(sums["jacobian"], given["shift"])
        pull = times(self._gain, drift / last_samples - given["mean_drift"])
        self._sums = {name: np.zeros_like(array) for name, array in sums.items()}
        self._sums["own_pull"] = np.where(given["is_steady"] > 0, pull, 0)

    def _tuned_drift(self, theta: Floats) -> Floats:
        _, drift, jacobian = self._add_up(theta)
        return self._shortened(theta, drift, jacobian) - self._sums["own_pull"]

    def _add_up(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """Add the batch to the sums. Gives each sample's drift, their mean, and the mean J."""
        sums, (each, jacobian) = self._sums, self.drift.expand(theta)
        total, counts = einsum("pbk->pk", self._counted(each)), self.drift.counts
        batch = each.shape[1] if counts is None else counts[:, 0].sum()
        at_reference = total + times(jacobian, theta - self._reference)
        sums["jacobian"] += jacobian
        sums["drift"] += at_reference
        if not self._is_linear:
            sums["remainder"] += batch * self.drift.at(self._reference) - at_reference
        squares = each @ self._gain.mT
        squares -= sums["own_pull"][:, None]
        squares *= squares
        sums["squares"] += einsum("pbk->pk", counted := self._counted(squares))
        sums["fourths"] += einsum("pbk,pbk->pk", counted, squares)
        return each, total / batch, jacobian / batch

    def _counted(self, each: Floats) -> Floats:
        """Values by (path, sample, entry), times how often each sample came."""
        return each if self.drift.counts is None else each * self.drift.counts.T[..., None]

    def _shortened(self, theta: Floats, drift: Floats, jacobian: Floats) -> Floats:
        """The gain times the drift, halved until the step changes the drift by at most half."""
        move = times(self._gain, drift)
        step = self._context.step / self.algorithm.push_weight(self.state)[:, None]
        allowed = abs(einsum("pk,pk->p", move, drift)) / 2
        if self._is_linear:
            change = abs(einsum("pk,pk->p", move, times(jacobian, step * move)))
            excess = np.maximum(change / np.maximum(allowed, np.finfo(float).tiny), 1)
            shortened: Floats = move / 2 ** np.ceil(np.log2(excess))[:, None]
            return shortened
        share = np.ones((len(move), 1))
        for _ in range(_MAX_HALVINGS):
            change = einsum("pk,pk->p", move, self.drift.at(theta + share * step * move) - drift)
            if not (is_long := ~(abs(change) <= allowed)).any():
                break
            share[is_long] /= 2
        return share * move

    def _rescale(self, scale: float) -> None:
        super()._rescale(scale)
        self._weights = np.full_like(self._weights, scale)

    def sums(self) -> State:
        """Since the stretch began, for each agent and replica."""
        weights, powers = self._by_agent(self._weights)[:, 0, 0], {"squares": 2, "fourths": 4}
        sums = self._sums | {"theta": self.algorithm.theta(self.state)}
        return {
            name: einsum("n,n...->n...", weights ** powers.get(name, 1), self._by_agent(array))
            for name, array in sums.items()
            if name not in ("total", "own_pull")
        }


def times(matrices: Floats, vectors: Floats) -> Floats:
    return einsum("pkl,pl->pk", matrices, vectors)
