"""A problem written in Python, and what makes it safe to run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pushsa_agent.arrays import Floats, Samples, einsum
from pushsa_agent.learning.drift import Drift
from pushsa_agent.learning.gains import product
from pushsa_agent.users_code import Code, shaped


class CustomProblem(ABC):
    """Subclass this for a problem of your own. A sample is an array of floats of a fixed shape."""

    #: The names of θ's entries.
    names: Sequence[str]
    #: Leave it None to let the network decide; it is then set before the run.
    agents: int | None = None

    @abstractmethod
    def sample(self, previous: Floats | None, rng: "np.random.Generator") -> ArrayLike:
        """X_t, from X_{t−1} (None at first) and `rng` alone, so that a run can be replayed."""

    @abstractmethod
    def drift(self, agent: int, samples: Floats, theta: Floats) -> Floats:
        """A(X_t) θ + b^i(X_t). The first axis of the arguments and the result is the replica."""

    def jacobian(self, agent: int, samples: Floats, theta: Floats) -> ArrayLike | None:
        """∂drift/∂θ for each sample, (replicas, K, K), if known. Then no [step] is needed."""
        return None

    def mean(self) -> tuple[ArrayLike, ArrayLike] | None:
        """The mean A, (K, K) or (N, K, K), and the mean b, (N, K), if known. They give θ*."""
        return None


class CustomTerms(NamedTuple):
    factory: Code
    agents: int
    gain: Floats | None = None

    def drift(self, agents: range, replicas: int) -> Drift:
        problem: CustomProblem = self.factory.function()
        problem.agents = self.agents
        return _CustomDrift(problem, self.gain, agents)

    def with_gain(self, gain: Floats) -> "CustomTerms":
        return self._replace(gain=product(self.gain, gain))

    def only(self, agent: int) -> "CustomTerms":
        return self


class _CustomDrift(Drift):
    def __init__(self, problem: CustomProblem, gain: Floats | None, agents: range) -> None:
        self._problem, self._gain, self._agents = problem, gain, agents

    def observe(self, batch: Samples) -> None:
        self._batch = batch

    def at(self, theta: Floats) -> Floats:
        each = self._each("drift", theta, 1)
        drift: Floats = each[0] if len(each) == 1 else each.mean(axis=0)
        return drift if self._gain is None else einsum("kl,pl->pk", self._gain, drift)

    def expand(self, theta: Floats) -> tuple[Floats, Floats]:
        assert self._gain is None
        each, jacobians = self._each("drift", theta, 1), self._each("jacobian", theta, 2)
        return each.swapaxes(0, 1), -jacobians.sum(axis=0)

    def _each(self, method: str, theta: Floats, axes: int) -> Floats:
        """By sample and path. The user's code sees a batch as so many more replicas."""
        batch, replicas = len(self._batch), len(theta) // len(self._agents)
        results = np.empty((batch, len(theta), *(entry := theta.shape[1:] * axes)))
        for first, agent in zip(count(0, replicas), self._agents, strict=False):
            self.agent, paths = agent, slice(first, first + replicas)
            # Copies, so that the user's code may change its arguments.
            samples = np.array(self._batch[:, paths]).reshape(
                batch * replicas, *self._batch.shape[2:]
            )
            thetas = theta[paths][None].repeat(batch, axis=0).reshape(len(samples), -1)
            given = getattr(self._problem, method)(agent, samples, thetas)
            results[:, paths] = shaped(given, (len(samples), *entry), method).reshape(
                batch, -1, *entry
            )
        self.agent = None
        return results
