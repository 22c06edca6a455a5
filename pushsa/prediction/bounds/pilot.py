"""What the bounds need and no formula gives, estimated by simulating the start of the run.

The theorems' first steps are so large that θ can pass any double before it comes back. So this
simulation carries the state's scale as a logarithm, which the simulator does not.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pushsa.networks.schedules import each_mixing
from pushsa.planning.plan import Plan
from pushsa.prediction.bounds.constants import Real, Symbols, mp
from pushsa.prediction.premises import Premises
from pushsa_agent.arrays import Floats

_REPLICAS = 64
_FEWEST_ROUNDS = 2_000
_WORK = 2e9  # numbers handled, with a round's overhead counted as _ROUND_WORK
_ROUND_WORK = 15_000


class Estimates(NamedTuple):
    """Past the pilot's last round, the last three are taken to fall as their names say."""

    peak: Real  # C_θ, the largest ‖Θ_t‖_F seen
    error_times_t: Real  # E‖⟨θ⟩_t − θ*‖², with the mean of θ̃ for Push-SA
    disagreement_times_t2: Real  # D_t
    mu_times_t: Real


def estimate(plan: Plan, premises: Premises, symbols: Symbols) -> Estimates | None:
    """None if the pilot cannot outlast the large steps."""
    setting, model = plan.setting, plan.setting.model
    assert model
    wild = float(symbols.A) * plan.step.size / max(setting.least_push_weights.min(), 1e-100)
    width = _REPLICAS * setting.dimension * (setting.network.arcs_per_round + model.rank)
    affordable = _WORK / (width + _ROUND_WORK)
    if affordable < max(4 * wild, 100):
        return None
    rounds = int(min(max(20 * wild, _FEWEST_ROUNDS), affordable))
    with np.errstate(divide="ignore"):
        logs = np.array(list(_log_sizes(plan, premises.gain, rounds)))
    tail = logs[rounds // 2 :, 1:] + np.log(np.arange(rounds // 2, rounds) + 1)[:, None] * [1, 2, 1]
    start = np.linalg.norm(np.broadcast_to(setting.initial, (setting.agents, setting.dimension)))
    error, disagreement, gap = map(mp.exp, tail.max(axis=0).tolist())
    return Estimates(max(mp.exp(logs[:, 0].max()), start), error, disagreement, symbols.A * gap)


def _log_sizes(plan: Plan, gain: Floats, rounds: int) -> Iterator[Floats]:
    """After each round, the logarithms of the four sizes. The state is (agent, replica, K)."""
    setting, limit = plan.setting, plan.setting.limit
    assert setting.model and limit is not None
    directions, slopes, offsets = setting.model.factors(gain).around(limit)
    source = setting.problem.source(setting.experiment.seed, _REPLICAS)
    source.restore({})
    state = np.zeros((setting.agents, _REPLICAS, 1)) + (setting.initial - limit)[:, None]
    weight, log_scale = np.ones(setting.agents), 0.0
    moves = each_mixing(setting.schedule(), rounds), source.take(rounds), plan.steps(0, rounds)
    for mixing, x, step in zip(*moves, strict=True):
        state = state if setting.pushes else mixing.mix(state)
        pulls = np.einsum("prk,npk->npr", slopes[0, x], state) / weight[:, None, None]
        pulls += offsets[:, x] * math.exp(-log_scale)
        state += step * np.einsum("npr,prk->npk", pulls, directions[x])
        if setting.pushes:
            state, weight = mixing.mix(state), mixing.forward(weight)
        change = max(-log_scale, float(np.log(abs(state).max())))
        state, log_scale = state * math.exp(-change), log_scale + change
        sizes = _sizes(state, weight, setting.influence, limit * math.exp(-log_scale))
        yield np.log(sizes) + log_scale * np.array([1, 2, 2, 1])


def _sizes(state: Floats, weight: Floats, influence: Floats, limit: Floats) -> list[float]:
    errors, centre = state / weight[:, None, None], np.tensordot(influence, state, 1)
    return [
        math.sqrt(((errors + limit) ** 2).sum(axis=(0, 2)).max()),
        (centre**2).sum() / _REPLICAS,
        influence @ ((errors - centre) ** 2).sum(axis=(1, 2)) / _REPLICAS,
        math.sqrt(((errors.mean(axis=0) - state.mean(axis=0)) ** 2).sum(axis=1).max()),
    ]
