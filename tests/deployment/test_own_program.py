"""An agent with a reward callback, and an oracle from an iterator, inside the user's program."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

import pushsa
from pushsa.examples import cartpole
from pushsa.problems.live_source import LiveSource

WITHOUT_CODE = {"problem.source": None, "problem.reward": None}
AGENTS = [f"agent-{agent}" for agent in range(4)]


def serve_cartpole(steps):
    pushsa.run_oracle("oracle.toml", islice(cartpole.transitions(), steps))


def serve_agents(files):
    with ThreadPoolExecutor(len(files)) as threads:
        list(threads.map(lambda file: pushsa.run_agent(file, cartpole.reward), files))


def start(cluster, steps):
    cluster.start_all(but=("oracle", *AGENTS))
    cluster.running["oracle"] = cluster.call("oracle", serve_cartpole, steps)
    return cluster.call("agent-0", serve_agents, [cluster.file(name) for name in AGENTS])


def least_squares_td(steps):
    """The fixed point of TD(0.7) at discount 0.9 for the mean reward, from its two sums."""
    matrix, offset, trace = np.zeros((7, 7)), np.zeros(7), np.zeros(7)
    for step in islice(cartpole.transitions(), steps):
        trace = 0.9 * 0.7 * trace + step.features
        matrix += np.outer(trace, step.features - 0.9 * step.next_features * (not step.terminated))
        offset += trace * sum(cartpole.reward(agent, step) for agent in range(4)) / 4
        trace *= not (step.terminated or step.truncated)
    return np.linalg.solve(matrix, offset)


def test_cartpole_stepped_live_reaches_the_fixed_point_of_the_mean_reward(deployment):
    rounds = 10_000
    cluster = deployment("cartpole", {"rounds": rounds, **WITHOUT_CODE})
    agents = start(cluster, rounds)
    cluster.finish()
    agents.finish()
    expected = least_squares_td(rounds)
    error = np.linalg.norm(pushsa.load(cluster.results).estimate - expected)
    assert error < 1e-9 * np.linalg.norm(expected)


def test_samples_that_run_out_fail_the_run(deployment):
    cluster = deployment("cartpole", WITHOUT_CODE)
    agents = start(cluster, 20)
    assert "the samples ran out before the last round" in cluster.running["collector"].finish(4)
    assert "ClusterError: An error stopped the oracle" in agents.finish(1)


def test_callbacks_are_asked_for_where_they_are_needed_and_only_there(deployment):
    stream, finite = deployment("cartpole", WITHOUT_CODE), deployment("average")
    with pytest.raises(pushsa.InputError, match=r"given to pushsa\.run_oracle"):
        pushsa.run_agent(stream.file("agent-0"))
    with pytest.raises(pushsa.InputError, match=r"given to pushsa\.run_oracle"):
        pushsa.run_oracle(stream.file("oracle"))
    with pytest.raises(pushsa.InputError, match="`reward` is for an experiment with"):
        pushsa.run_agent(finite.file("agent-0"), cartpole.reward)
    with pytest.raises(pushsa.InputError, match="`samples` is for an experiment with"):
        pushsa.run_oracle(finite.file("oracle"), [])


@pytest.mark.parametrize(
    ("second", "complaint"),
    [
        (([1, 2], [1]), "has 2 and 1 features"),
        (([1], [1], False, False, [5]), "same count"),
        (([1], [1], False, False, {}), "dictionary"),
    ],
)
def test_a_transition_of_another_size_is_named(second, complaint):
    source = LiveSource([lambda: [([1], [1]), second]], (1,), size=1)
    source.take(1)
    with pytest.raises(ValueError, match=complaint):
        source.take(1)
