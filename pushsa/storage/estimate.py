"""The estimate of a run that is still going on, and its interval."""

import numpy as np

from pushsa_agent.arrays import Floats
from pushsa_agent.learning.steps import Steps
from pushsa_coordinator.tuning.averages import averaged_estimate, last_estimate, pooled_interval

_MAX_KEPT_NUMBERS = 2**20


class RunningEstimate:
    """From the records so far: the average once that has begun, and before it the last state."""

    def __init__(self) -> None:
        self._sums: list[tuple[int, Floats]] = []  # past a limit, only the first and the last
        self._has_all_sums = True
        self._state: tuple[Floats, Floats] | None = None

    def add(self, round: int, total: Floats, theta: Floats, push_weight: Floats) -> None:
        if total.size:
            self._has_all_sums &= len(self._sums) * total.size < _MAX_KEPT_NUMBERS
            self._sums[len(self._sums) if self._has_all_sums else 1 :] = [(round, total.copy())]
        if theta.size:
            self._state = theta, push_weight

    def estimate(self) -> Floats | None:
        """The mean over replicas."""
        if len(self._sums) > 1:
            each = averaged_estimate(*_columns([self._sums[0], self._sums[-1]]))
        elif self._state:
            each = last_estimate(*self._state)
        else:
            return None
        mean: Floats = each.mean(axis=0)
        return mean

    def interval(self, steps: Steps, from_round: int) -> Floats | None:
        if not (self._has_all_sums and len(self._sums) > 2 and self._sums[-1][0] >= from_round):
            return None
        rounds, totals = _columns(self._sums)
        return pooled_interval(rounds, totals, steps.between(rounds))


def _columns(sums: list[tuple[int, Floats]]) -> tuple[Floats, Floats]:
    rounds, totals = zip(*sums, strict=True)
    return np.array(rounds, float), np.array(totals)
