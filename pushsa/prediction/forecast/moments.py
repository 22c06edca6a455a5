"""The exact error, from the second moments of the state at each node of the chain."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pushsa.engines import kernels
from pushsa.engines.compiler import compiled
from pushsa.engines.engine import KERNELS
from pushsa.engines.lanes import LANES
from pushsa.prediction.forecast import moment_kernels
from pushsa.prediction.forecast.dynamics import Dynamics
from pushsa.prediction.forecast.errors import Error
from pushsa.prediction.forecast.moment_kernels import Rows, Tables, Workspace
from pushsa_agent.arrays import Floats
from pushsa_agent.protocol.graphs import Graphs

_BLOCK_S = 0.1  # Ctrl-C is heard between blocks


class Moments(NamedTuple):
    second: Floats  # E[z zᵀ; node], as (node, size, size)
    push_weight: Floats


class Recursion:
    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics
        self._tables = tables = _tables(dynamics)
        area, nodes = tables.size * tables.width, len(dynamics.law(at_start=True))
        self._padded = np.zeros((nodes, tables.size, tables.width))
        sizes = [(nodes, area), *[area] * 3, *[tables.width] * 2, (tables.dimension + 1) ** 2]
        self._workspace = Workspace._make(map(np.zeros, [*sizes, tables.size, dynamics.agents]))

    def start(self) -> Moments:
        dynamics = self.dynamics
        z = np.append(dynamics.first_errors, 1)
        second = np.multiply.outer(dynamics.law(at_start=True), np.outer(z, z))
        return Moments(second, np.ones(dynamics.agents))

    def advance(self, moments: Moments, graphs: Graphs, steps: Floats) -> Moments:
        padded, weight = self._padded, moments.push_weight.copy()
        second = padded[..., : self._tables.size]
        second[:] = moments.second
        no_samples = np.empty(0, np.int64)
        block = kernels.Block(no_samples, steps, graphs.of_round, graphs.bounds(), *graphs[2:])
        flat = padded.reshape(len(padded), -1)
        compiled(moment_kernels.run_rounds)(self._tables, block, flat, weight, self._workspace)
        return Moments(second.copy(), weight)

    def error(self, moments: Moments, round: int) -> Error:
        agents, size, basis = self.dynamics.agents, self.dynamics.dimension, self.dynamics.basis
        total, shrink = moments.second.sum(axis=0), 1 / moments.push_weight
        mean = basis @ (shrink @ total[-1, :-1].reshape(agents, size)) / agents
        blocks = total[:-1, :-1].reshape(agents, size, agents, size)
        products = np.einsum("ikjl,kl->ij", blocks, basis.T @ basis) * np.outer(shrink, shrink)
        mse, of_mean, bias = products.diagonal().mean(), products.mean(), mean @ mean
        # Rounding can leave a difference of two equal terms just below zero.
        return Error(round, *np.maximum([mse, bias, of_mean - bias, mse - of_mean], 0).tolist())

    def errors(self, rounds: Iterable[int]) -> Iterator[Error]:
        """At each of these rising rounds, until the error overflows."""
        dynamics, moments, now = self.dynamics, self.start(), 0
        plan, schedule = dynamics.plan, dynamics.plan.setup.communication.schedule(compiled)
        longest = max(1, int(_BLOCK_S / (dynamics.seconds(1) - dynamics.seconds(0))))
        for round in rounds:
            for first in range(now, round, longest):
                count = min(longest, round - first)
                graphs = schedule.block(first, count)
                moments = self.advance(moments, graphs, plan.steps(first, count))
            with np.errstate(all="ignore"):
                error, now = self.error(moments, round), round
            if not np.isfinite(error.mse):
                return
            yield error


def _rows(matrix: Any) -> Rows:
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)


def _by_pulse(vectors: Floats, agents: int) -> Any:
    """From (1 or agents, sample, rank, K) to sparse rows, each over its own agent's entries."""
    _, samples, rank, size = vectors.shape
    full = np.broadcast_to(vectors, (agents, samples, rank, size)).swapaxes(0, 1).reshape(-1, size)
    row, entry = np.nonzero(full)
    places = row, row // rank % agents * size + entry
    return sparse.csr_array((full[row, entry], places), shape=(len(full), agents * size))


def _tables(dynamics: Dynamics) -> Tables:
    origins, successor, drift = dynamics.moves()
    agents, size = dynamics.agents, dynamics.size
    offsets = sparse.csr_array(drift.offsets.swapaxes(0, 1).reshape(-1, 1))
    readers = sparse.hstack([_by_pulse(drift.slopes, agents), offsets], format="csr")
    pairs, covariances = dynamics.noise()
    return Tables(
        rule=KERNELS[type(dynamics.plan.setup.algorithm)],
        dimension=dynamics.dimension,
        size=size,
        width=size + -size % LANES,
        pulses=agents * drift.directions.shape[1],
        origins=_rows(origins),
        successor=successor,
        readers=_rows(readers),
        spreaders=_rows(_by_pulse(drift.directions[None], agents)),
        pairs=np.ascontiguousarray(pairs),
        covariances=np.ascontiguousarray(covariances),
    )
