"""A problem written in Python, and what makes it safe to run. Agents load this."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pushsa_agent import seeds
from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.learner import Drift


class CustomProblem(ABC):
    """Subclass this for a problem of your own. A sample is an array of floats of a fixed shape."""

    #: The names of θ's entries.
    names: Sequence[str]
    #: Leave it None to let the network decide; it is then set before the run.
    agents: int | None = None

    @abstractmethod
    def sample(self, previous: Floats | None, rng: np.random.Generator) -> ArrayLike:
        """X_t, from X_{t−1} (None at first) and `rng` alone, so that a run can be replayed."""

    @abstractmethod
    def drift(self, agent: int, samples: Floats, theta: Floats) -> Floats:
        """A(X_t) θ + b^i(X_t). The first axis of the arguments and the result is the replica."""

    def mean(self) -> tuple[ArrayLike, ArrayLike] | None:
        """The mean A, (K, K) or (N, K, K), and the mean b, (N, K), if known. They give θ*."""
        return None


class CustomSource:
    def __init__(self, problem: CustomProblem, seed: int, shape: tuple[int, ...]) -> None:
        self._problem = problem
        self._seed = seed
        self._shape = shape  # replicas, and agents if each has its own samples
        self._rngs: list[np.random.Generator] = []
        self._latest: list[Floats | None] = []

    def take(self, count: int) -> Samples:
        paths = []
        for path, rng in enumerate(self._rngs):
            latest, samples = self._latest[path], []
            for _ in range(count):
                previous = None if latest is None else latest.copy()
                samples.append(latest := np.array(self._problem.sample(previous, rng), float))
            self._latest[path] = latest
            paths.append(samples)
        block = np.array(paths).swapaxes(0, 1)
        return block.reshape(count, *self._shape, *block.shape[2:])

    def save(self) -> State:
        words = []
        for rng in self._rngs:
            state = rng.bit_generator.state
            high, low = divmod(state["state"]["state"], 2**64)
            words.append([high, low, state["has_uint32"], state["uinteger"]])
        return {"latest": np.array(self._latest), "generators": np.array(words, np.uint64)}

    def restore(self, state: State) -> None:
        paths = list(np.ndindex(self._shape))
        self._rngs = [seeds.generator(self._seed, seeds.Purpose.SAMPLES, *path) for path in paths]
        self._latest = (
            [np.array(each) for each in state["latest"]] if state else [None] * len(paths)
        )
        for rng, words in zip(self._rngs, state.get("generators", ()), strict=False):
            high, low, has_spare, spare = map(int, words)
            fresh: dict[str, Any] = dict(
                rng.bit_generator.state, has_uint32=has_spare, uinteger=spare
            )
            fresh["state"]["state"] = high * 2**64 + low
            rng.bit_generator.state = fresh


class CustomDrifts(NamedTuple):
    problem: CustomProblem
    gain: Floats | None

    def drift(self, agent: int, replicas: int) -> Drift:
        return CustomDrift(self.problem, self.gain, agent)


class CustomDrift(Drift):
    def __init__(self, problem: CustomProblem, gain: Floats | None, agent: int) -> None:
        self._problem, self._gain, self._agent = problem, gain, agent

    def observe(self, sample: Samples) -> None:
        self._sample = sample

    def at(self, theta: Floats) -> Floats:
        # Copies, so that the user's code may change its arguments.
        given = self._problem.drift(self._agent, self._sample.copy(), theta.copy())
        drift = shaped(given, theta.shape, "drift")
        return drift if self._gain is None else np.einsum("kl,rl->rk", self._gain, drift)


def shaped(result: ArrayLike, shape: tuple[int, ...], method: str) -> Floats:
    array = np.array(result, float)
    if array.shape != shape:
        raise ValueError(f"`{method}` returned the shape {array.shape}; it must be {shape}")
    return array
