"""What the network does to the agents' errors, with the noise left out, under the gain −A⁻¹."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pushsa.analysis.setup import Setup
from pushsa.networks.schedules import each_mixing
from pushsa.networks.topology import Cycle
from pushsa_agent.arrays import Floats

_WORK, _BOUNDING_WORK = 50_000_000, 100  # numbers handled: in all, and to bound one arc's weight
_LAG_ROUNDS, _OWN_LAG_DELAYS = 500, 50
_RELAXATIONS, _MAX_ROUNDS, _MAX_GROWTH = 20, 20_000, 10
_NOISE_PATHS = 32
_MIXED, _RANDOM_MARGIN = 1e-11, 0.75
_LOOKS = 17  # rounds at which the agents' spread is taken


def _errors(
    setup: Setup, start: Floats, move: Callable[[int, Floats], Floats], rounds: int
) -> Iterator[Floats]:
    """After each round in which agents add `move(round, errors)`, and mix. Agents are axis 0."""
    state, errors, weight = start, start, np.ones(setup.agents)
    for round, mixing in enumerate(each_mixing(setup.communication.schedule(), rounds)):
        state, weight = mixing.mix(state + move(round, errors)), mixing.forward(weight)
        yield (errors := (state.T / np.maximum(weight, 1e-100)).T)


def _affordable(setup: Setup, rounds: float, work_an_arc: int) -> int:
    work = work_an_arc + _BOUNDING_WORK * (setup.communication.weights == "bounded")
    return max(2, int(min(rounds, _WORK / (setup.network.arcs_per_round * work))))


class Disagreement(NamedTuple):
    """Each agent is pulled its own way, and the network pulls back. For a small step, over it."""

    mean_square: Floats  # by entry of θ, over the step's square
    bias: Floats  # of an average that is not centred, where the agents' own A differ

    @classmethod
    def of(cls, setup: Setup, most_rounds: int) -> "Disagreement":
        equation = setup.equation
        assert equation and equation.white_model and equation.white_gain is not None
        gain, basis = equation.white_gain, equation.basis
        matrices, offsets = equation.white_model.own_means(setup.agents)
        matrices, limit = gain @ matrices, gain @ equation.white_offset
        pulls = setup.scales[:, None] * (matrices @ limit + offsets @ gain.T)
        rounds = _affordable(setup, most_rounds, len(limit))
        mean, spreads, late = np.zeros_like(pulls), [], rounds - rounds // 2
        for round, errors in enumerate(_errors(setup, mean * 0, lambda *_: pulls, rounds)):
            if round >= rounds // 2:
                mean += errors / late
                if round % (1 + late // _LOOKS) == 0:
                    spreads.append((errors @ basis.T).var(axis=0))
        terms = mean + (matrices @ mean[..., None])[..., 0]
        return cls(np.mean(spreads, axis=0), basis @ (setup.influence @ terms))


def runs_away(setup: Setup, matrices: Floats, step: float) -> bool:
    """Whether an error grows under this constant step. `matrices` has each agent's mean G A."""
    shape, moves = (*matrices.shape[:2], 1), step * setup.scales[:, None, None] * matrices
    rounds = _affordable(setup, min(_RELAXATIONS / step, _MAX_ROUNDS), matrices[0].size)
    start = np.cos(np.arange(math.prod(shape)) ** 2).reshape(shape)
    path = _errors(setup, start, lambda _, errors: moves @ errors, rounds)
    return any(not abs(errors).max() < _MAX_GROWTH for errors in path)


def start_lags(
    setup: Setup, matrices: Floats | None, speeds: Sequence[float], delay: int
) -> dict[float, float]:
    """For each c, how much more of the start's square is left than one learner would leave.

    While the step is large, an agent with much weight, or a weak A of its own, forgets slowly.
    """
    most_rounds = _LAG_ROUNDS if matrices is None else min(_OWN_LAG_DELAYS * delay, _MAX_ROUNDS)
    if matrices is None:
        if not setup.communication.pushes or setup.communication.is_doubly_stochastic:
            return dict.fromkeys(speeds, 1.0)
        matrices = -np.ones((1, 1, 1))
    c, moves = np.array(speeds), setup.scales[:, None, None] * matrices
    rounds = _affordable(setup, max(_LAG_ROUNDS, most_rounds), len(c) * matrices[0].size)
    start = np.ones((*moves.shape[:2], len(c)))
    for errors in _errors(setup, start, lambda t, e: c / (t + c * delay) * (moves @ e), rounds):
        left = (errors**2).mean(axis=(0, 1))
    lags = np.clip(left * (1 + rounds / (c * delay)) ** (2 * c), 1, 1e30)
    return dict(zip(speeds, lags.tolist(), strict=True))


def noise_in_disagreement(setup: Setup) -> float:
    """For how many rounds noise keeps the agents apart: Σ λ² / (1 − λ²) on a fixed graph."""
    rng, shape = np.random.default_rng(0), (setup.agents, _NOISE_PATHS)
    rounds = _affordable(setup, min(_MAX_ROUNDS, 200 + setup.agents**2), _NOISE_PATHS)
    path = _errors(setup, np.zeros(shape), lambda *_: rng.normal(size=shape), rounds)
    spreads = [errors.var(axis=0).mean() for errors in path]
    return float(setup.agents * np.mean(spreads[rounds // 2 :]))


def contraction(setup: Setup) -> float:
    """How fast mixing alone brings the agents together: −ln |λ₂| on a fixed graph."""
    start = np.random.default_rng(0).normal(size=(setup.agents, _NOISE_PATHS))
    rounds, spreads = _affordable(setup, 100 * _MAX_ROUNDS, _NOISE_PATHS), []
    for errors in _errors(setup, start, lambda *_: 0 * start, rounds):
        spreads.append(np.ptp(errors, axis=0).max())
        if spreads[-1] < _MIXED:
            break
    half = len(spreads) // 2  # the first rounds are quicker than the rest
    earlier, last = [np.ptp(start), *spreads][half], max(spreads[-1], _MIXED)
    rate = min(
        math.log(earlier / last) / (len(spreads) - half),
        math.log(np.ptp(start) / last) / len(spreads),
    )
    is_random = not isinstance(setup.network.topology, Cycle)
    return max(rate, 1e-9) * (_RANDOM_MARGIN if is_random else 1)
