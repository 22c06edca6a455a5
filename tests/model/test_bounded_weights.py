"""Changing one-way graphs, on which the paper's weights drain some agents."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pushsa
from benchmarks.efficiency import alternating_stars, random_arcs
from tests.support import dense
from tests.support.experiments import assert_same_bits, linear, setup_of, simulated

BOUNDED = {"weights": "bounded"}


def bounded_matrices(agents, graphs):
    y = np.ones(agents)
    for arcs in graphs:
        present = dense.adjacency(agents, arcs)
        limits = (y - 0.25) / present.sum(axis=0), ((2 - y) / present.sum(axis=1))[:, None]
        matrix = (present - np.eye(agents)) * np.minimum(*limits) / y
        matrix += np.diag(1 - matrix.sum(axis=0))
        y = matrix @ y
        yield matrix


@given(st.integers(0, 2**32), st.integers(2, 7), st.integers(1, 9), st.booleans())
def test_a_run_is_push_sa_with_the_stated_weights(seed, agents, period, compiled):
    rng = np.random.default_rng(seed)
    graphs, arrays = dense.random_period(rng, agents, period), dense.random_arrays(rng, agents)
    x = arrays["replay"] = rng.integers(3, size=60)
    network = {"function": graphs.__getitem__, "period": period}
    experiment = linear(network=network, algorithm=BOUNDED, step={"size": 0.05}, rounds=60)
    experiment["problem"]["file"] = arrays
    theta, y = dense.trajectory(
        "push-sa",
        bounded_matrices(agents, (graphs[t % period] for t in range(60))),
        lambda t, i, at: arrays["A"][x[t]] @ at + arrays["b"][i, x[t]],
        [0.05] * 60,
        np.zeros((agents, 2)),
    )
    found = simulated(experiment, compiled).readings[60]
    np.testing.assert_allclose(found.theta[:, 0], theta[-1], atol=1e-12)
    np.testing.assert_allclose(found.push_weight, y[-1], atol=1e-12)
    assert 0.25 - 1e-12 < y.min() <= y.max() < 2 + 1e-12


@pytest.mark.parametrize("links", ["reliable", "lossy"])
@pytest.mark.parametrize("network", [alternating_stars(8), random_arcs(0.1)])
def test_they_are_the_default_and_every_agent_gets_the_answer(network, links):
    faults = {"faults": {"loss": 0.2}} if links == "lossy" else {}
    experiment = linear(8, network=network, rounds=3000, links=links, **faults)
    result = pushsa.run(experiment, "simulator")
    assert result.summary["weights"] == "bounded"
    np.testing.assert_allclose(result.estimate, result.limit, atol=0.04)
    assert abs(result.states["theta"][-1] - result.limit).max() < 0.15
    found = pushsa.check(experiment)
    assert (found.ok, found.min_push_weight) == (True, 0.25)


def test_processes_agree_with_the_simulator_and_go_on_to_the_same_bits(no_orphans):
    experiment = linear(6, network=random_arcs(0.1) | {"every": 2}, rounds=601, algorithm=BOUNDED)
    experiment |= {"step": {"size": 0.05}, "record": {"rounds": [301]}}
    whole = pushsa.run(experiment)
    pushsa.run(experiment, out="run", overrides={"rounds": 301})
    with np.load("run/checkpoint.npz") as saved:
        np.testing.assert_allclose(saved["source.push_weights"], whole.states["y"][0])
    assert_same_bits(pushsa.resume("run", overrides={"rounds": 601}), whole)
    simulation = pushsa.run(experiment, "simulator")
    np.testing.assert_allclose(simulation.states["theta"], whole.states["theta"], atol=1e-10)


def test_the_forecast_follows_them():
    experiment = linear(network=alternating_stars(4), algorithm=BOUNDED, rounds=400)
    experiment |= {"step": {"size": 0.03}, "replicas": 4000, "record": {"every": 1}}
    forecast, result = pushsa.forecast(experiment), pushsa.run(experiment, "simulator")
    assert forecast.method == "exact"
    np.testing.assert_allclose(forecast.mse, result.metrics["mse"], rtol=0.06)
    assert forecast.floor == pytest.approx(np.mean(forecast.mse[-20:]), rel=0.01)


def test_the_papers_weights_are_refused_with_a_cure_that_works():
    experiment = linear(8, network=alternating_stars(8, 50), algorithm={"weights": "uniform"})
    with pytest.raises(pushsa.InputError, match="a push weight falls to") as caught:
        pushsa.run(experiment, "simulator")
    assert "Set rounds" not in str(caught.value)
    cure = re.search(r'(algorithm.weights) = "(\w+)"', str(caught.value))
    assert pushsa.check(experiment, overrides={cure[1]: cure[2]}).ok


def test_consensus_has_no_push_weight_to_bound():
    with pytest.raises(pushsa.InputError, match="is for push weights"):
        setup_of(linear(algorithm=BOUNDED | {"name": "consensus"}))
