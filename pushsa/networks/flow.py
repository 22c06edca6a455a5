"""Where weight gathers: each agent's influence under consensus, and its push weight under Push-SA.

Both depend on the schedule alone, so they are known before the run. No N×N array is formed.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import scipy

from pushsa.markov import LongRun
from pushsa.networks.network import Network
from pushsa.networks.schedules import CyclicSchedule, Mixing, each_mixing, mixings
from pushsa.networks.topology import ChanceArcs, Drawn, Gossip
from pushsa_agent.arrays import Floats
from pushsa_coordinator.services.interfaces import Schedule

_WORK = 60_000_000  # arcs visited, with a round's overhead counted as _ROUND_WORK
_ROUND_WORK = 1_000
_QUICK_SWEEPS = 300
_FEW_ROUNDS, _MAX_DENSE_AGENTS = 16, 5_000


def is_doubly_stochastic(network: Network, weights: str, communication_schedule: Schedule) -> bool:
    if weights == "bounded":
        return False
    if not isinstance(communication_schedule, CyclicSchedule):
        return weights != "uniform" or isinstance(network.topology, Gossip)
    period = communication_schedule.period
    nodes = period.graph.astype(np.int64) * len(network.names)
    sums = (np.bincount(nodes + end, period.weight) for end in (period.source, period.target))
    return all(abs(each - 1).max() < 1e-12 for each in sums)


def influences(communication_schedule: CyclicSchedule, agents: int) -> Iterator[Floats]:
    """π_t, from the period's last round back to its first."""
    transposed = [
        Mixing(m.target, m.source, m.weight)
        for m in reversed(mixings(communication_schedule.period))
    ]
    return _limiting_cycle(transposed, agents)


def mean_influence(network: Network, communication_schedule: Schedule) -> Floats:
    """The time average of π_t, which sets the limit."""
    agents, topology = len(network.names), network.topology
    if isinstance(communication_schedule, CyclicSchedule):
        total: Floats = sum(influences(communication_schedule, agents), np.zeros(agents))
        return total / float(total.sum())
    if isinstance(topology, ChanceArcs):
        # π_{t+1} is independent of W_t, so its mean is stationary for the mean of W.
        return _fixed_point([_mean_uniform_weights(topology)], agents)
    assert isinstance(topology, Drawn)
    return np.full(agents, 1 / agents)


def least_push_weights(
    network: Network, communication_schedule: Schedule, rounds: int, stop_below: float = 0.0
) -> Floats:
    """min_i y^i after each communication, for as long as it changes or the work allows.

    If a repeating schedule has not settled by then, its limit is the last entry.
    """
    agents, talks = len(network.names), -(-rounds // network.every)
    horizon = min(talks, int(_WORK / (network.arcs_per_round + _ROUND_WORK)) + 1)
    period = (
        len(communication_schedule.period.of_round)
        if isinstance(communication_schedule, CyclicSchedule)
        else 0
    )
    block_rounds = max(1, int(2**16 / network.arcs_per_round))
    least, weight, before = [], np.ones(agents), np.ones(agents)
    for round, mixing in enumerate(each_mixing(communication_schedule, horizon, block_rounds), 1):
        weight = mixing.forward(weight)
        least.append(weight.min())
        if least[-1] < stop_below:
            return np.array(least)
        if period and round % period == 0:
            if (abs(weight - before) <= 1e-10 * weight).all():
                return np.array(least)
            before = weight
    if isinstance(communication_schedule, CyclicSchedule) and horizon < talks:
        least.append(
            agents
            * min(y.min() for y in _limiting_cycle(mixings(communication_schedule.period), agents))
        )
    return np.array(least)


def _limiting_cycle(cycle: list[Mixing], agents: int) -> Iterator[Floats]:
    vector = _fixed_point(cycle, agents)
    for mixing in cycle:
        yield (vector := mixing.forward(vector))


def _fixed_point(cycle: list[Mixing], agents: int) -> Floats:
    """The probability vector that these column-stochastic matrices, applied in turn, keep."""
    vector: Floats = np.full(agents, 1 / agents)
    work = sum(len(mixing.source) + _ROUND_WORK for mixing in cycle)
    for _ in range(min(_QUICK_SWEEPS, 3 + _WORK // work)):
        before, vector = vector, reduce(lambda v, mixing: mixing.forward(v), cycle, vector)
        if (abs(vector - before) <= 1e-14 * vector).all():
            vector /= vector.sum()
            return vector
    long_run = LongRun(period_chain(cycle, agents))
    return long_run.law(long_run.pins[:1])


def period_chain(cycle: list[Mixing], agents: int) -> Any:
    """The transpose of these matrices' product, when they are applied in turn."""
    if len(cycle) <= _FEW_ROUNDS or agents > _MAX_DENSE_AGENTS:
        # A network that mixes slowly has bottlenecks, and those keep a short product sparse.
        matrices = (scipy.sparse.csr_array((m.weight, (m.source, m.target))) for m in cycle)
        return reduce(lambda product, matrix: product @ matrix, matrices)
    product = np.eye(agents)
    for source, target, weight in cycle:  # in a trace, a round changes few rows
        rows = np.unique(target[(source != target) | (weight != 1)])
        arcs = np.isin(target, rows, kind="table")
        entries = weight[arcs], (rows.searchsorted(target[arcs]), source[arcs])
        product[rows] = scipy.sparse.csr_array(entries, shape=(len(rows), agents)) @ product
    return product.T


def _mean_uniform_weights(topology: ChanceArcs) -> Mixing:
    """The transpose of E[W], by E[1 / (1 + n)] = ∫₀¹ E[xⁿ] dx, which Gauss's rule gets exactly."""
    source, target, chance = topology.source, topology.target, topology.probability
    if not topology.directed:
        source, target, chance = np.r_[source, target], np.r_[target, source], np.r_[chance, chance]
    points, rule = np.polynomial.legendre.leggauss(int(np.bincount(target).max()) // 2 + 2)
    own, others = np.zeros(topology.agents), np.zeros(len(source))
    for x, width in zip((points + 1) / 2, rule / 2, strict=True):
        factor = 1 - chance + chance * x
        product = np.exp(np.bincount(target, np.log(factor), topology.agents))
        own += width * product
        others += width * chance * x * product[target] / factor
    node = np.arange(topology.agents)
    return Mixing(np.r_[target, node], np.r_[source, node], np.r_[others, own])
