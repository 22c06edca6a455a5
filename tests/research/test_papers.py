"""The examples that follow papers, against plain NumPy that draws its own samples."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import pushsa
from pushsa.examples import chains
from tests.support import dense

REPLICAS = 100


def run(example, **changes):
    changes = {"replicas": REPLICAS} | changes
    return pushsa.run(example, "simulator", overrides=changes, skip_checks=example == "tdc")


def walk(matrices, replicas=REPLICAS):
    """Yields each chain's state and the next, as (replica, chain). The first is stationary."""
    rng, ladder, chain = np.random.default_rng(5), matrices.cumsum(axis=2), range(len(matrices))
    laws = [abs(dense.stationary(matrix)) for matrix in matrices]
    here = np.transpose([rng.choice(len(law), replicas, p=law / law.sum()) for law in laws])
    while True:
        there = (ladder[chain, here, :-1] < rng.random((*here.shape, 1))).sum(axis=2)
        yield here, there
        here = there


def td_drift(arrays, here, there, theta):
    features, rewards = arrays["features"], arrays["rewards"]
    ahead = ((0.5 * features[there] - features[here]) * theta).sum(axis=2)
    return (rewards[range(len(rewards)), here] + ahead)[..., None] * features[here]


def td_equation(arrays):
    """Aθ + b = 0, averaged over the agents."""
    features, rewards = arrays["features"], arrays["rewards"]
    moves = np.broadcast_to(arrays["P"], (len(rewards), *arrays["P"].shape[-2:]))
    weighted = np.array([features.T * dense.stationary(matrix) for matrix in moves])
    matrix = (weighted @ (0.5 * moves @ features - features)).mean(axis=0)
    return matrix, (weighted @ rewards[..., None]).mean(axis=0)[:, 0]


def assert_same_error(result, theta, limit):
    np.testing.assert_allclose(result.limit, limit, atol=1e-9)
    errors = ((theta - limit) ** 2).sum(axis=2).mean(axis=1)
    noise = errors.std() * np.sqrt(2 / len(errors))
    assert noise < 0.12 * errors.mean()
    assert result.metrics["mse"].iloc[-1] == pytest.approx(errors.mean(), abs=3.5 * noise)


def grid_weights():
    links = nx.to_numpy_array(nx.grid_2d_graph(5, 6))
    weights = links / (1 + np.maximum.outer(links.sum(0), links.sum(0)))
    return weights + np.diag(1 - weights.sum(0))


def test_decentralised_td_with_thirty_agents():
    arrays, mix, theta = chains.thirty_agents(), grid_weights(), np.zeros((REPLICAS, 30, 10))
    for _, move in zip(range(3000), walk(arrays["P"][None]), strict=False):
        theta = mix @ theta + 0.01 * td_drift(arrays, *move, theta)
    result, (matrix, offset) = run("decentralised-td", rounds=3000), td_equation(arrays)
    assert_same_error(result, theta, np.linalg.solve(matrix, -offset))
    apart = ((theta - theta.mean(axis=1, keepdims=True)) ** 2).sum(axis=2).mean()
    assert result.metrics["disagreement"].iloc[-1] == pytest.approx(apart, rel=0.25)


def test_scafflsa_removes_the_bias_of_fedlsa():
    arrays, errors = chains.differing(), {}
    matrix, offset = td_equation(arrays)
    for corrects in (False, True):
        theta, control = np.zeros((2, REPLICAS, 10, 8))
        for t, move in zip(range(12_001), walk(arrays["P"]), strict=False):
            theta = theta + 0.01 * (td_drift(arrays, *move, theta) + control)
            if t % 500 == 0:
                mean = theta.mean(axis=1, keepdims=True)
                control = control + corrects * (mean - theta) / (0.01 * 500)
                theta = mean + 0 * theta
        result = run("scafflsa", rounds=12_001, **{"algorithm.options.corrects": corrects})
        assert_same_error(result, theta, np.linalg.solve(matrix, -offset))
        errors[corrects] = result.metrics["mse"].iloc[-1]
        after = result.metrics[result.metrics["round"] > 0]
        assert (after["round"] % 500 == 1).all() and (after["disagreement"] < 1e-20).all()
        assert after["messages"].iloc[-1] == 25 * 10 * 9
    assert errors[True] < errors[False] / 5


