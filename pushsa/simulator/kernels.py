"""The compiled inner loops: the built-in rules on a finite problem, and the chain's walk.

Arrays are flat. Each θ is padded with zeros to `width`, a whole number of vectors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np

from pushsa.problems import sources
from pushsa.problems.sources import DRAW_BITS, GOLDEN, Moves, Words
from pushsa.simulator.lanes import LANES, load, multiply_add, spread, store, total
from pushsa_agent.arrays import Floats, Integers

CONSENSUS, KUSHNER_YIN, PUSH_SA = range(3)
NO_SUM, PLAIN_SUM, CORRECTED_SUM = range(3)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    # Nothing here allocates, so counting references (_nrt) would be pure cost.
    options = {"nogil": True, "error_model": "numpy", "_nrt": False, "forceinline": True}
    try:
        return numba.njit(cache=True, **options)(function)  # type: ignore[no-any-return]
    except RuntimeError:  # no folder to cache in, as in a read-only container
        return numba.njit(**options)(function)  # type: ignore[no-any-return]


class Tables(NamedTuple):
    """Dense terms, or rank-one terms; those of the other kind are empty."""

    size: int
    width: int
    columns: Floats  # of A, (agent, sample, column, width)
    columns_per_agent: int  # 0 where all agents share them
    offsets: Floats  # b, (agent, sample, width); or rewards, (agent, sample)
    offsets_per_agent: int
    features: Floats  # (state, width)
    directions: Floats
    here: Integers
    there: Integers
    discount: Floats
    carry: Floats
    has_trace: bool


class Replica(NamedTuple):
    """One replica's state, as (agent, width), and room to work in."""

    state: Floats
    weight: Floats
    total: Floats
    trace: Floats
    spare: Floats
    spare_weight: Floats
    drift: Floats  # one agent's


class Block(NamedTuple):
    samples: Integers  # (round, replica, agent or 1)
    steps: Floats
    of_round: Integers
    bounds: Integers
    source: Integers
    target: Integers
    weight: Floats


@compiled
def _dense_drift(
    tables: Tables, at: Floats, shrink: float, agent: int, x: int, out: Floats
) -> None:
    size, width = tables.size, tables.width
    matrix = agent * tables.columns_per_agent + x * size * width
    offset = agent * tables.offsets_per_agent + x * width
    for lane in range(0, width, LANES):
        product = spread(0.0)
        for column in range(size):
            entry = spread(at[np.uintp(agent * width + column)])
            product = multiply_add(
                load(tables.columns, matrix + column * width + lane), entry, product
            )
        store(out, lane, multiply_add(product, spread(shrink), load(tables.offsets, offset + lane)))


@compiled
def _rank_one_drift(
    tables: Tables, at: Floats, shrink: float, agent: int, x: int, trace: Floats, out: Floats
) -> None:
    width, zero = tables.width, spread(0.0)
    own, here, there = agent * width, tables.here[x] * width, tables.there[x] * width
    now = ahead = zero
    for lane in range(0, width, LANES):
        theta = load(at, own + lane)
        now = multiply_add(load(tables.features, here + lane), theta, now)
        ahead = multiply_add(load(tables.features, there + lane), theta, ahead)
    value = total(multiply_add(ahead, spread(-tables.discount[x]), now))
    error = spread(tables.offsets[agent * tables.offsets_per_agent + x] - shrink * value)
    for lane in range(0, width, LANES):
        direction = load(tables.directions, here + lane)
        if tables.has_trace:
            direction = multiply_add(load(trace, own + lane), spread(1.0), direction)
            store(trace, own + lane, multiply_add(direction, spread(tables.carry[x]), zero))
        store(out, lane, multiply_add(direction, error, zero))


