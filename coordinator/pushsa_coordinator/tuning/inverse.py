"""Inverting a learned H, which is singular where features are redundant or have not been seen."""

from typing import NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats

_SINGULAR = 1e-11


class Inverse(NamedTuple):
    matrix: Floats  # it gives the shortest solution, so unseen directions stay put
    null: Floats  # columns that span the directions that H leaves open, among the seen entries
    unseen: list[int]

    @classmethod
    def of(cls, jacobian: Floats) -> "Inverse":
        """Scaling H to a unit diagonal keeps mere units from looking like singularity."""
        seen = np.flatnonzero(sizes := np.sqrt(abs(jacobian.diagonal())))
        matrix, block = np.zeros_like(jacobian), np.ix_(seen, seen)
        scale = 1 / sizes[seen]
        left, values, right = np.linalg.svd(scale[:, None] * jacobian[block] * scale)
        rank = np.count_nonzero(values > _SINGULAR * values[:1])
        inverse = scale[:, None] * (right[:rank].T / values[:rank]) @ (left[:, :rank].T * scale)
        null = np.zeros((len(jacobian), len(seen) - rank))
        null[seen] = scale[:, None] * right[rank:].T
        unit = np.linalg.qr(null[seen])[0]
        matrix[block] = inverse - unit @ (unit.T @ inverse)
        return cls(matrix, null, np.flatnonzero(sizes == 0).tolist())


def involved(directions: Floats, sizes: Floats, share: float = 1e-4) -> list[int]:
    """The entries of θ that take part in these directions, given the size of each one's feature."""
    parts = abs(directions * sizes[:, None])
    entries: list[int] = np.flatnonzero((parts > share * parts.max(axis=0)).any(axis=1)).tolist()
    return entries
