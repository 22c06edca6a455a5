"""`pushsa check`: its figures against other libraries, and what it refuses."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pushsa
from tests.support import dense
from tests.support.commands import invoke, invoke_json
from tests.support.experiments import linear, write


def marks(found):
    return {
        each.name.split(",")[0]: each.status for each in found.findings if each.status != "holds"
    }


@given(st.integers(0, 2**32), st.integers(2, 6), st.integers(1, 6))
def test_the_window_and_the_diameter(seed, agents, period):
    graphs = dense.random_period(np.random.default_rng(seed), agents, period)

    def unions(length):
        for first in range(period):
            graph = nx.empty_graph(agents, nx.DiGraph)
            graph.add_edges_from(arc for t in range(length) for arc in graphs[(first + t) % period])
            yield graph

    window = next(n for n in range(1, 9) if all(map(nx.is_strongly_connected, unions(n))))
    network = {"function": graphs.__getitem__, "period": period}
    found = pushsa.check(linear(agents, network=network, step={"size": 0.1}))
    assert (found.window, found.diameter) == (window, max(map(nx.diameter, unions(window))))


def test_the_figures_of_stability_and_mixing():
    experiment = linear(step={"size": 1e-4})
    arrays, found = experiment["problem"]["file"], pushsa.check(experiment)
    law = dense.stationary(arrays["P"])
    a = np.tensordot(law, arrays["A"], 1)
    lyapunov = np.kron(a.T, np.eye(2)) + np.kron(np.eye(2), a.T)
    gammas = np.linalg.eigvalsh(np.linalg.solve(lyapunov, -np.eye(2).ravel()).reshape(2, 2))
    assert [found.gamma_min, found.gamma_max] == pytest.approx(gammas)
    assert found.margin == pytest.approx(-np.linalg.eigvals(a).real.max())
    assert f"τ(α) = {dense.mixing_time(arrays, 1e-4)} " in found.findings[3].text


def test_the_json_of_a_sound_experiment():
    found = invoke_json("check", "influence")
    wanted = {"ok": True, "hurwitz": True, "connected": True, "window": 1, "problems": []}
    assert found.items() >= (wanted | {"names": ["0"], "min_push_weight": 1}).items()
    assert found["influence"] == pytest.approx(np.array([2, 3, 6, 8]) / 19)
    assert found["limit"] + found["average_limit"] == pytest.approx([106 / 19, 4])


def test_what_dooms_a_run_exits_with_2():
    found = invoke_json("check", "baird", code=2)
    assert (found["ok"], found["hurwitz"], found["limit"]) == (False, False, None)
    split = write(linear(network={"arcs": [[0, 1], [1, 0], [1, 2], [2, 1], [2, 3]]}))
    assert "FAIL  Connectivity: " in invoke("check", split, code=2).stdout
    assert "rounds are too few" in invoke("check", "frozenlake", "rounds=100", code=2).stderr


def test_what_only_voids_a_theorem_still_runs():
    periodic = linear()
    periodic["problem"]["file"]["P"] = np.roll(np.eye(3), 1, axis=1)
    for experiment, name in (
        (periodic, "Assumption 3"),
        ("floor", "Assumption 5"),
        ("unsettled", "Assumption 6"),
        (linear(network={"kind": "gossip"}), "Connectivity"),
    ):
        found = pushsa.check(experiment)
        assert (found.ok, marks(found)) == (True, {name: "voids"})


@pytest.mark.parametrize(("kind", "algorithm"), [("exponential", "push-sa"), ("grid", "consensus")])
def test_10000_agents_need_no_square_array(kind, algorithm):
    experiment = linear(10_000, network={"kind": kind}, algorithm={"name": algorithm})
    tracemalloc.start()
    found = pushsa.check(experiment)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.ok
    assert sum(found.influence) == pytest.approx(1)
    assert peak_bytes < 10_000**2  # not even of single bytes
