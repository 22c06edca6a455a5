"""What a researcher writes: one loop over the rounds, with all agents and replicas in arrays."""

import time

import numpy as np
from scipy import sparse

from benchmarks.timing import Lap

_DENSE_UP_TO = 100  # agents; past this, sparse matrices are quicker


def _matrix(agents, hops):
    source = np.tile(np.arange(agents), 1 + len(hops))
    target = (source + np.repeat([0, *hops], agents)) % agents
    matrix = sparse.csr_array((np.full(len(source), 1 / (1 + len(hops))), (target, source)))
    return matrix.toarray() if agents <= _DENSE_UP_TO else matrix


def lap(work):
    """It is handed the samples and records nothing, so only its arithmetic is timed."""
    matrices = [_matrix(work.agents, hops) for hops in work.hops]
    transposed = np.ascontiguousarray(work.arrays["A"].swapaxes(1, 2))
    offsets = np.ascontiguousarray(work.arrays["b"].swapaxes(0, 1))
    shape = (work.replicas,) * (work.replicas > 1) + (work.agents, work.size)
    samples = work.path if work.replicas > 1 else work.path[:, 0].tolist()
    tilde, y = np.zeros(shape), np.ones((work.agents, 1))

    began_at = time.perf_counter()
    for round, (x, step) in enumerate(zip(samples, work.steps().tolist(), strict=True)):
        mixing = matrices[round % len(matrices)]
        tilde = mixing @ (tilde + step * ((tilde / y) @ transposed[x] + offsets[x]))
        y = mixing @ y
    rate = work.rounds / (time.perf_counter() - began_at)
    return Lap(rate, (tilde / y).reshape(-1, work.agents, work.size)[0])
