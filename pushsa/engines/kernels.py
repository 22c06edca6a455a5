"""The compiled inner loops: the built-in rules on a finite problem, and the chain's walk.

Arrays are flat, and an agent has `width` numbers in each, a whole number of vectors. A vector holds
entries of one θ, padded with zeros. Or, with IS_ACROSS, it holds one entry of LANES replicas, which
then count as one. Only the drift has to know which.
"""

from typing import NamedTuple

import numpy as np

from pushsa.engines.atomics import bump, peek
from pushsa.engines.compiler import inlined
from pushsa.engines.engine import CONSENSUS, PUSH_SA
from pushsa.engines.lanes import (
    LANES,
    load,
    multiply_add,
    on_stack,
    spread,
    store,
    total,
    transpose,
)
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.learning.sources import DRAW_BITS, GOLDEN, Moves, Words, scramble

NO_SUM, PLAIN_SUM, CORRECTED_SUM, CENTRED_SUM = range(4)
CACHE_LINE = 8  # counters

# The kernels are compiled for one value of each of these, and of LANES.
IS_DENSE = HAS_TRACE = IS_ACROSS = OWN_SAMPLES = SHARES_ROUNDS = False
WIDTH = 0  # where it is small, so that the loops over it are unrolled
AT_ONCE = LANES  # of the width, in mixing: as many as the registers hold


class Tables(NamedTuple):
    """Dense terms, or rank-one terms; those of the other kind are empty."""

    width: int
    columns: Floats  # of A, (agent, sample, column, width)
    columns_per_agent: int  # 0 where all agents share them
    offsets: Floats  # b, (sample, agent, width); or rewards, (sample, agent)
    offsets_per_sample: int
    offsets_per_agent: int
    features: Floats  # (state, width)
    directions: Floats
    here: Integers
    there: Integers
    discount: Floats
    carry: Floats
    rows: Floats  # with IS_ACROSS, in place of all those: (sample, all its terms)


class Replica(NamedTuple):
    """One replica's state, as (agent, width), and room to work in."""

    state: Floats
    weight: Floats
    total: Floats
    theta_total: Floats
    trace: Floats
    spare: Floats
    spare_weight: Floats
    drift: Floats  # one agent's
    terms: Floats  # with IS_ACROSS, the round's rows, as (term, lane)
    number: int


class Barrier(NamedTuple):
    """Where threads that share one replica's agents meet. Its counters are a cache line apart."""

    cuts: Integers  # between the parts
    counters: Integers  # by part: the half rounds begun, plus those done


class Block(NamedTuple):
    samples: Integers  # (round, replica, agent or 1)
    steps: Floats
    of_round: Integers
    bounds: Integers
    source: Integers
    target: Integers
    weight: Floats


class Work(NamedTuple):
    rule: int
    summing: int
    tables: Tables
    scales: Floats
    block: Block


@inlined
def _dense_drift(
    tables: Tables, width: int, at: Floats, shrink: float, agent: int, x: int, out: Floats
) -> None:
    matrix = agent * tables.columns_per_agent + x * width * width
    offset = x * tables.offsets_per_sample + agent * tables.offsets_per_agent
    for lane in range(0, width, LANES):
        even = odd = spread(0.0)  # two sums, as each addition must wait for the last
        for column in range(0, width, 2):
            mine, place = np.uintp(agent * width + column), matrix + column * width + lane
            even = multiply_add(load(tables.columns, place), spread(at[mine]), even)
            odd = multiply_add(
                load(tables.columns, place + width), spread(at[mine + np.uintp(1)]), odd
            )
        drift = multiply_add(even, spread(shrink), load(tables.offsets, offset + lane))
        store(out, lane, multiply_add(odd, spread(shrink), drift))


@inlined
def _rank_one_drift(
    tables: Tables,
    width: int,
    at: Floats,
    shrink: float,
    agent: int,
    x: int,
    trace: Floats,
    out: Floats,
) -> None:
    mine, here, there = agent * width, tables.here[x] * width, tables.there[x] * width
    now = ahead = zero = spread(0.0)
    for lane in range(0, width, LANES):
        theta = load(at, mine + lane)
        now = multiply_add(load(tables.features, here + lane), theta, now)
        ahead = multiply_add(load(tables.features, there + lane), theta, ahead)
    value = total(multiply_add(ahead, spread(-tables.discount[x]), now))
    reward = tables.offsets[x * tables.offsets_per_sample + agent * tables.offsets_per_agent]
    error = spread(reward - shrink * value)
    for lane in range(0, width, LANES):
        direction = load(tables.directions, here + lane)
        if HAS_TRACE:
            direction = multiply_add(load(trace, mine + lane), spread(1.0), direction)
            store(trace, mine + lane, multiply_add(direction, spread(tables.carry[x]), zero))
        store(out, lane, multiply_add(direction, error, zero))