@pytest.mark.parametrize("method", ["td", "tdc"])
def test_tdc_settles_on_bairds_counterexample_where_td_runs_away(method):
    features, rng = chains.baird()["features"], np.random.default_rng(0)
    theta = np.tile([1.0, 1, 1, 1, 1, 1, 10, 1], (REPLICAS, 4, 1))
    w, there = 0 * theta, rng.integers(7, size=(REPLICAS, 4))
    for _ in range(1000):
        here, there = there, rng.integers(7, size=there.shape)
        now, ahead, ratio = features[here], features[there], 7 * (there == 6)[..., None]
        error = ((0.99 * ahead - now) * theta).sum(axis=2, keepdims=True)
        guess = (now * w).sum(axis=2, keepdims=True)
        theta = theta + 0.005 * ratio * (error * now - 0.99 * guess * ahead)
        w = w + (method == "tdc") * 0.05 * ratio * (error - guess) * now
        theta, w = ((each + np.roll(each, 1, axis=1)) / 2 for each in (theta, w))
    values = theta @ features.T  # which the features span, so the projection changes nothing
    last = run("tdc", **{"problem.method": method}).metrics.iloc[-1]
    assert last["value_error"] == pytest.approx((values**2).mean(), rel=0.15)
    assert last["mspbe"] == pytest.approx(((0.99 * values[..., 6:] - values) ** 2).mean(), rel=0.25)
    assert last["mspbe"] < 0.01 if method == "tdc" else last["mspbe"] > 100


def quantised(values, bits):
    """The middle of its cell, of 2^bits between the extremes."""
    reach = np.float32(abs(values).max(axis=-1, keepdims=True) + 1e-30).astype(float)
    cell = 2 * reach / 2**bits
    return np.clip(cell * (np.floor(values / cell) + 0.5), cell / 2 - reach, reach - cell / 2)


def test_the_error_against_the_bytes_of_quantised_messages():
    arrays, mix = chains.thirty_agents(), grid_weights() - np.eye(30)
    (matrix, offset), (theta, known) = td_equation(arrays), np.zeros((2, REPLICAS, 30, 10))
    gain = -np.linalg.inv(matrix)
    for t, move in zip(range(200), walk(arrays["P"][None]), strict=False):
        known = known + quantised(theta - known, 2)
        theta = theta + 2 / (t + 50) * td_drift(arrays, *move, theta) @ gain.T + 0.2 * mix @ known
    result = run("quantised", rounds=200)
    assert_same_error(result, theta, np.linalg.solve(matrix, -offset))
    assert result.metrics["bytes"].iloc[-1] == 200 * 98 * (4 + 3)  # the grid has 49 links


@pytest.mark.parametrize("bits", [1, 3, 16])
def test_quantised_messages_follow_their_recursion(bits):
    arrays = dense.random_arrays(np.random.default_rng(bits), 30, size=5, rounds=40)
    (theta, known), mix = np.zeros((2, 30, 5)), grid_weights() - np.eye(30)
    for x in arrays["replay"]:
        known = known + quantised(theta - known, bits)
        theta = theta + 0.1 * (theta @ arrays["A"][x].T + arrays["b"][:, x]) + 0.2 * mix @ known
    rule = {"name": "pushsa.examples.quantised:Quantised", "weights": "metropolis"}
    keys = {"algorithm": rule | {"options": {"bits": bits}}, "step": {"size": 0.1}}
    result = pushsa.run(pushsa.experiment(pushsa.linear(**arrays), "grid", 40, **keys), "simulator")
    np.testing.assert_allclose(result.states["theta"][-1, 0], theta, atol=1e-6)


def test_push_pull_follows_its_recursion_on_a_changing_one_way_graph():
    rng = np.random.default_rng(0)
    arrays, graphs = dense.random_arrays(rng, 5, rounds=60), dense.random_period(rng, 5, 3)
    Path("edges.csv").write_text(dense.edge_table(graphs))
    theta, tracker, before = np.zeros((3, 5, 2))
    for t, x in enumerate(arrays["replay"]):
        pull, push = (dense.uniform_weights(n, 5, graphs[t % 3]) for n in ("consensus", "push-sa"))
        theta = pull @ (theta + 0.05 * tracker)
        now = theta @ arrays["A"][x].T + arrays["b"][:, x]
        tracker, before = push @ tracker + now - before, now
    keys = {"algorithm": "pushsa.examples.push_pull:PushPull", "step": {"size": 0.05}}
    experiment = pushsa.experiment(pushsa.linear(**arrays), "edges.csv", 60, **keys)
    for on in ("simulator", "processes"):
        np.testing.assert_allclose(pushsa.run(experiment, on).states["theta"][-1, 0], theta)


def test_quantised_messages_refuse_a_graph_that_changes():
    with pytest.raises(pushsa.ClusterError, match="a graph that does not change"):
        pushsa.run("quantised", "simulator", overrides={"network": {"kind": "gossip"}})
