"""The compiled inner loop of the exact error: M(n′) = Σ p(n, x) F(x) M(n) F(x)ᵀ.

F is never formed. It is a mixing, W ⊗ I, and a local step, I + Zᵀ R, where each row of R reads one
number off the state and the same row of Z spreads it. As M is symmetric, a round builds only a
matrix H with H + Hᵀ = M. Matrices are flat, with rows padded to `width`, a whole number of vectors.
"""

from typing import NamedTuple

import numpy as np

from pushsa.engines.engine import CONSENSUS, KUSHNER_YIN, PUSH_SA
from pushsa.engines.kernels import Block
from pushsa.engines.lanes import LANES, load, multiply_add, spread, store
from pushsa_agent.arrays import Floats, Integers


class Rows(NamedTuple):
    """A sparse matrix."""

    bounds: Integers
    column: Integers
    value: Floats


class Tables(NamedTuple):
    rule: int
    dimension: int
    size: int  # of the state: every agent's error, and a final 1
    width: int
    pulses: int  # rows of R and Z for each sample
    origins: Rows  # p(n, x), by sample
    successor: Integers
    readers: Rows  # R
    spreaders: Rows  # Z
    pairs: Integers  # of agents whose i.i.d. drifts are correlated
    covariances: Floats  # of their [A b], as (pair, K, K, (K + 1)²)


class Workspace(NamedTuple):
    halves: Floats  # H, by node
    gathered: Floats  # E[z zᵀ; x]
    crossed: Floats  # E[z zᵀ; x] Wᵀ
    mixed: Floats
    pulled: Floats
    read: Floats
    block: Floats
    factor: Floats  # on each entry of the state, as the drift reads it: α / y
    weight: Floats


def _add(out: Floats, to: int, scale: float, given: Floats, start: int, count: int) -> None:
    factor = spread(scale)
    for lane in range(0, count, LANES):
        store(out, to + lane, multiply_add(load(given, start + lane), factor, load(out, to + lane)))


def _clear(out: Floats, start: int, count: int) -> None:
    for lane in range(start, start + count, LANES):
        store(out, lane, spread(0.0))


def _mix_rows(tables: Tables, block: Block, graph: int, given: Floats, out: Floats) -> None:
    span, last = tables.dimension * tables.width, (tables.size - 1) * tables.width
    _clear(out, 0, len(out))
    for arc in range(block.bounds[graph], block.bounds[graph + 1]):
        _add(
            out, block.target[arc] * span, block.weight[arc], given, block.source[arc] * span, span
        )
    _add(out, last, 1.0, given, last, tables.width)


def _mix(
    tables: Tables, block: Block, graph: int, given: Floats, workspace: Workspace, out: Floats
) -> None:
    """W M Wᵀ, by way of M Wᵀ, which stays in `workspace.crossed`."""
    width, crossed, mixed = tables.width, workspace.crossed, workspace.mixed
    _mix_rows(tables, block, graph, given, mixed)
    for row in range(tables.size):
        for column in range(tables.size):
            crossed[np.uintp(row * width + column)] = mixed[np.uintp(column * width + row)]
    _mix_rows(tables, block, graph, crossed, out)


def _read(tables: Tables, pulse: int, factor: Floats, given: Floats, out: Floats) -> None:
    """One row of R times a matrix."""
    readers, width = tables.readers, tables.width
    _clear(out, 0, width)
    for entry in range(readers.bounds[pulse], readers.bounds[pulse + 1]):
        column = readers.column[entry]
        _add(out, 0, readers.value[entry] * factor[column], given, column * width, width)


