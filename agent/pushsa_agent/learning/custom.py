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

    def observe(self, sample: Samples) -> None:
        self._sample = sample

    def at(self, theta: Floats) -> Floats:
        drift, replicas = np.empty(theta.shape), len(theta) // len(self._agents)
        for first, agent in zip(count(0, replicas), self._agents, strict=False):
            self.agent, paths = agent, slice(first, first + replicas)
            # Copies, so that the user's code may change its arguments.
            given = self._problem.drift(agent, self._sample[paths].copy(), theta[paths].copy())
            drift[paths] = shaped(given, (replicas, theta.shape[1]), "drift")
        self.agent = None
        return drift if self._gain is None else einsum("kl,pl->pk", self._gain, drift)
