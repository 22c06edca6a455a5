"""The mean equation A θ + b = 0, solved in well-scaled coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from pushsa.problems.models import Model
from pushsa.problems.problem import FiniteProblem, Problem
from pushsa_agent.arrays import Floats

_SINGULAR = 1e-13


@dataclass(frozen=True)
class Equation:
    """With θ = basis · u, the equation is white_matrix · u + white_offset = 0."""

    matrix: Floats
    white_matrix: Floats
    white_offset: Floats
    basis: Floats
    white_model: Model | None

    @classmethod
    def of(
        cls, problem: Problem, influence: Floats, start: Floats | None = None
    ) -> "Equation | None":
        """Along redundant features θ stays at its `start`, which the equation then says too."""
        if (mean := problem.mean(influence)) is None:
            return None
        if (free := problem.redundant) is not None:
            pull = (abs(mean[0]).max() or 1) * free @ free.T
            mean = mean[0] - pull, mean[1] + (0 if start is None else pull @ start)
            return cls(mean[0], *mean, np.eye(len(pull)), None)
        if not isinstance(problem, FiniteProblem):
            return cls(mean[0], *mean, np.eye(len(mean[1])), None)
        white, basis = problem.model.whitened(influence)
        return cls(
            mean[0], *(mean if white is problem.model else white.mean(influence)), basis, white
        )

    @cached_property
    def white_gain(self) -> Floats | None:
        """−A⁻¹ in the well-scaled coordinates, or None if A is singular."""
        matrix = self.white_matrix
        try:
            inverse = np.linalg.inv(matrix)
        except np.linalg.LinAlgError:
            return None
        # Scaling rows and columns to unit size keeps mere units from looking like singularity.
        rows = abs(matrix).max(axis=1)
        columns = abs(matrix / rows[:, None]).max(axis=0)
        with np.errstate(all="ignore"):
            is_regular = abs(columns[:, None] * inverse * rows).max() * _SINGULAR < 1
        return -inverse.astype(float) if is_regular else None

    @cached_property
    def newton_gain(self) -> Floats | None:
        return None if self.white_gain is None else self.basis @ self.white_gain @ self.basis.T

    @property
    def newton_factors(self) -> list[Floats]:
        """Applied in turn, they lose half as many digits to large features as their product."""
        assert self.white_gain is not None
        if np.array_equal(self.basis, np.eye(len(self.basis))):
            return [self.white_gain]
        return [self.basis.T, self.basis @ self.white_gain]

    @cached_property
    def solution(self) -> Floats | None:
        return None if self.white_gain is None else self.basis @ self.white_gain @ self.white_offset

    @property
    def rounding(self) -> float:
        """The relative error that features of nearly one direction leave in θ*."""
        lengths = np.linalg.norm(np.linalg.inv(self.basis), axis=0)
        return float(np.finfo(float).eps * abs(lengths[:, None] * self.basis).max())

    def margin(self, gain: Floats | None = None) -> float:
        """How far left of the imaginary axis the eigenvalues of A, or of G A, all lie."""
        if gain is None and self.newton_gain is not None:
            # The inverse has the small eigenvalues, which decide, to full relative precision.
            return float((1 / np.linalg.eigvals(self.newton_gain)).real.min())
        matrix = self.matrix if gain is None else gain @ self.matrix
        return float(-np.linalg.eigvals(matrix).real.max())

    def is_hurwitz(self, gain: Floats | None = None) -> bool:
        if self.white_gain is None:
            return False
        if (
            gain is None
            and scipy.linalg.lapack.dpotrf(-self.white_matrix - self.white_matrix.T)[1] == 0
        ):
            return True
        size = abs(self.matrix if gain is None else gain @ self.matrix).max()
        return bool(self.margin(gain) > _SINGULAR * size)

    def dependent_entries(self) -> list[int]:
        """The entries of θ that a singular A cannot tell apart."""
        scale = np.sqrt(abs(self.matrix.diagonal()))
        scale[scale == 0] = 1
        null = abs(np.linalg.svd(self.matrix / np.outer(scale, scale))[2][-1])
        entries: list[int] = np.flatnonzero(null > 1e-4 * null.max()).tolist()
        return entries

    def efficient_covariance(self, influence: Floats) -> Floats | None:
        """Σ = A⁻¹ Γ A⁻ᵀ. No method that learns from the samples beats tr Σ / t."""
        if self.white_model is None or self.white_gain is None:
            return None
        noise = self.white_model.noise(influence, self.white_gain @ self.white_offset)
        spread = self.basis @ self.white_gain
        return spread @ noise @ spread.T
