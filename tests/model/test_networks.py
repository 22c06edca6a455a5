"""The built-in networks, their weights, and the influence that they give."""

import itertools
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from pushsa import InputError
from tests.support import dense
from tests.support.experiments import linear, setup_of


def matrices(network, agents, rounds=1, **algorithm):
    setup = setup_of(linear(agents, network=network, algorithm=algorithm))
    graphs = setup.communication.schedule().block(0, rounds)
    distinct = np.zeros((graphs.graph[-1] + 1, agents, agents))
    distinct[graphs.graph, graphs.target, graphs.source] = graphs.weight
    return distinct[graphs.of_round]


def arcs_of(matrix):
    return {(int(j), int(i)) for i, j in np.argwhere(matrix) if i != j}


@pytest.mark.parametrize(
    ("kind", "graph"),
    [
        ("ring", nx.cycle_graph(6, nx.DiGraph)),
        ("line", nx.path_graph(6)),
        ("star", nx.star_graph(5)),
        ("complete", nx.complete_graph(6)),
        ("grid", nx.convert_node_labels_to_integers(nx.grid_2d_graph(2, 3))),
        ("funnel", nx.DiGraph([(i, j) for i in range(6) for j in {0, (i + 1) % 6} - {i}])),
    ],
)
def test_fixed_kinds(kind, graph):
    for name in ("push-sa", "consensus"):
        (found,) = matrices({"kind": kind}, 6, name=name, weights="uniform")
        np.testing.assert_allclose(found, dense.uniform_weights(name, 6, graph.to_directed().edges))


@pytest.mark.parametrize("agents", [1, 2, 3, 7])
@pytest.mark.parametrize("kind", ["ring", "line", "star", "grid", "exponential", "gossip"])
def test_every_size_is_connected(kind, agents):
    union = matrices({"kind": kind}, agents, 200).sum(axis=0)
    assert nx.is_strongly_connected(nx.DiGraph(union))


def test_every_takes_the_graphs_in_turn_and_is_silent_between():
    found = matrices({"kind": "exponential", "every": 3}, 8, 10)
    hops = [{(b - a) % 8 for a, b in arcs_of(matrix)} for matrix in found]
    assert hops == [{1}, set(), set(), {2}, set(), set(), {4}, set(), set(), {1}]


def test_random_kinds_have_the_stated_law():
    present = matrices({"kind": "random", "probability": 0.3}, 5, 20_000) > 0
    np.testing.assert_allclose(present.mean(axis=0), 0.3 + 0.7 * np.eye(5), atol=0.015)
    present = matrices({"kind": "gossip"}, 5, 20_000) > 0
    assert (present.sum(axis=(1, 2)) == 7).all()
    np.testing.assert_allclose(present.mean(axis=0), 0.1 + 0.9 * np.eye(5), atol=0.01)


def test_metropolis_weights():
    expected = np.array([[2, 1, 0], [1, 1, 1], [0, 1, 2]]) / 3
    np.testing.assert_allclose(matrices({"kind": "line"}, 3, weights="metropolis")[0], expected)


@pytest.mark.parametrize(
    ("network", "weights", "complaint"),
    [
        ({"kind": "ring"}, "metropolis", "is one-way"),
        ({"kind": "random", "probability": 0.5}, "balanced", "random one-way arcs"),
        ({"function": lambda t: [(t, (t + 1) % 4)], "period": 4}, "balanced", "0 → 1 in round 0"),
        ({"kind": "ring"}, "file", "needs a network file"),
    ],
)
def test_undefined_weights_are_refused(network, weights, complaint):
    with pytest.raises(InputError, match=complaint):
        matrices(network, 4, weights=weights)


def test_influence_under_random_arcs_comes_from_the_exact_mean_weights():
    chances = {(0, 1): 0.9, (1, 2): 0.3, (2, 0): 0.5, (0, 2): 0.8, (1, 0): 0.1}
    rows = "".join(f"{a},{b},{p}\n" for (a, b), p in chances.items())
    Path("arcs.csv").write_text("source,target,probability\n" + rows)
    mean = np.zeros((3, 3))
    for there in itertools.product([False, True], repeat=5):
        chance = np.prod(np.where(there, [*chances.values()], 1 - np.array([*chances.values()])))
        mean += chance * dense.uniform_weights("consensus", 3, itertools.compress(chances, there))
    found = setup_of(linear(3, network={"file": "arcs.csv"}, algorithm={"name": "consensus"}))
    np.testing.assert_allclose(found.influence, dense.stationary(mean), atol=1e-12)


def test_influence_on_a_long_line_is_proportional_to_degree():
    found = setup_of(linear(10_000, network={"kind": "line"}, algorithm={"name": "consensus"}))
    np.testing.assert_allclose(found.influence * 29_998, [2, *[3] * 9_998, 2], rtol=1e-6)
