"""The bias that disagreement leaves in the averaged estimate when each agent has its own A."""

import numpy as np

from pushsa.networks.schedules import each_mixing
from pushsa.problems.models import Model
from pushsa.setting import Setting
from pushsa_agent.arrays import Floats

_MAX_ROUNDS = 10_000
_WORK = 50_000_000


def disagreement_bias(setting: Setting, model: Model, gain: Floats, limit: Floats) -> Floats:
    """To first order in the step: each agent is pulled its own way, and the network pulls back."""
    matrices, offsets = model.own_means(setting.agents)
    matrices, offsets = gain @ matrices, offsets @ gain.T
    pulls = setting.scales[:, None] * (matrices @ limit + offsets)
    total = setting.experiment.rounds
    affordable = int(_WORK / (setting.network.arcs_per_round * len(limit)))
    rounds = max(2, min(total // 4, _MAX_ROUNDS, affordable))

    apart, weight, mean = np.zeros_like(pulls), np.ones(setting.agents), np.zeros_like(pulls)
    for round, mixing in enumerate(each_mixing(setting.schedule, rounds)):
        if round >= rounds // 2:
            mean += apart / weight[:, None] / (rounds - rounds // 2)
        apart, weight = mixing.mix(apart + pulls), mixing.forward(weight)
    mean_step = np.log(10) / (0.9 * total)  # of 1 / t, over the averaged rounds
    bias: Floats = mean_step * setting.say @ (mean + np.einsum("nkl,nl->nk", matrices, mean))
    return bias
