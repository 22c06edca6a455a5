"""Both back ends against a dense transcription, and the identities of the recursions."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pushsa
from tests.support import dense
from tests.support.experiments import plan, simulated, write

ALGORITHMS = ["consensus", "kushner-yin", "push-sa"]
seeds, sizes = st.integers(0, 2**32), st.integers(1, 7)


def case(seed, algorithm, agents, rounds, size=2):
    rng = np.random.default_rng(seed)
    arrays = dense.random_arrays(rng, agents, size=size, rounds=rounds)
    graphs = dense.random_period(rng, agents, 3)
    initial = rng.normal(size=(agents, size))
    experiment = {
        "rounds": rounds,
        "problem": {"kind": "linear", "file": arrays, "initial": initial.tolist()},
        "network": {"function": lambda t: graphs[t], "period": 3},
        "algorithm": {"name": algorithm},
        "step": {"size": 0.05, "power": 0.6, "offset": 3},
        "record": {"every": 1},
    }
    weights = [dense.uniform_weights(algorithm, agents, graphs[t % 3]) for t in range(rounds)]
    steps = 0.05 / (np.arange(rounds) + 3) ** 0.6
    matrices, offsets = arrays["A"][arrays["replay"]], arrays["b"][:, arrays["replay"]]
    return experiment, graphs, weights, steps, matrices, offsets, initial


def path_of(experiment):
    readings = simulated(experiment).readings.values()
    return np.array([r.theta[:, 0] for r in readings]), np.array([r.push_weight for r in readings])


@pytest.mark.parametrize("on", ["simulator", "processes"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_run_matches_the_dense_equations(algorithm, on, no_orphans):
    experiment, graphs, weights, steps, a, b, initial = case(1, algorithm, agents=5, rounds=200)
    Path("edges.csv").write_text(dense.edge_table(graphs))
    result = pushsa.run(write(experiment | {"network": {"file": "edges.csv"}}), on)

    theta, y = dense.trajectory(
        algorithm, weights, lambda t, i, v: a[t] @ v + b[i, t], steps, initial
    )
    np.testing.assert_allclose(result.states["theta"][:, 0], theta, rtol=0, atol=1e-10)
    np.testing.assert_allclose(result.states["y"], y, rtol=0, atol=1e-10)
    np.testing.assert_allclose(result.estimate, y[-1] @ theta[-1] / y[-1].sum(), atol=1e-10)
    errors = ((theta - result.limit) ** 2).sum(axis=2).mean(axis=1)
    np.testing.assert_allclose(result.metrics["mse"], errors, atol=1e-10)
    np.testing.assert_allclose(result.metrics["disagreement"], theta.var(axis=1).sum(1), atol=1e-10)


@given(seeds, sizes)
def test_the_weighted_mean_under_consensus_follows_the_one_agent_recursion(seed, agents):
    experiment, _, weights, steps, a, b, initial = case(seed, "consensus", agents, 30)
    theta, _ = path_of(experiment)
    influence = [dense.stationary(weights[2] @ weights[1] @ weights[0])]
    for w in reversed(weights):
        influence.insert(0, influence[0] @ w)
    mean = influence[0] @ initial
    for t, step in enumerate(steps):
        mean = mean + step * (a[t] @ mean + influence[t + 1] @ b[:, t])
        np.testing.assert_allclose(influence[t + 1] @ theta[t], mean, atol=1e-10)
    np.testing.assert_allclose(
        plan(experiment).setup.influence, np.mean(influence[:3], 0), atol=1e-10
    )


@given(seeds, sizes)
def test_push_sa_keeps_its_weight_and_moves_its_mean_by_the_mean_drift(seed, agents):
    experiment, _, _, steps, a, b, initial = case(seed, "push-sa", agents, 30)
    theta, y = path_of(experiment)
    np.testing.assert_allclose(y.sum(axis=1), agents, atol=1e-12)
    before = np.concatenate([[initial], theta[:-1]]).mean(axis=1)
    moves = steps[:, None] * (np.einsum("tkl,tl->tk", a, before) + b.mean(axis=0))
    expected = initial.mean(axis=0) + moves.cumsum(axis=0)
    np.testing.assert_allclose((theta * y[..., None]).mean(axis=1), expected, atol=1e-10)
    assert plan(experiment).setup.communication.least_push_weights.min() == pytest.approx(y.min())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_agent_is_plain_stochastic_approximation(algorithm):
    experiment, _, _, steps, a, b, (theta,) = case(2, algorithm, 1, 50)
    for t, step in enumerate(steps):
        theta = theta + step * (a[t] @ theta + b[0, t])
    np.testing.assert_allclose(path_of(experiment)[0][-1, 0], theta, atol=1e-12)


@given(seeds, st.integers(2, 7), st.sampled_from(["balanced", "metropolis"]))
def test_doubly_stochastic_weights_keep_y_at_one(seed, agents, weights):
    experiment, graphs, *_ = case(seed, "push-sa", agents, 20)
    experiment["network"] = {"arcs": sum(graphs, []), "directed": weights == "balanced"}  # noqa: RUF017
    experiment["algorithm"]["weights"] = weights
    np.testing.assert_allclose(path_of(experiment)[1], 1, atol=1e-10)


def test_importance_sets_the_combination_that_is_solved():
    experiment, *_ = case(3, "push-sa", 3, 10)
    arrays = experiment["problem"]["file"]
    del arrays["replay"], experiment["step"], experiment["record"]
    experiment |= {"rounds": 100_000, "algorithm": {"importance": [7, 2, 1]}}
    law = dense.stationary(arrays["P"])
    offset = np.einsum("n,s,nsk->k", [0.7, 0.2, 0.1], law, arrays["b"])
    expected = np.linalg.solve(np.einsum("s,skl->kl", law, arrays["A"]), -offset)
    result = pushsa.run(experiment, "simulator")
    np.testing.assert_allclose(result.limit, expected, atol=1e-12)
    np.testing.assert_allclose(result.states["theta"][-1, 0], [expected] * 3, atol=0.02)
    assert abs(result.average_limit - expected).max() > 0.1


def test_a_given_gain_multiplies_the_drift_and_the_average_is_polyaks():
    experiment, _, weights, steps, a, b, initial = case(4, "push-sa", 3, 100)
    gain = np.array([[2.0, 0.5], [0.0, 1.0]])
    np.savetxt("gain.txt", gain)
    experiment["step"] |= {"gain": "gain.txt", "estimator": "average"}
    theta, _ = dense.trajectory(
        "push-sa", weights, lambda t, i, v: gain @ (a[t] @ v + b[i, t]), steps, initial
    )
    result = pushsa.run(experiment, "simulator")
    np.testing.assert_allclose(result.estimate, theta[10:].mean(axis=(0, 1)), atol=1e-12)
