"""The value of a shaky CartPole policy, to four agents that each care about one thing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pushsa_agent.arrays import Floats
from pushsa_agent.learning.stream import Transition

# Position, speed, angle and angular speed, at about the size that they have under the policy.
_SCALE = np.array([0.5, 0.5, 0.06, 0.5])
_SLIP = 0.5  # how often the policy acts at random


def features(observation: Any) -> Floats:
    """A constant, four squares and two products, all bounded."""
    x, speed, angle, spin = state = np.tanh(observation / _SCALE)
    return np.array([1.0, *(3 * state**2 - 1), 2 * x * speed, 2 * angle * spin])


def transitions(seed: int = 0) -> Iterator[Transition]:
    """For the oracle: push the cart to where the pole falls, for ever."""
    import gymnasium

    environment, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(seed)
    here, _ = environment.reset(seed=seed)
    while True:
        action = rng.integers(2) if rng.random() < _SLIP else int(here[2] + 0.3 * here[3] > 0)
        there, _, terminated, truncated, _ = environment.step(action)
        yield Transition(features(here), features(there), terminated, truncated, info=there)
        here = environment.reset()[0] if terminated or truncated else there


def reward(agent: int, transition: Transition) -> float:
    """For the agents: each is paid for keeping its own one of the four quantities near zero."""
    deviation = np.tanh(np.asarray(transition.info) / _SCALE)[agent % len(_SCALE)]
    return float(1 - deviation**2)