@compiled
def _mix(
    block: Block,
    graph: int,
    width: int,
    given: Floats,
    weights: Floats,
    mixed: Floats,
    mixed_weights: Floats,
) -> None:
    """Sums over each agent's senders. Every agent has one, and the arcs are sorted by target."""
    arc, end = np.uintp(block.bounds[graph]), np.uintp(block.bounds[graph + 1])
    for agent in range(len(weights)):
        first, weight, sum = arc, 0.0, spread(0.0)
        while arc < end and block.target[arc] == agent:
            sender, share = block.source[arc], block.weight[arc]
            weight += share * weights[np.uint32(sender)]
            sum = multiply_add(load(given, sender * width), spread(share), sum)
            arc += np.uintp(1)
        mixed_weights[agent] = weight
        store(mixed, agent * width, sum)
        for lane in range(LANES, width, LANES):
            sum = spread(0.0)
            for each in range(first, arc):
                row = load(given, block.source[each] * width + lane)
                sum = multiply_add(row, spread(block.weight[each]), sum)
            store(mixed, agent * width + lane, sum)


@compiled
def run_rounds(
    rule: int,
    summing: int,
    tables: Tables,
    scales: Floats,
    block: Block,
    own: Replica,
    replica: int,
) -> None:
    agents, width = len(scales), tables.width
    state, spare, weight, spare_weight = own.state, own.spare, own.weight, own.spare_weight
    stride = 1 if block.samples.shape[2] > 1 else 0
    for round in range(len(block.steps)):
        graph = block.of_round[round]
        if rule != PUSH_SA:
            _mix(block, graph, width, state, weight, spare, spare_weight)
        at = spare if rule == CONSENSUS else state
        base, out = (state, spare) if rule == PUSH_SA else (spare, state)
        for agent in range(agents):
            x = int(block.samples[round, replica, agent * stride])
            shrink = 1 / weight[agent] if rule == PUSH_SA else 1.0
            if len(tables.columns):
                _dense_drift(tables, at, shrink, agent, x, own.drift)
            else:
                _rank_one_drift(tables, at, shrink, agent, x, own.trace, own.drift)
            step = spread(block.steps[round] * scales[agent])
            for lane in range(0, width, LANES):
                place, drift = agent * width + lane, load(own.drift, lane)
                if summing == CORRECTED_SUM:
                    term = multiply_add(load(at, place), spread(shrink), drift)
                    store(own.total, place, multiply_add(term, spread(1.0), load(own.total, place)))
                store(out, place, multiply_add(drift, step, load(base, place)))
        if rule == PUSH_SA:
            _mix(block, graph, width, spare, weight, state, spare_weight)
            for agent in range(agents):
                weight[agent] = spare_weight[agent]
        if summing == PLAIN_SUM:
            for agent in range(agents):
                for place in range(agent * width, (agent + 1) * width, LANES):
                    theta = load(state, place), spread(1 / weight[agent])
                    store(own.total, place, multiply_add(*theta, load(own.total, place)))


@compiled
def run_replicas(
    rule: int,
    summing: int,
    tables: Tables,
    scales: Floats,
    block: Block,
    all: Replica,
    first: int,
    end: int,
) -> None:
    for r in range(first, end):
        own = Replica(
            all.state[r], all.weight[r], all.total[r], all.trace[r],
            all.spare[first], all.spare_weight[first], all.drift[first],
        )  # fmt: skip
        run_rounds(rule, summing, tables, scales, block, own, r)


_scramble = compiled(sources.scramble)


@compiled
def walk(
    moves: Moves, keys: Words, nodes: Integers, round: int, out: Integers, first: int, end: int
) -> None:
    """As `Walk.walk`, for some of the paths. The search has no branch to mispredict."""
    for offset in range(len(out)):
        counter = GOLDEN * np.uint64(round + offset + 1)
        for path in range(first, end):
            node = nodes[path]
            draw = np.int64(_scramble(keys[path] + counter) >> np.uint64(64 - DRAW_BITS))
            point, move = (node << DRAW_BITS) + draw, moves.bounds[node]
            left = moves.bounds[node + 1] - move
            while left > 1:
                half = left >> 1
                move += half * (moves.threshold[np.uintp(move + half - 1)] <= point)
                left -= half
            out[offset, path] = moves.sample[move]
            nodes[path] = moves.successor[move]
