"""TD(λ) on transitions that come live from the user's own iterator. Agents load this."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.learner import Drift

MAX_INFO_VALUES = 4_096
# A slow environment must not keep the oracle from its heartbeat.
_BLOCK_S = 0.1


class Transition(NamedTuple):
    """One step of an environment. Every agent sees all of it."""

    features: ArrayLike
    next_features: ArrayLike
    terminated: bool = False  # the next state has no value
    truncated: bool = False  # the episode was cut short; the next state still has its value
    info: ArrayLike = ()  # numbers for the reward callbacks, the same count at every step


Reward = Callable[[int, Transition], float]


class LiveSource:
    """A sample is a flat row: whether it opens an episode, the two flags, φ, φ′ and the info."""

    def __init__(self, transitions: Callable[[], Iterable[Transition]], size: int) -> None:
        self._open = transitions
        self._size = size
        self._steps: Iterator[Transition] | None = None
        self._between_episodes = True
        self._info_size: int | None = None

    def take(self, count: int) -> Samples:
        rows, stop_at = [self._next()], time.monotonic() + _BLOCK_S
        while len(rows) < count and time.monotonic() < stop_at:
            rows.append(self._next())
        return np.array(rows)[:, None]

    def _next(self) -> Floats:
        if self._steps is None:
            self._steps = iter(self._open())
        try:
            step = Transition(*next(self._steps))
        except StopIteration:
            raise ValueError("the samples ran out before the last round") from None
        flags = self._between_episodes, step.terminated, step.truncated
        self._between_episodes = step.terminated or step.truncated
        vectors = [np.ravel(part) for part in (step.features, step.next_features, step.info)]
        self._check_sizes(*map(len, vectors))
        return np.concatenate([flags, *vectors], dtype=float)

    def _check_sizes(self, features: int, next_features: int, info: int) -> None:
        if {features, next_features} != {self._size}:
            raise ValueError(
                f"a transition has {features} and {next_features} features, and "
                f"`problem.features` is {self._size}"
            )
        if info > MAX_INFO_VALUES or self._info_size not in (None, info):
            raise ValueError(
                f"a transition's `info` has {info:,} numbers; it must have the same count at "
                f"every step, and at most {MAX_INFO_VALUES:,}"
            )
        self._info_size = info

    def save(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        """The past cannot be replayed, so the stream goes on as a new episode, with no trace."""
        self._between_episodes = True


class LiveDrifts(NamedTuple):
    size: int
    discount: float
    trace_decay: float
    reward: Reward
    gain: Floats | None

    def drift(self, agent: int, replicas: int) -> Drift:
        return LiveDrift(self, agent)


class LiveDrift(Drift):
    def __init__(self, terms: LiveDrifts, agent: int) -> None:
        self._terms, self._agent = terms, agent
        self._trace = np.zeros(terms.size)

    def observe(self, sample: Samples) -> None:
        terms, row = self._terms, sample[0].copy()  # the callback may change what it is given
        opens, terminated, truncated = map(bool, row[:3])
        features, ahead, info = np.split(row[3:], [terms.size, 2 * terms.size])
        direction = features if terms.gain is None else np.einsum("kl,l", terms.gain, features)
        carry = 0.0 if opens else terms.discount * terms.trace_decay
        self._trace = carry * self._trace + direction
        self._slope = (0.0 if terminated else terms.discount) * ahead - features
        step = Transition(features, ahead, terminated, truncated, info)
        self._reward = float(terms.reward(self._agent, step))

    def at(self, theta: Floats) -> Floats:
        error = self._reward + np.einsum("k,rk->r", self._slope, theta)
        return np.outer(error, self._trace)
