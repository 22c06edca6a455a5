"""How far, and for how long, G A(x) strays from its mean, −I. This limits a stable step."""

import math
from functools import cached_property

import numpy as np
import scipy

from pushsa.problems.models import Model
from pushsa_agent.arrays import Floats

_EXPLICIT_DIMENSION = 16


class Fluctuation:
    """A step that is stable in one norm is stable in all, so this takes one that suits A(x)."""

    def __init__(self, model: Model, influence: Floats) -> None:
        self._model, self._influence = model.balanced(influence), influence
        self._gain: Floats = -np.linalg.inv(self._model.mean(influence)[0]).astype(float)

    @cached_property
    def largest(self) -> float:
        """The largest ‖G A(x)‖."""
        return self._model.max_matrix_norm(self._gain)

    @cached_property
    def memory(self) -> float:
        """κ. A periodic chain has little long-run variance, so its swing within a period counts."""
        size, chain = len(self._gain), self._model.chain
        lagged = self._model.lagged(self._influence, self._gain)
        if size <= _EXPLICIT_DIMENSION:
            kappa = np.linalg.eigvalsh([lagged(axis) for axis in np.eye(size)])[-1]
        else:
            operator = scipy.sparse.linalg.LinearOperator((size, size), lagged, dtype=float)
            start = np.cos(np.arange(size))
            is_steady = abs(lagged(start)).max() < 1e-9  # Lanczos fails on zero
            kappa = (
                0
                if is_steady
                else scipy.sparse.linalg.eigsh(operator, 1, which="LA", tol=1e-3, v0=start)[0][0]
            )
        if chain.period > 1:
            swings = (chain.future(self._times(axis)) ** 2 for axis in np.eye(size))
            swing = math.sqrt(
                sum(chain.mass(self._influence) @ each.sum(axis=1) for each in swings)
            )
            kappa = max(kappa, swing)
        return max(0.0, float(kappa))

    def own_matrices(self, agents: int) -> Floats:
        """G times each agent's mean A."""
        return self._gain @ self._model.own_means(agents)[0]

    def _times(self, vector: Floats) -> Floats:
        """B(x) v by sample, where B = I + G A(x) has mean zero."""
        return vector + self._model.times(self._influence, vector) @ self._gain.T
