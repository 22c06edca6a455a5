"""The error at one round, in its parts."""

from typing import NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats


class Error(NamedTuple):
    """mse = bias + variance + disagreement. The first two are those of the agents' plain mean."""

    round: int
    mse: float
    bias: float  # squared
    variance: float
    disagreement: float
    standard_error: float = 0.0  # of the mse

    @classmethod
    def of_replicas(cls, round: int, errors: Floats) -> "Error":
        """From θ − θ*, shaped (agent, replica, K)."""
        mean, replicas = errors.mean(axis=0), errors.shape[1]
        each = (errors**2).sum(axis=2).mean(axis=0)
        return cls(
            round,
            mse=float(each.mean()),
            bias=float((mean.mean(axis=0) ** 2).sum()),
            variance=float(mean.var(axis=0).sum()),
            disagreement=float(errors.var(axis=0).sum() / replicas),
            standard_error=float(each.std() / np.sqrt(max(1, replicas - 1))),
        )