def _step(tables: Tables, x: int, workspace: Workspace, crossed: Floats, half: Floats) -> None:
    """H += Zᵀ (R M Wᵀ + ½ R M Rᵀ Z). Only Kushner–Yin has a W here."""
    readers, spreaders, width = tables.readers, tables.spreaders, tables.width
    pulses, pulled, read = (
        range(x * tables.pulses, (x + 1) * tables.pulses),
        workspace.pulled,
        workspace.read,
    )
    for pulse in pulses:
        _read(tables, pulse, workspace.factor, crossed, pulled)
        _read(tables, pulse, workspace.factor, workspace.gathered, read)
        for other in pulses:
            product = 0.0
            for entry in range(readers.bounds[other], readers.bounds[other + 1]):
                column = readers.column[entry]
                product += readers.value[entry] * workspace.factor[column] * read[column]
            for entry in range(spreaders.bounds[other], spreaders.bounds[other + 1]):
                pulled[spreaders.column[entry]] += product / 2 * spreaders.value[entry]
        for entry in range(spreaders.bounds[pulse], spreaders.bounds[pulse + 1]):
            _add(half, spreaders.column[entry] * width, spreaders.value[entry], pulled, 0, width)


def _add_noise(tables: Tables, workspace: Workspace, half: Floats) -> None:
    """What i.i.d. samples add to the step of their mean."""
    size, width, last = tables.dimension, tables.width, tables.size - 1
    for pair in range(len(tables.pairs)):
        one, other = tables.pairs[pair, 0] * size, tables.pairs[pair, 1] * size
        for a in range(size + 1):
            row = one + a if a < size else last
            for b in range(size + 1):
                column = other + b if b < size else last
                scale = (
                    workspace.factor[row]
                    * workspace.factor[column]
                    * (0.5 if one == other else 1.0)
                )
                workspace.block[a * (size + 1) + b] = (
                    scale * workspace.gathered[row * width + column]
                )
        for a in range(size):
            for b in range(size):
                total = 0.0
                for entry in range(len(workspace.block)):
                    total += tables.covariances[pair, a, b, entry] * workspace.block[entry]
                half[(one + a) * width + other + b] += total


def _take_samples(
    tables: Tables, block: Block, graph: int, moments: Floats, workspace: Workspace
) -> None:
    origins, area, gathered = tables.origins, len(workspace.gathered), workspace.gathered
    for node in range(len(moments)):
        _clear(workspace.halves[node], 0, area)
    for x in range(len(tables.successor)):
        _clear(gathered, 0, area)
        for entry in range(origins.bounds[x], origins.bounds[x + 1]):
            _add(gathered, 0, origins.value[entry], moments[origins.column[entry]], 0, area)
        half, crossed, base = workspace.halves[tables.successor[x]], gathered, gathered
        if tables.rule == KUSHNER_YIN:
            _mix(tables, block, graph, gathered, workspace, workspace.mixed)
            crossed, base = workspace.crossed, workspace.mixed
        _add(half, 0, 0.5, base, 0, area)
        _step(tables, x, workspace, crossed, half)
        _add_noise(tables, workspace, half)


def _push_weights(block: Block, graph: int, weight: Floats, spare: Floats) -> None:
    for agent in range(len(weight)):
        spare[agent], weight[agent] = weight[agent], 0.0
    for arc in range(block.bounds[graph], block.bounds[graph + 1]):
        weight[block.target[arc]] += block.weight[arc] * spare[block.source[arc]]


def run_rounds(
    tables: Tables, block: Block, moments: Floats, weight: Floats, workspace: Workspace
) -> None:
    width, last = tables.width, tables.size - 1
    for round in range(len(block.steps)):
        graph, step = block.of_round[round], block.steps[round]
        for entry in range(last):
            workspace.factor[entry] = step / weight[entry // tables.dimension]
        workspace.factor[last] = step
        for node in range(len(moments) if tables.rule == CONSENSUS else 0):
            _mix(tables, block, graph, moments[node], workspace, moments[node])
        _take_samples(tables, block, graph, moments, workspace)
        for node in range(len(moments)):
            moment, half = moments[node], workspace.halves[node]
            for row in range(tables.size):
                for column in range(tables.size):
                    here, mirror = np.uintp(row * width + column), np.uintp(column * width + row)
                    moment[here] = half[here] + half[mirror]
            if tables.rule == PUSH_SA:
                _mix(tables, block, graph, moment, workspace, moment)
        if tables.rule == PUSH_SA:
            _push_weights(block, graph, weight, workspace.weight)
