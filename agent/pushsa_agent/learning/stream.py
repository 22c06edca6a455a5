"""TD(λ) on transitions that come live from the user's own iterator."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pushsa_agent.arrays import Floats, Samples, State, einsum
from pushsa_agent.learning.drift import Drift, TDDrift
from pushsa_agent.learning.gains import product
from pushsa_agent.users_code import Code

MAX_INFO_VALUES = 4_096
MISSING_CODE = (
    "a stream needs `problem.source` and `problem.reward`, unless it is deployed and they are "
    "given to pushsa.run_oracle and pushsa.run_agent."
)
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


class StreamTerms(NamedTuple):
    size: int
    discount: float
    trace_decay: float
    reward: Code | None
    gain: Floats | None = None

    def drift(self, agents: range, replicas: int) -> Drift:
        return _StreamDrift(self, agents)

    def with_gain(self, gain: Floats) -> "StreamTerms":
        return self._replace(gain=product(self.gain, gain))

    def only(self, agent: int) -> "StreamTerms":
        return self


class _StreamDrift(TDDrift):
    def __init__(self, terms: StreamTerms, agents: range) -> None:
        super().__init__(np.zeros((len(agents), terms.size)))
        assert terms.reward
        self._terms, self._agents, self._pay = terms, agents, terms.reward.function

    def observe(self, sample: Samples) -> None:
        terms, rewards = self._terms, []
        for agent, row in zip(self._agents, sample, strict=True):
            self.agent = agent
            rewards.append(float(self._pay(agent, self._transition(row.copy()))))
        self.agent = None
        features, ahead, terminated, *_ = self._transition(sample[0])
        if sample[0, 0]:  # it opens an episode
            self._carried = np.zeros((len(rewards), terms.size))
        descent = features - (0.0 if terminated else terms.discount) * np.asarray(ahead)
        direction = features if terms.gain is None else einsum("kl,l", terms.gain, features)
        carry = terms.discount * terms.trace_decay
        super().observe((np.array(rewards), descent[None], direction, carry))

    def _transition(self, row: Floats) -> Transition:
        middle, end = 3 + self._terms.size, 3 + 2 * self._terms.size
        return Transition(row[3:middle], row[middle:end], bool(row[1]), bool(row[2]), row[end:])
