"""Gains: matrices that multiply the drift."""

from functools import reduce

import numpy as np

from pushsa_agent.arrays import Floats, einsum

_SPARSE = 0.1


def apply_gain(vectors: Floats, gain: Floats) -> Floats:
    """G v for each vector on the last axis, without BLAS, so that every host gets the same bits."""
    rows, columns = vectors.reshape(-1, len(gain)), np.ascontiguousarray(gain.T)
    if np.count_nonzero(rows) > _SPARSE * rows.size:
        return einsum("xl,lk->xk", np.ascontiguousarray(rows), columns).reshape(vectors.shape)
    scaled = np.zeros(rows.shape)
    for entries, column in zip(rows.T, columns, strict=True):  # as with one-hot or tiled features
        used = np.flatnonzero(entries)
        scaled[used] += entries[used, None] * column
    return scaled.reshape(vectors.shape)


def product(*gains: Floats | None) -> Floats | None:
    """The one matrix that does what these do in turn."""
    given = [gain for gain in gains if gain is not None]
    return reduce(lambda first, then: then @ first, given) if given else None
