"""A constant step in the long run: mean-square stability, the error floor, the largest stable step.

One period of the schedule, with y on its limiting cycle, is a linear map of the moments. Its
spectral radius on the θθᵀ block decides stability, and its fixed point is the floor.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs, gcrotmk

from pushsa.markov import LongRun
from pushsa.networks.flow import period_chain
from pushsa.networks.schedules import mixings
from pushsa.networks.topology import Cycle
from pushsa.prediction.forecast.moments import Moments, Recursion
from pushsa_agent.arrays import Floats

_DENSE_UNKNOWNS = 300
_RANDOM_PERIOD = 64  # rounds of a random schedule that stand in for all of it
_SETTLING_TALKS = 2_000
_CALL_S = 5e-5
_UNKNOWN_S = 4e-8  # the solvers' own work, for each unknown and call
_DOUBLINGS = 60


class _NoAnswerError(Exception):
    """The work ran out, or a solver did not converge."""


@dataclass(frozen=True)
class Steady:
    """None stands for what could not be worked out in time."""

    stable: bool | None = None
    spectral_radius: float | None = None  # for one round
    floor: float | None = None  # the mean over a period
    largest_stable_step: float | None = None


def steady_state(recursion: Recursion, budget_s: float) -> Steady:
    period, step = _Period(recursion, budget_s), recursion.dynamics.plan.step.size
    radius = floor = largest = None
    radius_at, setup = cache(period.radius), recursion.dynamics.plan.setup
    assert setup.equation
    try:
        with np.errstate(all="ignore"):
            radius = radius_at(step)
            floor = period.floor(step) if radius < 1 else None
            if radius < 1 or setup.equation.is_hurwitz(recursion.dynamics.plan.gain):
                largest = _largest_stable(radius_at, step)
    except (_NoAnswerError, ArpackError):
        pass
    return Steady(None if radius is None else radius < 1, radius, floor, largest)


class _Period:
    def __init__(self, recursion: Recursion, budget_s: float) -> None:
        self._recursion, dynamics = recursion, recursion.dynamics
        self._setup = setup = dynamics.plan.setup
        topology, every = setup.network.topology, setup.network.every
        talks = len(topology.order) if isinstance(topology, Cycle) else _RANDOM_PERIOD
        self._rounds, self._schedule = talks * every, setup.communication.schedule()
        # Bounded weights follow y, which takes some periods to settle.
        periods = -(-_SETTLING_TALKS // talks) if setup.communication.weights == "bounded" else 0
        self._first = periods * self._rounds
        self._law = dynamics.law(at_start=False)
        self._shape = len(self._law), dynamics.size, dynamics.size
        call_s = dynamics.seconds(self._rounds) - dynamics.seconds(0) + _CALL_S
        self._calls_left = int(budget_s / (call_s + _UNKNOWN_S * np.prod(self._shape) / 2))

    def _push_weight(self) -> Floats:
        setup, every = self._setup, self._setup.network.every
        if not setup.communication.pushes or setup.communication.is_doubly_stochastic:
            return np.ones(setup.agents)
        cycle = mixings(
            setup.communication.exchanges.block(self._first // every, self._rounds // every)
        )
        long_run = LongRun(period_chain(cycle, setup.agents))
        if len(long_run.pins) > 1 or not (law := long_run.law(long_run.pins)).all():
            raise _NoAnswerError
        return setup.agents * law

    def _map(self, step: float) -> Callable[[Floats], Floats]:
        if self._calls_left < 10:
            raise _NoAnswerError
        graphs, weight = self._schedule.block(self._first, self._rounds), self._push_weight()
        steps = np.full(self._rounds, step)

        def apply(second: Floats) -> Floats:
            self._calls_left -= 1
            if self._calls_left < 0:
                raise _NoAnswerError
            after = self._recursion.advance(Moments(second, weight), graphs, steps).second
            if not abs(after).max() < 1e150:
                raise OverflowError
            return after

        return apply

    def _symmetric(self, unknowns: Floats, entries: tuple[Any, Any]) -> Floats:
        second = np.zeros(self._shape)
        second[:, *entries] = second[:, *entries[::-1]] = unknowns.reshape(len(second), -1)
        return second

    def _operator(self, apply: Callable[[Floats], Floats], entries: tuple[Any, Any]) -> Any:
        """The map on some entries of the moments' upper triangles, with the others held at 0."""
        count = self._shape[0] * len(entries[0])
        operator = LinearOperator(
            (count, count),
            lambda unknowns: apply(self._symmetric(unknowns, entries))[:, *entries].ravel(),
            dtype=float,
        )
        return operator @ np.eye(count) if count <= _DENSE_UNKNOWNS else operator

    def radius(self, step: float) -> float:
        entries = np.triu_indices(self._shape[1] - 1)
        try:
            operator = self._operator(self._map(step), entries)
            if isinstance(operator, np.ndarray):
                values = np.linalg.eigvals(operator)
            else:
                # The map keeps covariances positive, so its radius is its rightmost eigenvalue.
                start = np.tile(1.0 + (entries[0] == entries[1]), self._shape[0])
                values = eigs(operator, 1, which="LR", v0=start, ncv=30, tol=1e-9)[0]
        except OverflowError:
            return np.inf
        return float(abs(values).max() ** (1 / self._rounds))

    def floor(self, step: float) -> float:
        apply = self._map(step)
        rows, columns = np.triu_indices(self._shape[1])
        entries = rows[:-1], columns[:-1]  # all but the node's own probability
        second = np.zeros(self._shape)
        second[:, -1, -1] = self._law
        second += self._symmetric(
            _fixed_point(self._operator(apply, entries), apply(second)[:, *entries].ravel()),
            entries,
        )
        moments, total = Moments(second, self._push_weight()), 0.0
        for round in range(self._rounds):
            graphs = self._schedule.block(self._first + round, 1)
            moments = self._recursion.advance(moments, graphs, np.array([step]))
            total += self._recursion.error(moments, round).mse
        return total / self._rounds


def _fixed_point(operator: Any, offset: Floats) -> Floats:
    if isinstance(operator, np.ndarray):
        return np.asarray(np.linalg.solve(np.eye(len(offset)) - operator, offset), float)
    rest = LinearOperator(operator.shape, lambda vector: vector - operator @ vector, dtype=float)
    solution, failed = gcrotmk(rest, offset, rtol=1e-9, m=30, k=15)
    if failed:
        raise _NoAnswerError
    return np.asarray(solution)


def _largest_stable(radius: Callable[[float], float], step: float) -> float:
    """Where the radius reaches 1, to about four digits."""
    factor = 2.0 if radius(step) < 1 else 0.5
    for _ in range(_DOUBLINGS):
        if (radius(step) < 1) != (radius(factor * step) < 1):
            ends = sorted([step, factor * step])
            return float(optimize.brentq(lambda s: min(radius(s), 9) - 1, *ends, rtol=1e-4))
        step *= factor
    raise _NoAnswerError
