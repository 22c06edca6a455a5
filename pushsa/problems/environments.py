"""TD on a Gymnasium environment that has a transition table."""

import warnings
from collections import defaultdict
from typing import Any

import gymnasium
import numpy as np

from pushsa import limits
from pushsa.errors import InputError, blaming
from pushsa.experiments.schema import TD
from pushsa.problems.problem import FiniteProblem
from pushsa.problems.td import Transitions, td_problem
from pushsa.readers.arrays import origin_of, read_matrix, require_probabilities, require_shape
from pushsa_agent.arrays import Floats


def td_from_environment(spec: TD, agents: int) -> FiniteProblem:
    table, start = _transition_table(spec)
    limits.require_at_most("states", len(start), limits.STATES)
    policy = _policy(spec.policy_file, len(start), len(table[0]))

    # One move can pay in two ways, and one list can name the same outcome twice.
    chances: defaultdict[tuple[int, int, bool, float], float] = defaultdict(float)
    for state, actions in table.items():
        for action, outcomes in actions.items():
            for chance, onward, reward, ends in outcomes:
                chances[state, onward, bool(ends), reward] += policy[state, action] * chance
    outcomes = sorted(outcome for outcome, chance in chances.items() if chance > 0)
    here, there, ends, paid = (np.array(column) for column in zip(*outcomes, strict=True))
    moves = Transitions(here, there, np.array([chances[each] for each in outcomes]), ends)
    possible = moves.reachable_from(start)
    moves, paid = moves.only(possible), paid[possible]

    limits.require_memory("The agents' rewards", 16 * agents * len(paid), "Use fewer agents.")
    rewards = np.zeros((agents, len(paid)))
    rewards[moves.here % agents, np.arange(len(paid))] = agents * paid
    features = None
    if spec.features_file is not None:
        features = read_matrix(spec.features_file, "features_file")
        with blaming(origin_of(spec.features_file)):
            require_shape(features, "features_file", S_K=(len(start), None))
    return td_problem(spec, moves, start, rewards, features)


def _transition_table(spec: TD) -> tuple[Any, Floats]:
    assert spec.environment
    try:
        with warnings.catch_warnings(action="ignore"):
            environment = gymnasium.make(spec.environment, **(spec.options or {}))
    except (gymnasium.error.Error, ImportError, TypeError, KeyError, ValueError) as error:
        raise InputError(f"`problem.environment`: Gymnasium says: {error}") from None
    with environment:
        table = getattr(environment.unwrapped, "P", None)
        start = getattr(environment.unwrapped, "initial_state_distrib", None)
    if table is None or start is None:
        raise InputError(
            f"`problem.environment`: {spec.environment} has no transition table. Step it live "
            'with kind = "stream"; `pushsa examples cartpole` shows how.'
        )
    return table, np.asarray(start, float)


def _policy(file: Any, states: int, actions: int) -> Floats:
    if file is None:
        return np.full((states, actions), 1 / actions)
    policy = read_matrix(file, "policy_file")
    with blaming(origin_of(file)):
        require_shape(policy, "policy_file", S_A=(states, actions), S=(states,), S_1=(states, 1))
        if policy.size == states:  # one action for each state
            policy = (policy.reshape(-1, 1) == np.arange(actions)).astype(float)
        return require_probabilities(policy, "policy_file")
