"""The kinds of regression, each with its canonical link. Its drift is φ (y − mean(φ · θ))."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats

# Far past any count, and its fourth power still fits a double.
_MAX_LOG_MEAN = 100.0
_MAX_EXPONENT = 700.0


class Family(NamedTuple):
    mean: Callable[[Floats], Floats]  # this and the next are functions of the score φ · θ
    slope: Callable[[Floats], Floats]
    loss: Callable[[Floats, Floats], Floats]  # of the score and the target
    first_score: Callable[[Floats], Floats]  # from the target alone, for a fit to start from
    lowest: float = -np.inf  # of the targets
    highest: float = np.inf
    wanted: str = ""


def _logistic(score: Floats) -> Floats:
    odds_against: Floats = np.exp(np.minimum(-score, _MAX_EXPONENT))
    return 1 / (1 + odds_against)


def _logistic_slope(score: Floats) -> Floats:
    odds: Floats = np.exp(-abs(score))
    return odds / (1 + odds) ** 2


def _logistic_loss(score: Floats, target: Floats) -> Floats:
    wrong: Floats = np.maximum(-score, 0) * target + np.maximum(score, 0) * (1 - target)
    return wrong + np.log1p(np.exp(-abs(score)))


def _exp(score: Floats) -> Floats:
    return np.exp(np.minimum(score, _MAX_LOG_MEAN))


FAMILIES = {
    "gaussian": Family(lambda s: s, np.ones_like, lambda s, y: (y - s) ** 2 / 2, lambda y: y),
    "binomial": Family(
        _logistic,
        _logistic_slope,
        _logistic_loss,
        lambda y: np.log((y + 0.5) / (1.5 - y)),
        0,
        1,
        "a logistic regression needs 0 or 1, or a share between them",
    ),
    "poisson": Family(
        _exp,
        _exp,
        lambda s, y: _exp(s) - y * np.minimum(s, _MAX_LOG_MEAN),
        lambda y: np.log(y + 0.5),
        0,
        wanted="a Poisson regression needs counts, of 0 or more",
    ),
}