def _lay_out(rows: Floats, samples: Integers, first: int, out: Floats) -> None:
    """Into four lanes. Those past the last replica repeat it."""
    length, last = len(out) // LANES, len(samples) - 1
    a = samples[np.uintp(min(first, last)), 0] * length
    b = samples[np.uintp(min(first + 1, last)), 0] * length
    c = samples[np.uintp(min(first + 2, last)), 0] * length
    d = samples[np.uintp(min(first + 3, last)), 0] * length
    for n in range(0, length, 4):
        transpose(out, n * LANES, rows, (a + n, b + n, c + n, d + n))


@inlined
def _dense_drift_across(
    width: int, at: Floats, shrink: float, agent: int, terms: Floats, out: Floats
) -> None:
    """A row holds A, and then each agent's b."""
    size = width // LANES
    for entry in range(0, width, LANES):
        even = odd = spread(0.0)
        for column in range(0, width, 2 * LANES):
            mine, place = agent * width + column, entry * size + column
            even = multiply_add(load(terms, place), load(at, mine), even)
            if column + LANES < width:
                odd = multiply_add(load(terms, place + LANES), load(at, mine + LANES), odd)
        drift = multiply_add(even, spread(shrink), load(terms, (size + agent) * width + entry))
        store(out, entry, multiply_add(odd, spread(shrink), drift))


@inlined
def _rank_one_drift_across(
    width: int, at: Floats, shrink: float, agent: int, own: Replica, out: Floats
) -> None:
    """A row holds γ φ′ − φ, the direction, the carry, and then each agent's reward."""
    mine, terms, value, zero = agent * width, own.terms, spread(0.0), spread(0.0)
    for entry in range(0, width, LANES):
        value = multiply_add(load(terms, entry), load(at, mine + entry), value)
    error = multiply_add(value, spread(shrink), load(terms, 2 * width + (1 + agent) * LANES))
    for entry in range(0, width, LANES):
        direction = load(terms, width + entry)
        if HAS_TRACE:
            direction = multiply_add(load(own.trace, mine + entry), spread(1.0), direction)
            store(own.trace, mine + entry, multiply_add(direction, load(terms, 2 * width), zero))
        store(out, entry, multiply_add(direction, error, zero))


@inlined
def _drift(
    work: Work, width: int, own: Replica, at: Floats, shrink: float, agent: int, x: int, out: Floats
) -> None:
    if IS_ACROSS:
        if IS_DENSE:
            _dense_drift_across(width, at, shrink, agent, own.terms, out)
        else:
            _rank_one_drift_across(width, at, shrink, agent, own, out)
    elif IS_DENSE:
        _dense_drift(work.tables, width, at, shrink, agent, x, out)
    else:
        _rank_one_drift(work.tables, width, at, shrink, agent, x, own.trace, out)


def take_step(work: Work, width: int, own: Replica, round: int, first: int, end: int) -> None:
    """Push-SA steps from the state into the spare room, and the others back from it."""
    pushes, size = work.rule == PUSH_SA, work.block.steps[round]
    at = own.spare if work.rule == CONSENSUS else own.state
    base, out = (own.state, own.spare) if pushes else (own.spare, own.state)
    if IS_ACROSS:
        _lay_out(work.tables.rows, work.block.samples[round], own.number * LANES, own.terms)
    samples = work.block.samples[round, own.number]
    shared, drifts = samples[0], on_stack(own.drift, WIDTH)
    for agent in range(first, end):
        own.spare_weight[np.uintp(agent)] = weight = own.weight[np.uintp(agent)]
        shrink, x = 1 / weight, samples[np.uintp(agent)] if OWN_SAMPLES else shared
        _drift(work, width, own, at, shrink, agent, x, drifts)
        step = spread(size * work.scales[np.uintp(agent)])
        for lane in range(0, width, LANES):
            place, drift = agent * width + lane, load(drifts, lane)
            if work.summing >= CORRECTED_SUM:
                term = multiply_add(load(at, place), spread(shrink), drift)
                store(own.total, place, multiply_add(term, spread(1.0), load(own.total, place)))
                if work.summing == CENTRED_SUM:
                    theta, so_far = load(at, place), load(own.theta_total, place)
                    store(own.theta_total, place, multiply_add(theta, spread(shrink), so_far))
            store(out, place, multiply_add(drift, step, load(base, place)))


