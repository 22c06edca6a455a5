"""The disagreement on a network that forgets quickly, from the last few rounds alone.

It follows the graphs that the seed draws. It leaves out A, which in so few rounds matters little.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np

from pushsa.prediction.forecast.dynamics import Dynamics
from pushsa.prediction.forecast.strides import CannotStrideError
from pushsa_agent.arrays import Floats

FORGOTTEN = 1e-6  # of a squared distance
_TRIES, _LEFT_AT_MOST = 4, 1e-3


def dense_mixings(dynamics: Dynamics, first: int, count: int) -> Floats:
    graphs = dynamics.schedule.block(first, count)
    dense = np.zeros((graphs.graph[-1] + 1, dynamics.agents, dynamics.agents))
    dense[graphs.graph, graphs.target, graphs.source] = graphs.weight
    return dense[graphs.of_round]


def rounds_to_forget(dynamics: Dynamics, most: int) -> int | None:
    """The longest of several times in a row, at the start of the schedule."""
    first = longest = 0
    for _ in range(_TRIES):
        left, count = np.eye(dynamics.agents) - 1 / dynamics.agents, 0
        while not count or np.vdot(left, left) > FORGOTTEN:
            if count == most:
                return None
            left, count = dense_mixings(dynamics, first + count, 1)[0] @ left, count + 1
        first, longest = first + count, max(longest, count)
    return longest


class Recent:
    def __init__(self, dynamics: Dynamics, window: int) -> None:
        self._dynamics, self._window = dynamics, window
        origins, successor, (directions, _, offsets) = dynamics.shared_moves
        kicks = np.einsum("nxr,xrk->xnk", offsets - offsets.mean(axis=0), directions)
        kicks, chances = kicks @ dynamics.basis.T, origins.toarray()  # of shape (sample, node)
        arrives = np.eye(chances.shape[1])[successor]
        self._chain = chances.T @ arrives
        self._means = np.einsum("xs,xnk->skn", chances, kicks).reshape(-1, dynamics.agents)
        self._squares = np.tensordot(chances, kicks @ kicks.mT, (0, 0))
        self._moves = np.tensordot(chances, np.einsum("xt,xnk->xntk", arrives, kicks), (0, 0))
        errors = dynamics.first_errors @ dynamics.basis.T
        self._early = [each[0] for each in self._windows([0], errors - errors.mean(axis=0))]

    def disagreements(self, rounds: list[int]) -> list[float]:
        """At these rising rounds."""
        starts = [round - self._window for round in rounds if round > self._window]
        none = 0 * self._dynamics.first_errors
        late: Iterable[float] = deque(self._windows(starts, none), 1)[0] if starts else []
        return [*(self._early[round - 1] for round in rounds if round <= self._window), *late]

    def _windows(self, starts: list[int], apart: Floats) -> Iterator[Floats]:
        """Side by side, from this disagreement: its mean square after each round."""
        dynamics, chain, count = self._dynamics, self._chain, len(starts)
        law = np.array([dynamics.law_at_start @ np.linalg.matrix_power(chain, s) for s in starts])
        mixings = np.array([dense_mixings(dynamics, start, self._window) for start in starts])
        left = reduce(np.matmul, mixings.swapaxes(0, 1)[::-1]) - 1 / dynamics.agents
        if (left**2).sum(axis=(1, 2)).max() > _LEFT_AT_MOST:
            raise CannotStrideError
        steps = np.array([dynamics.plan.steps(start, self._window) for start in starts])
        first, second = law[:, None, :, None] * apart[:, None], apart @ apart.T
        pushes = dynamics.plan.setup.communication.pushes
        for mixing, step in zip(mixings.swapaxes(0, 1), steps.T[..., None, None], strict=True):
            if not pushes:
                first, second = _mixed(mixing, first, second)
            crossed = first.reshape(count, dynamics.agents, -1) @ self._means
            second = second + step * (
                crossed + crossed.mT + step * np.tensordot(law, self._squares, 1)
            )
            first = chain.T @ first + np.tensordot(step[..., 0] * law, self._moves, 1)
            law = law @ chain
            if pushes:
                first, second = _mixed(mixing, first, second)
            yield np.trace(second, axis1=1, axis2=2) / dynamics.agents


def _mixed(mixing: Floats, first: Floats, second: Floats) -> tuple[Floats, Floats]:
    flat = first.reshape(*first.shape[:2], -1)
    return (mixing @ flat).reshape(first.shape), mixing @ second @ mixing.mT
