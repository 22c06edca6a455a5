"""The forecast against a dense moment recursion, and against simulated replicas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pushsa
from pushsa.inputs import examples
from pushsa.prediction.forecast.dynamics import Dynamics
from pushsa.prediction.forecast.moments import Recursion
from pushsa.prediction.forecast.strided import strided_errors
from pushsa.prediction.forecast.strides import CannotStrideError
from tests.support import dense, moments
from tests.support.commands import invoke_json
from tests.support.experiments import linear, plan, write

ALGORITHMS = ["consensus", "kushner-yin", "push-sa"]
ARCS = [[0, 1], [1, 2], [2, 0], [0, 2]]


@given(
    st.integers(0, 2**32),
    st.sampled_from(ALGORITHMS),
    st.sampled_from(["markov", "iid", "private"]),
)
def test_it_equals_the_dense_recursion(seed, algorithm, kind):
    rng, rounds = np.random.default_rng(seed), 25
    agents = int(rng.integers(1, 5))
    arrays, graphs = dense.random_arrays(rng, agents), dense.random_period(rng, agents, 3)
    arrays["start"], initial = rng.dirichlet(np.ones(3)), rng.normal(size=(agents, 2))
    if kind == "iid":
        arrays["P"] = np.tile(arrays["start"], (3, 1))
    if kind == "private":
        arrays["A"] = arrays["A"] * rng.uniform(0.5, 1.5, (agents, 1, 1, 1))
    experiment = pushsa.experiment(
        pushsa.linear(**arrays, initial=initial.tolist()),
        {"function": graphs.__getitem__, "period": 3},
        rounds,
        algorithm=algorithm,
        step={"size": 0.3, "power": 0.7, "offset": 2},
    )
    found, limit = pushsa.forecast(experiment), pushsa.check(experiment).limit
    weights = [dense.uniform_weights(algorithm, agents, graphs[t % 3]) for t in range(rounds)]
    steps = 0.3 / (np.arange(rounds) + 2) ** 0.7
    mse, bias = moments.errors(algorithm, arrays, arrays["start"], weights, steps, initial, limit)
    assert found.method == "exact"
    np.testing.assert_allclose(found.mse, mse.mean(axis=1), rtol=1e-8)
    np.testing.assert_allclose(found.bias, (bias**2).sum(axis=1), rtol=1e-8)
    np.testing.assert_allclose(
        np.sum([found.bias, found.variance, found.disagreement], 0), found.mse
    )


def test_td_in_rank_one_form_equals_the_same_problem_written_out():
    rng = np.random.default_rng(0)
    p, phi, rewards = rng.dirichlet(np.ones(3), 3), rng.normal(size=(3, 2)), rng.normal(size=(3, 3))
    here, there = np.divmod(np.arange(9), 3)
    pairs = {
        "P": (there[:, None] == here) * p.ravel(),
        "A": np.einsum("xk,xl->xkl", phi[here], 0.9 * phi[there] - phi[here]),
        "b": rewards[:, here, None] * phi[here],
    }
    problem = pushsa.td(p, rewards, 0.9, features=phi, start=[1, 0, 0])
    experiment = pushsa.experiment(problem, ARCS, 40, step={"size": 0.05, "power": 0.1})
    weights, limit = (
        [dense.uniform_weights("push-sa", 3, ARCS)] * 40,
        pushsa.check(experiment).limit,
    )
    run = (here == 0) * p.ravel(), weights, 0.05 / np.arange(1, 41) ** 0.1, np.zeros((3, 2)), limit
    expected = moments.errors("push-sa", pairs, *run)[0].mean(axis=1)
    np.testing.assert_allclose(pushsa.forecast(experiment).mse, expected, rtol=1e-8)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_stability_the_floor_and_the_largest_stable_step(algorithm):
    experiment = linear(
        3, network={"arcs": ARCS}, algorithm={"name": algorithm}, step={"size": 0.2}
    )
    found, arrays = pushsa.forecast(experiment), experiment["problem"]["file"]
    w = dense.uniform_weights(algorithm, 3, ARCS)
    y = 3 * dense.stationary(w.T) if algorithm == "push-sa" else np.ones(3)

    def radius(step):
        return moments.spectral_radius(algorithm, arrays, w, y, step)

    assert found.stable
    assert found.spectral_radius == pytest.approx(radius(0.2), rel=1e-8)
    assert radius(0.999 * found.largest_stable_step) < 1 < radius(1.001 * found.largest_stable_step)
    assert found.floor == pytest.approx(found.mse[-1], rel=1e-8)
    wild = pushsa.forecast(experiment, overrides={"step.size": 1.1 * found.largest_stable_step})
    assert (wild.stable, wild.floor) == (False, None)


def test_the_rounds_needed_for_a_target():
    file = write(linear(step={"size": 2, "power": 1, "offset": 10}))
    needed = invoke_json("forecast", file, "--target-mse", 1e-4)["rounds_needed"]
    rounds = [int(0.99 * needed), needed]
    found = pushsa.forecast(file, overrides={"rounds": needed, "record.rounds": rounds})
    assert needed > 300
    assert found.mse[0] > 1e-4 >= found.mse[1]
    never = pushsa.forecast("floor", target_mse=1e-9)
    assert never.rounds_needed is None
    assert "does not settle below" in never.notes[0]


EVEN_NETWORKS = [
    {"kind": "ring"},
    {"kind": "ring", "directed": False},
    {"kind": "complete"},
    {"kind": "exponential"},
    {"kind": "gossip"},
    {"kind": "ring", "every": 3},
]


def strides_error(seed):
    """The largest in any part, against the exact mse. None if it would not stride."""
    rng = np.random.default_rng(seed)
    agents, size = int(rng.choice([1, 2, 3, 6, 9])), int(rng.integers(1, 4))
    arrays = dense.random_arrays(rng, agents, states=4, size=size)
    stay = rng.choice([0, 0.5, 0.95])
    chain, initial = stay * np.eye(4) + (1 - stay) * arrays["P"], rng.normal(size=(agents, size))
    keys = {"initial": (initial * rng.choice([0, 1, 30])).tolist()}
    if rng.random() < 0.5:
        problem = pushsa.linear(chain, arrays["A"], arrays["b"], **keys)
    else:
        features = rng.normal(size=(4, size)) / np.sqrt(size)
        problem = pushsa.td(chain, 5 * rng.normal(size=(agents, 4)), 0.8, features=features, **keys)
    steps = [None, {"size": 0.02}, {"size": 0.5, "power": 0.7, "offset": 20}]
    keys = {"algorithm": str(rng.choice(ALGORITHMS)), "step": steps[rng.integers(3)], "seed": seed}
    experiment = pushsa.experiment(problem, EVEN_NETWORKS[rng.integers(6)], 3000, **keys)
    dynamics = Dynamics(plan(experiment, skip_checks=True))
    try:
        found = np.array([*strided_errors(dynamics, dynamics.plan.records, 2.0)])
    except CannotStrideError:
        return None
    exact = np.array([*Recursion(dynamics).errors(dynamics.plan.records)])
    return (abs(found - exact)[:, 1:] / exact[:, 1:2]).max()


def test_strides_stay_within_1_percent_of_the_exact_recursion():
    errors = [error for seed in range(24) if (error := strides_error(seed)) is not None]
    assert len(errors) >= 12
    assert max(errors) < 0.01


def test_a_long_forecast_strides_and_says_so():
    found, exact = (pushsa.forecast("boyan", exact=each) for each in (False, True))
    assert (found.method, exact.method) == ("strided", "exact")
    assert "by strides" in repr(found)
    assert found.mse == pytest.approx(exact.mse, rel=0.01)
    needed = [pushsa.forecast("boyan", target_mse=0.002, exact=e).rounds_needed for e in (0, 1)]
    assert needed[0] == pytest.approx(needed[1], rel=0.02)


def distance_from_replicas(experiment, **overrides):
    """In standard errors, at the last round and at a tenth of it."""
    forecast = pushsa.forecast(experiment, overrides=overrides)
    # A forecast by moments is for this seed's graphs; a simulated one must not share its samples.
    seed = int(forecast.method == "simulation")
    replicas = {"replicas": 2000, "seed": seed, "record.max_megabytes": 1}
    errors = pushsa.run(
        experiment, "simulator", overrides=overrides | replicas, skip_checks=True
    ).states["replica_mse"]
    rows = [np.searchsorted(forecast.round, forecast.round[-1] / 10), -1]
    variance = errors.var(axis=1) / 2000 + np.square(forecast.standard_error or 0)
    return forecast, (abs(errors.mean(axis=1) - forecast.mse) / np.sqrt(variance))[rows].max()


@pytest.mark.parametrize(
    "overrides",
    [{}, {"network.kind": "random", "network.probability": 0.5, "algorithm.name": "consensus"}],
)
def test_it_agrees_with_replicas(overrides):
    forecast, distance = distance_from_replicas("boyan", rounds=2000, **overrides)
    assert (forecast.method, distance < 3) == ("exact", True)


def test_a_trace_is_simulated_and_says_so():
    forecast, distance = distance_from_replicas(
        "boyan", rounds=2000, **{"problem.trace_decay": 0.5}
    )
    assert (forecast.method, distance < 3) == ("simulation", True)
    assert "It is simulated, as the trace" in forecast.notes[0]
    assert len(forecast.standard_error) == len(forecast.round)


WITHOUT_LIMIT = {"baird", "cartpole", "pushsum", "trimmed"}
# Their forecasts are simulations themselves, which other tests hold to plain NumPy.
HELD_TO_NUMPY = {
    "absences",
    "decentralised-td",
    "liars",
    "push-pull",
    "quantised",
    "scafflsa",
    "tdc",
}


@pytest.mark.thorough
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", sorted({*examples.names()} - WITHOUT_LIMIT - HELD_TO_NUMPY))
def test_each_example_that_has_a_limit_agrees_with_2000_replicas(name):
    forecast, distance = distance_from_replicas(name)
    print(f"{name}: {forecast.method}, {distance:.2f} standard errors")
    assert distance < 3
