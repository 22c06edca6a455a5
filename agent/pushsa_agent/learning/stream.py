"""TD(λ) on transitions that come live from the user's own iterator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pushsa_agent.arrays import Floats, Samples, State, einsum
from pushsa_agent.learning.drift import Drift, TDDrift
from pushsa_agent.learning.gains import product
from pushsa_agent.learning.rewards import RewardLog
from pushsa_agent.users_code import Code

MISSING_CODE = (
    "a stream needs `problem.source` and `problem.reward`, unless it is deployed and they are "
    "given to pushsa.run_oracle and pushsa.run_agent."
)
# A sample is a flat row: these four numbers, and then φ, φ′ and the info.
OPENS_EPISODE, TERMINATED, TRUNCATED, RATIO, FEATURES = range(5)


class Transition(NamedTuple):
    """One step of an environment. Every agent sees all of it."""

    features: ArrayLike
    next_features: ArrayLike
    terminated: bool = False  # the next state has no value
    truncated: bool = False  # the episode was cut short; the next state still has its value
    info: ArrayLike = ()  # numbers for the reward callbacks, the same count at every step
    ratio: float = 1.0  # the target policy's chance of this action, over the behaviour's


Reward = Callable[[int, Transition], float]


class StreamTerms(NamedTuple):
    size: int
    discount: float
    trace_decay: float
    reward: Code | None
    logs: dict[int, RewardLog]  # by agent. They outlive a drift, which an epoch makes anew
    gain: Floats | None = None

    def drift(self, agents: range, replicas: int) -> Drift:
        return _StreamDrift(self, agents, replicas)

    def with_gain(self, gain: Floats) -> "StreamTerms":
        return self._replace(gain=product(self.gain, gain))

    def only(self, agent: int) -> "StreamTerms":
        return self

    def pay(self, agent: int, row: Floats) -> float:
        assert self.reward
        row, middle = row.copy(), FEATURES + self.size  # the user's code may change it
        vectors = row[FEATURES:middle], row[middle : middle + self.size]
        _, terminated, truncated, ratio = row[:FEATURES].tolist()
        info = row[middle + self.size :]
        step = Transition(*vectors, bool(terminated), bool(truncated), info, ratio)
        return float(self.reward.function(agent, step))


class _StreamDrift(TDDrift):
    def __init__(self, terms: StreamTerms, agents: range, replicas: int) -> None:
        super().__init__(np.zeros((len(agents) * replicas, terms.size)))
        self._terms, self._agents = terms, agents
        self._logs = [terms.logs.setdefault(agent, RewardLog(agent)) for agent in agents]
        for log in self._logs:
            log.restore(None)

    def observe(self, batch: Samples) -> None:
        terms, middle = self._terms, FEATURES + self._terms.size
        features, ahead = batch[..., FEATURES:middle], batch[..., middle : middle + terms.size]
        descents = features - terms.discount * (1 - batch[..., TERMINATED, None]) * ahead
        ratios = batch[..., RATIO, None]
        directions = ratios * features
        if terms.gain is not None:
            directions = einsum("kl,bpl->bpk", terms.gain, directions)
        # What a sample keeps of the trace is known only when it comes, so the last is left at 1.
        kept = ratios * (1 - batch[..., OPENS_EPISODE, None])
        assert self._carried is not None
        self._carried = self._carried * kept[0]
        kept[0] = 1
        carries = terms.discount * terms.trace_decay * np.roll(kept, -1, axis=0)
        super().observe((self._rewards(batch), descents, directions, carries))

    def _rewards(self, batch: Samples) -> Floats:
        by_agent = batch.reshape(len(batch), len(self._agents), -1, batch.shape[2])
        rewards = np.empty(by_agent.shape[:3])
        for place, log in enumerate(self._logs):
            self.agent, rows = log.agent, by_agent[:, place].reshape(-1, batch.shape[2])
            rewards[:, place] = np.reshape(log.rewards(rows, self._terms.pay), (len(batch), -1))
        self.agent = None
        return rewards.reshape(len(batch), -1)

    def save(self) -> State:
        return super().save() | {"rewards": np.concatenate([log.save() for log in self._logs])}

    def restore(self, state: State) -> None:
        super().restore(state)
        if "rewards" in state:  # format 1 has none
            for log, saved in zip(
                self._logs, np.split(state["rewards"], len(self._logs)), strict=True
            ):
                log.restore(saved)