def _first_arc(block: Block, low: int, high: int, agent: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if block.target[middle] < agent else (low, middle)
    return low


def _mix(
    block: Block, pushes: bool, width: int, own: Replica, round: int, first: int, end: int
) -> None:
    """Sums over each agent's senders. Every agent has one, and the arcs are sorted by target."""
    graph = block.of_round[round]
    given, mixed = (own.spare, own.state) if pushes else (own.state, own.spare)
    arc, last = np.uintp(block.bounds[graph]), np.uintp(block.bounds[graph + 1])
    sums = on_stack(own.drift, AT_ONCE)
    if SHARES_ROUNDS:
        arc = np.uintp(_first_arc(block, block.bounds[graph], block.bounds[graph + 1], first))
    for agent in range(first, end):
        start = arc
        for part in range(0, width, AT_ONCE):
            arc, weight = start, 0.0
            place = part if part + AT_ONCE < width else width - AT_ONCE  # the last may overlap
            for lane in range(0, AT_ONCE, LANES):
                store(sums, lane, spread(0.0))
            while arc < last and block.target[arc] == agent:
                sender, share = np.uint32(block.source[arc]), block.weight[arc]
                weight += share * own.spare_weight[sender]
                for lane in range(0, AT_ONCE, LANES):
                    row = load(given, np.intp(sender) * width + place + lane)
                    store(sums, lane, multiply_add(row, spread(share), load(sums, lane)))
                arc += np.uintp(1)
            for lane in range(0, AT_ONCE, LANES):
                store(mixed, agent * width + place + lane, load(sums, lane))
        own.weight[np.uintp(agent)] = weight if pushes else 1.0


@inlined
def add_theta(work: Work, width: int, own: Replica, first: int, end: int) -> None:
    for agent in range(first, end if work.summing == PLAIN_SUM else first):
        shrink = spread(1 / own.weight[np.uintp(agent)])
        for place in range(agent * width, (agent + 1) * width, LANES):
            theta = load(own.state, place)
            store(own.total, place, multiply_add(theta, shrink, load(own.total, place)))


@inlined
def _run_rounds(work: Work, own: Replica, barrier: Barrier, start: int, stop: int, me: int) -> None:
    """A thread takes its own part of each half round, and any that a late thread has left.

    A half writes nothing that another agent reads in the same half.
    """
    parts, width = len(barrier.cuts) - 1 if SHARES_ROUNDS else 1, WIDTH or work.tables.width
    pushes = work.rule == PUSH_SA
    for half in range(2 * start, 2 * stop):
        for turn in range(parts):
            part = (me + turn) % parts
            counter = part * CACHE_LINE
            if SHARES_ROUNDS and not (
                peek(barrier.counters, counter) == 2 * half
                and bump(barrier.counters, counter, 2 * half)
            ):
                continue
            first, end, is_second = barrier.cuts[part], barrier.cuts[part + 1], half & 1 == 1
            if is_second == pushes:
                _mix(work.block, pushes, width, own, half >> 1, first, end)
            else:
                take_step(work, width, own, half >> 1, first, end)
            if is_second:
                add_theta(work, width, own, first, end)
            if SHARES_ROUNDS:
                bump(barrier.counters, counter, 2 * half + 1)
        if SHARES_ROUNDS:
            for part in range(parts):
                while peek(barrier.counters, part * CACHE_LINE) <= 2 * half + 1:
                    pass


@inlined
def one_replica(all: Replica, r: int, room: int) -> Replica:
    return Replica(
        all.state[r], all.weight[r], all.total[r], all.theta_total[r], all.trace[r],
        all.spare[room], all.spare_weight[room], all.drift, all.terms, r,
    )  # fmt: skip


def run_replicas(
    work: Work,
    all: Replica,
    barrier: Barrier,
    taken: Integers,
    start: int,
    stop: int,
    me: int,
    first: int,
    end: int,
) -> None:
    """Its own from `first` to `end`, and then, from the back, any that no thread has `taken`."""
    count = len(taken)
    for turn in range(count):
        r = first + turn if first + turn < end else (end - 1 - turn + count) % count
        if SHARES_ROUNDS or bump(taken, r, 0):
            _run_rounds(work, one_replica(all, r, first), barrier, start, stop, me)


def walk(
    moves: Moves, keys: Words, nodes: Integers, round: int, out: Integers, first: int, end: int
) -> None:
    """As `Walk.walk`, for some of the paths."""
    for offset in range(len(out)):
        counter = GOLDEN * np.uint64(round + offset + 1)
        for path in range(np.uintp(first), np.uintp(end)):
            draw = np.int64(scramble(keys[path] + counter) >> np.uint64(64 - DRAW_BITS))
            point = (nodes[path] << DRAW_BITS) + draw
            move = np.uintp(moves.guide[np.uintp(point >> moves.guide_shift)])
            while moves.threshold[move] <= point:
                move += np.uintp(1)
            out[offset, path] = moves.sample[move]
            nodes[path] = moves.successor[move]
