"""From the moves of a chain, or of one for each agent, to the problem of evaluating a policy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from pushsa.markov import reachable
from pushsa.problems.chain import Chain
from pushsa.problems.models import DenseModel, Model, RankOneModel
from pushsa.problems.problem import FiniteProblem, numbered
from pushsa.problems.values import Values
from pushsa_agent import limits
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.errors import InputError
from pushsa_agent.learning.tables import DenseTerms, RankOneTerms
from pushsa_agent.readers.arrays import require_shape

if TYPE_CHECKING:
    from pushsa.problems.td import TDKeys

_STEP_RATIO = 10.0  # of w to θ under TDC, as in Sutton and Barto's run on Baird's example
_DEPENDENT = 1e-13


class Transitions(NamedTuple):
    here: Integers
    there: Integers
    probability: Floats
    ends_episode: NDArray[np.bool_]
    ratio: Floats  # its chance under the target policy, over that under the behaviour's

    def reachable_from(self, start: Floats) -> NDArray[np.bool_]:
        """Which transitions can ever happen."""
        onward = ~self.ends_episode
        arcs = self.probability[onward], (self.here[onward], self.there[onward])
        states = reachable(
            scipy.sparse.csr_array(arcs, shape=(len(start),) * 2), np.flatnonzero(start)
        )
        return np.asarray(states[self.here])

    def only(self, kept: NDArray[np.bool_]) -> "Transitions":
        return Transitions._make(column[kept] for column in self)


def importance_ratios(target: Floats, behaviour: Floats, name: str) -> Floats:
    """By state, and action or next state."""
    if (is_lost := (target > 0) & (behaviour == 0)).any():
        raise InputError(
            f"in state {np.argwhere(is_lost)[0, 0]}, {name} makes a move that the behaviour never "
            "makes, so no sample bears on it. Give the behaviour some chance of it."
        )
    return target / np.where(behaviour > 0, behaviour, 1)


def td_problem(
    spec: "TDKeys",
    chains: list[tuple[Transitions, Floats]],
    rewards: Floats,
    features: Floats | None,
) -> tuple[FiniteProblem, Floats | None]:
    """Each chain has its moves that can happen, and its start. `rewards` is (agents or 1, moves).

    Also gives what a reward of 1 adds to the terms' offsets, unless that is 1.
    """
    moves = Transitions._make(map(np.concatenate, zip(*(each for each, _ in chains), strict=True)))
    limits.require_at_most("transitions", len(moves.here), limits.TRANSITIONS)
    states, here = np.unique(moves.here, return_inverse=True)
    if features is None:
        limits.require_at_most("one-hot features", len(states), limits.DIMENSION, "Give features.")
        features, names, redundant = np.eye(len(states)), [str(state) for state in states], None
    else:
        require_shape(features, "features", S_K=(len(chains[0][1]), None))
        features, names = features[states], numbered(features.shape[1])
        redundant = _redundant(features)
    limits.require_memory(
        f"{len(here):,} transitions with {len(names):,} features",
        64 * len(here) * len(names) * (len(names) + len(rewards) if spec.method == "tdc" else 1),
        "Use fewer features.",
    )
    there = np.where(moves.ends_episode, 0, np.searchsorted(states, moves.there))
    chain, nodes = _chain(chains)
    if spec.discount == 1 and not chain.law[moves.ends_episode].any():
        raise InputError(
            "with `problem.discount` = 1 values exist only if every episode ends. "
            "Lower the discount, or mark `terminal` states that are always reached."
        )
    discount = np.where(moves.ends_episode, 0.0, spec.discount)
    bounds = (
        None if chain.owner is None else np.searchsorted(chain.owner, np.arange(len(chains) + 1))
    )
    plain = RankOneTerms(
        features, features, here, there, discount, discount * spec.trace_decay, rewards, bounds
    )
    terms, per_reward = _weighted(plain, moves.ratio)
    model: Model
    model = td_model = RankOneModel(chain, terms, spec.own_samples or bounds is not None)
    if spec.method == "tdc":
        if bounds is not None:
            raise InputError('method = "tdc" needs one `P` for all agents.')
        dense, per_reward = _with_correction(plain, moves.ratio, spec.step_ratio or _STEP_RATIO)
        model, names = DenseModel(chain, dense, spec.own_samples), names + [f"w{n}" for n in names]
        redundant = None if redundant is None else scipy.linalg.block_diag(redundant, redundant)
    values = Values(td_model, plain, moves.ratio, nodes)
    agents = len(rewards) if bounds is None else len(chains)
    return FiniteProblem.of(
        model,
        names=names,
        agents=agents,
        redundant=redundant,
        values=values,
        helper_entries=len(names) - features.shape[1],
    ), per_reward


def _chain(chains: list[tuple[Transitions, Floats]]) -> tuple[Chain, Integers]:
    """And the node of each move's state."""
    emissions, successors, nodes, starts, first = [], [], [], [], 0
    for moves, start in chains:
        states, here = np.unique(moves.here, return_inverse=True)
        # One more node stands between episodes, and draws the first move of the next.
        from_states = scipy.sparse.csr_array((moves.probability, (here, np.arange(len(here)))))
        restart = scipy.sparse.csr_array((start[moves.here] * moves.probability)[None])
        emissions.append(scipy.sparse.vstack([from_states, restart], format="csr"))
        onward = np.where(moves.ends_episode, len(states), np.searchsorted(states, moves.there))
        successors.append(first + onward)
        nodes.append(first + here)
        starts.append(first + len(states))
        first += len(states) + 1
    owner = np.repeat(np.arange(len(chains)), list(map(len, nodes))) if len(chains) > 1 else None
    emission = scipy.sparse.block_diag(emissions, "csr") if len(chains) > 1 else emissions[0]
    return Chain(emission, np.concatenate(successors), np.array(starts), owner), np.concatenate(
        nodes
    )


