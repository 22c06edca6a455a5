"""What the planner knows of a run's answer, as data. It takes the whole problem to work out."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pushsa.analysis.default_step import DefaultStep
from pushsa.analysis.interval_validity import interval_caveat
from pushsa.analysis.run_length import RunLength
from pushsa.analysis.setup import Setup
from pushsa.analysis.standard_errors import robust_standard_errors
from pushsa.inputs.schema import Step
from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError
from pushsa_agent.learning.divergence import CEILING


class Outlook(NamedTuple):
    limit: list[float] | None
    average_limit: list[float] | None
    standard_error: list[float] | None
    no_interval: str  # the reason; empty if there will be one
    notes: list[str]
    blow_up_size: float = CEILING  # a θ this large is no answer to this problem
    interval_samples: int = (
        limits.ROUNDS
    )  # that an interval needs; a tuned run's `no_interval` lapses there

    @classmethod
    def of(cls, setup: Setup, no_interval: str) -> "Outlook":
        known = setup.limit, setup.average_limit(), robust_standard_errors(setup)
        limit, average_limit, standard_error = map(listed, known)
        return cls(limit, average_limit, standard_error, no_interval, setup.notes)

    @classmethod
    def of_steps(
        cls, setup: Setup, step: Step, gain: Floats | None, length: RunLength | None
    ) -> "Outlook":
        if length is None and step.estimator != "last":
            with suppress(InputError):
                length = RunLength(DefaultStep(setup))
        outlook = cls.of(setup, interval_caveat(setup, step, gain, length))
        if length:
            outlook = outlook._replace(interval_samples=length.fewest_for_interval()[0])
        return outlook._replace(blow_up_size=_blow_up_size(setup, step, gain))


def listed(values: Floats | None) -> list[float] | None:
    return None if values is None else values.tolist()


def _blow_up_size(setup: Setup, step: Step, gain: Floats | None) -> float:
    if setup.liars and not setup.algorithm.liars:
        return CEILING  # how far they lead the rest is the result
    if setup.model is None or setup.is_private or setup.algorithm.is_users or setup.algorithm.liars:
        return 1e20
    gain = np.eye(setup.dimension) if gain is None else gain
    first_move = step.sizes(0, 1)[0] * setup.model.max_offset_norm(gain)
    limit = 0 if setup.limit is None else abs(setup.limit).max()
    return float(1e6 * max(abs(setup.initial).max(), first_move, limit, 1e-100))
