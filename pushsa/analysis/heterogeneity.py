"""What the network does to the agents' errors, with the noise left out, under the gain −A⁻¹."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pushsa.analysis.setting import Setting
from pushsa.networks.schedules import each_mixing
from pushsa_agent.arrays import Floats

_WORK, _BOUNDING_WORK = 50_000_000, 100  # numbers handled: in all, and to bound one arc's weight
_LAG_ROUNDS, _OWN_LAG_DELAYS = 500, 50
_RELAXATIONS, _MAX_ROUNDS, _MAX_GROWTH = 20, 20_000, 10
_LOOKS = 17  # rounds at which the agents' spread is taken


def _errors(
    setting: Setting, start: Floats, move: Callable[[int, Floats], Floats], rounds: int
) -> Iterator[Floats]:
    """After each round in which agents add `move(round, errors)`, and mix. Agents are axis 0."""
    state, errors, weight = start, start, np.ones(setting.agents)
    for round, mixing in enumerate(each_mixing(setting.schedule(), rounds)):
        state, weight = mixing.mix(state + move(round, errors)), mixing.forward(weight)
        yield (errors := (state.T / np.maximum(weight, 1e-100)).T)


def _affordable(setting: Setting, rounds: float, work_an_arc: int) -> int:
    work = work_an_arc + _BOUNDING_WORK * (setting.weights == "bounded")
    return max(2, int(min(rounds, _WORK / (setting.network.arcs_per_round * work))))


class Disagreement(NamedTuple):
    """Each agent is pulled its own way, and the network pulls back. For a small step, over it."""

    mean_square: Floats  # by entry of θ, over the step's square
    bias: Floats  # of an average that is not centred, where the agents' own A differ

    @classmethod
    def of(cls, setting: Setting, most_rounds: int) -> "Disagreement":
        equation = setting.equation
        assert equation and equation.white_model and equation.white_gain is not None
        gain, basis = equation.white_gain, equation.basis
        matrices, offsets = equation.white_model.own_means(setting.agents)
        matrices, limit = gain @ matrices, gain @ equation.white_offset
        pulls = setting.scales[:, None] * (matrices @ limit + offsets @ gain.T)
        rounds = _affordable(setting, most_rounds, len(limit))
        mean, spreads, late = np.zeros_like(pulls), [], rounds - rounds // 2
        for round, errors in enumerate(_errors(setting, mean * 0, lambda *_: pulls, rounds)):
            if round >= rounds // 2:
                mean += errors / late
                if round % (1 + late // _LOOKS) == 0:
                    spreads.append((errors @ basis.T).var(axis=0))
        terms = mean + (matrices @ mean[..., None])[..., 0]
        return cls(np.mean(spreads, axis=0), basis @ (setting.influence @ terms))


def runs_away(setting: Setting, matrices: Floats, step: float) -> bool:
    """Whether an error grows under this constant step. `matrices` has each agent's mean G A."""
    shape, moves = (*matrices.shape[:2], 1), step * setting.scales[:, None, None] * matrices
    rounds = _affordable(setting, min(_RELAXATIONS / step, _MAX_ROUNDS), matrices[0].size)
    start = np.cos(np.arange(math.prod(shape)) ** 2).reshape(shape)
    path = _errors(setting, start, lambda _, errors: moves @ errors, rounds)
    return any(not abs(errors).max() < _MAX_GROWTH for errors in path)


def start_lags(
    setting: Setting, matrices: Floats | None, speeds: Sequence[float], delay: int
) -> dict[float, float]:
    """For each c, how much more of the start's square is left than one learner would leave.

    While the step is large, an agent with much weight, or a weak A of its own, forgets slowly.
    """
    most_rounds = _LAG_ROUNDS if matrices is None else min(_OWN_LAG_DELAYS * delay, _MAX_ROUNDS)
    if matrices is None:
        if not setting.pushes or setting.is_doubly_stochastic:
            return dict.fromkeys(speeds, 1.0)
        matrices = -np.ones((1, 1, 1))
    c, moves = np.array(speeds), setting.scales[:, None, None] * matrices
    rounds = _affordable(setting, max(_LAG_ROUNDS, most_rounds), len(c) * matrices[0].size)
    start = np.ones((*moves.shape[:2], len(c)))
    for errors in _errors(setting, start, lambda t, e: c / (t + c * delay) * (moves @ e), rounds):
        left = (errors**2).mean(axis=(0, 1))
    lags = np.clip(left * (1 + rounds / (c * delay)) ** (2 * c), 1, 1e30)
    return dict(zip(speeds, lags.tolist(), strict=True))