def _weighted(terms: RankOneTerms, ratio: Floats) -> tuple[RankOneTerms, Floats | None]:
    """ρ φ δ is (√ρ φ) (√ρ δ), which is plain TD on more rows of features."""
    if (ratio == 1).all():
        return terms, None
    if terms.carry.any():
        raise InputError(
            "a target policy needs `trace_decay` = 0 here. A `log` or a stream can have both."
        )
    root = np.sqrt(ratio)
    (state, scale), row = np.unique([terms.here, root], axis=1, return_inverse=True)
    features = np.vstack([terms.features, scale[:, None] * terms.features[state.astype(int)]])
    terms = terms._replace(here=len(terms.features) + row.ravel(), discount=root * terms.discount)
    terms = terms._replace(features=features, directions=features, offsets=root * terms.offsets)
    return terms, root


def _with_correction(
    terms: RankOneTerms, ratio: Floats, step_ratio: float
) -> tuple[DenseTerms, Floats]:
    """TDC, on (θ, w): θ moves along ρ (δ φ − γ φ′ φᵀw), and w along ρ (δ − φᵀw) φ."""
    here, ahead = terms.features[terms.here], terms.discount[:, None] * terms.features[terms.there]
    by_error = ratio[:, None] * np.hstack([here, step_ratio * here])
    by_guess = ratio[:, None] * np.hstack([ahead, step_ratio * here])
    columns = by_error[..., None] * (ahead - here)[:, None], -by_guess[..., None] * here[:, None]
    return DenseTerms(
        np.concatenate(columns, axis=2)[None], terms.offsets[..., None] * by_error
    ), by_error


def _redundant(features: Floats) -> Floats | None:
    """Orthonormal columns that span the directions of θ which change no value, if there are any."""
    sizes = np.linalg.norm(features, axis=0)
    sizes[sizes == 0] = 1
    null = scipy.linalg.null_space(np.linalg.qr(features / sizes, mode="r"), _DEPENDENT)
    return np.linalg.qr(null / sizes[:, None])[0] if null.size else None
