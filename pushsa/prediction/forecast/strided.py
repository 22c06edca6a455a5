"""The error to within 1%, in a time that hardly depends on the number of rounds."""

from collections.abc import Iterable, Iterator
from itertools import islice, tee

import numpy as np

from pushsa.engines.engine import KERNELS
from pushsa.networks.topology import Cycle
from pushsa.prediction.forecast.dynamics import Dynamics
from pushsa.prediction.forecast.errors import Error
from pushsa.prediction.forecast.modes import Basis, Modes, eigenvectors
from pushsa.prediction.forecast.recent import FORGOTTEN, Recent, dense_mixings, rounds_to_forget
from pushsa.prediction.forecast.strides import CannotStrideError, Strides
from pushsa_agent.arrays import Floats

_MAX_AGENTS, _MAX_NODES = 1_024, 512
_CALL_S, _VALUE_S, _PRODUCT_S = 2e-4, 1.5e-8, 3e-10  # as fitted on an AMD EPYC
_FEWEST_CALLS = 1_000
_AT_ONCE, _MAX_VALUES = 256, 3 * 10**7  # windows; their weights
_MARGIN = 1.2  # on a window, as other rounds may mix more slowly
_MAX_EFFECT = 0.005  # of leaving A out, as a share of the error


def strided_errors(dynamics: Dynamics, rounds: Iterable[int], budget_s: float) -> Iterator[Error]:
    """At each of these rising rounds. Raises CannotStrideError, perhaps after some of them."""
    setup = dynamics.plan.setup
    model, topology = setup.model, setup.network.topology
    assert model
    is_shared = not (model.has_private_matrix or model.own_samples or np.ptp(setup.scales))
    is_small = setup.agents <= _MAX_AGENTS and len(model.chain.visited) <= _MAX_NODES
    if not (is_shared and is_small and setup.communication.is_doubly_stochastic):
        raise CannotStrideError
    if not _max_calls(dynamics, 1, budget_s):  # before any table is made
        raise CannotStrideError
    is_fixed = isinstance(topology, Cycle) and len(topology.order) == setup.network.every == 1
    rule = KERNELS[type(setup.algorithm)]
    has_few_modes = is_fixed and _max_calls(dynamics, setup.agents // 2 + 1, budget_s)
    if has_few_modes and (basis := eigenvectors(dense_mixings(dynamics, 0, 1)[0], rule)):
        rounds, again = tee(rounds)
        for round, (bias, mean, *rest) in zip(
            rounds, _follow(dynamics, basis, again, budget_s), strict=True
        ):
            yield _error(round, bias, mean, basis.counts[1:] @ rest)
    else:
        yield from _with_recent_disagreement(dynamics, iter(rounds), budget_s)


def _follow(
    dynamics: Dynamics, basis: Basis, rounds: Iterable[int], budget_s: float
) -> Iterator[Floats]:
    if not (max_calls := _max_calls(dynamics, len(basis.counts), budget_s)):
        raise CannotStrideError
    return Strides(Modes(dynamics, basis), max_calls).errors(rounds)


def _max_calls(dynamics: Dynamics, modes: int, budget_s: float) -> int:
    """0 if too few."""
    model, size = dynamics.plan.setup.model, dynamics.dimension
    assert model
    nodes, pulses = len(model.chain.visited), model.chain.emission.nnz * model.rank
    values = modes * size * (nodes * size + pulses * (1 + size / 16))
    calls = budget_s / (_CALL_S + _VALUE_S * values + _PRODUCT_S * modes * (nodes * size) ** 2)
    return int(calls) if calls >= _FEWEST_CALLS else 0


def _with_recent_disagreement(
    dynamics: Dynamics, rounds: Iterator[int], budget_s: float
) -> Iterator[Error]:
    """A mode that fades as fast, followed with A and without, tells how much A would change it."""
    origins, _, (_, _, offsets) = dynamics.shared_moves
    agents, (samples, nodes) = dynamics.agents, origins.shape
    values = agents * nodes * dynamics.dimension
    round_s = _AT_ONCE * (values * (nodes + 2 * agents) + 2 * agents**3) * _PRODUCT_S
    most = int(min(budget_s / round_s, _MAX_VALUES / _AT_ONCE / agents**2, 10_000) / _MARGIN)
    if (
        not most
        or samples * values > _MAX_VALUES
        or not (count := rounds_to_forget(dynamics, most))
    ):
        raise CannotStrideError
    recent = Recent(dynamics, int(_MARGIN * count) + 1)
    apart = np.c_[offsets.reshape(agents, -1), dynamics.first_errors]
    apart -= apart.mean(axis=0)
    typical = np.linalg.eigh(apart @ apart.T)[1][:, -2:] @ np.array([1j, 1])[-agents:]
    fading = max(FORGOTTEN ** (1 / count), 1 - 1 / dynamics.plan.setup.network.every) ** 0.5
    keep, pull, ones = np.full(2, fading + 0j), np.array([1.0, 0.0]), np.ones(2)
    basis = Basis(keep, pull, ones, ones / 2, np.array([typical, typical])).with_mean()
    rounds, again = tee(rounds)
    followed = _follow(dynamics, basis, again, budget_s)
    while some := list(islice(rounds, _AT_ONCE)):
        found = {}
        for round, plain in zip(some, recent.disagreements(some), strict=True):
            bias, mean, with_pull, without = next(followed)
            if plain * abs(with_pull - without) <= _MAX_EFFECT * (mean + plain) * without:
                found[round] = _error(round, bias, mean, plain)
        found |= _exact(dynamics, [round for round in some if round not in found], budget_s / 2)
        yield from map(found.__getitem__, some)


def _exact(dynamics: Dynamics, rounds: list[int], budget_s: float) -> dict[int, Error]:
    """For the first rounds, whose steps are large."""
    if not rounds:
        return {}
    if dynamics.seconds(rounds[-1]) > budget_s:
        raise CannotStrideError
    from pushsa.prediction.forecast.moments import Recursion

    if len(errors := list(Recursion(dynamics).errors(rounds))) < len(rounds):
        raise CannotStrideError
    return {error.round: error for error in errors}


def _error(round: int, bias: float, mean: float, disagreement: float) -> Error:
    if not np.isfinite(mean + disagreement):
        raise CannotStrideError
    parts = np.maximum([bias, mean - bias, disagreement], 0).tolist()
    return Error(round, sum(parts), *parts)
