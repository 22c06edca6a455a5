"""Answers from the literature, and from other solvers."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import pushsa
from tests.support.commands import shared_data
from tests.support.experiments import setup_of, simulated

STATIONS = ["RPT", "VAL", "ROS", "KIL", "SHA", "BIR", "DUB", "CLA", "MUL", "CLO", "BEL", "MAL"]
WIND_ANSWER = [13.457861, -0.03968527, -0.07286417]


def td(rounds=1, agents=1, **problem):
    network = {"kind": "ring", "agents": agents}
    return {"rounds": rounds, "problem": {"kind": "td", **problem}, "network": network}


@pytest.mark.parametrize("trace_decay", [0, 0.5, 1])
def test_boyans_chain(trace_decay):
    result = pushsa.run("boyan", "simulator", overrides={"problem.trace_decay": trace_decay})
    np.testing.assert_allclose(result.limit, [-24, -16, -8, 0], atol=1e-10)
    np.testing.assert_allclose(result.estimate, result.limit, atol=0.3)


def test_the_random_walk():
    rewards = np.zeros((1, 7, 7))
    rewards[0, 5, 6] = 1
    arrays = {"P": (np.eye(7, k=1) + np.eye(7, k=-1)) / 2, "rewards": rewards}
    arrays |= {"terminal": np.isin(range(7), [0, 6]), "start": np.eye(7)[3]}
    found = setup_of(td(file=arrays, discount=1))
    assert found.problem.names == ["1", "2", "3", "4", "5"]
    np.testing.assert_allclose(found.limit, np.arange(1, 6) / 6, atol=1e-12)


def test_the_gridworld():
    top_row = [3.3090, 8.7893, 4.4276, 5.3224, 1.4922]
    np.testing.assert_allclose(setup_of("gridworld").limit[:5], top_row, atol=5e-5)


def test_bairds_counterexample():
    values = np.sort(np.linalg.eigvals(setup_of("baird").equation.matrix).real)
    np.testing.assert_allclose(values[-3:], [0, 0.022178, 0.23925], atol=5e-6)
    with pytest.raises(pushsa.InputError, match="not Hurwitz"):
        pushsa.run("baird", "simulator")
    result = pushsa.run("baird", "simulator", skip_checks=True)
    assert result.limit is None
    assert abs(result.estimate).max() > 50


@pytest.mark.parametrize(
    ("environment", "states", "state", "value", "digits"),
    [("FrozenLake-v1", 11, "0", 0.00447726, 8), ("CliffWalking-v1", 37, "36", -150.8961, 4)],
)
def test_gymnasium_values(environment, states, state, value, digits):
    found = setup_of(td(environment=environment, discount=0.9, agents=5))
    assert len(found.problem.names) == states
    assert round(found.limit[found.problem.names.index(state)], digits) == value


def test_taxi_under_a_given_policy_matches_value_iteration():
    name = next(name for name in gymnasium.registry if name.startswith("Taxi-"))
    table = gymnasium.make(name).unwrapped.P
    policy = np.random.default_rng(0).dirichlet(20 * np.ones(6), 500)
    pd.DataFrame(policy, columns=list("SNEWPD")).to_csv("policy.csv", index=False)
    onward, reward, ends = np.array([[table[s][a][0][1:] for a in range(6)] for s in range(500)]).T
    value = np.zeros(500)
    for _ in range(400):
        value = (policy.T * (reward + 0.9 * (1 - ends) * value[onward])).sum(axis=0)
    found = setup_of(td(environment=name, discount=0.9, policy_file="policy.csv", agents=3))
    assert len(found.problem.names) == 400
    np.testing.assert_allclose(found.limit, value[[int(n) for n in found.problem.names]], atol=1e-7)


@pytest.mark.parametrize("compiled", [True, False])
def test_the_trace_is_cleared_at_an_episodes_end(compiled):
    arrays = {
        "P": np.eye(3, k=1),
        "rewards": [[0, 1, 0]],
        "terminal": [0, 0, 1],
        "start": [1, 0, 0],
    }
    experiment = td(3, file=arrays, discount=0.9, trace_decay=1) | {"step": {"size": 0.1}}
    readings = simulated(experiment, compiled).readings
    np.testing.assert_allclose(readings[2].theta[0, 0], [0.09, 0.1], atol=1e-15)
    # A trace left over would move the second entry as well.
    arrays["rewards"] = [[1, 1, 0]]
    readings = simulated(experiment, compiled).readings
    change = readings[3].theta[0, 0] - readings[2].theta[0, 0]
    assert change[0] > 0.05
    assert change[1] == 0


def test_td_lambda_with_features_has_the_textbook_limit():
    rng = np.random.default_rng(0)
    p, phi, rewards = rng.dirichlet(np.ones(6), 6), rng.normal(size=(6, 3)), rng.normal(size=(2, 6))
    weighted = phi.T * np.linalg.matrix_power(p, 200)[0] @ np.linalg.inv(np.eye(6) - 0.54 * p)
    expected = np.linalg.solve(weighted @ (np.eye(6) - 0.9 * p) @ phi, weighted @ rewards.mean(0))
    arrays = {"P": p, "rewards": rewards, "features": phi}
    result = pushsa.run(td(200_000, 2, file=arrays, discount=0.9, trace_decay=0.6), "simulator")
    np.testing.assert_allclose(result.limit, expected, atol=1e-12)
    np.testing.assert_allclose(result.estimate, expected, atol=0.03)


def wind(kind, **keys):
    problem = pushsa.regression(shared_data("wind.data"), ["Yr", "Mo"], STATIONS)
    return pushsa.experiment(problem, kind, 30_000, **keys)


@pytest.mark.parametrize("kind", ["ring", "funnel"])
def test_the_wind_stations(kind):
    result = pushsa.run(wind(kind), "simulator")
    np.testing.assert_allclose(result.limit, WIND_ANSWER, rtol=1e-7)
    assert (abs(result.estimate - WIND_ANSWER) < [1.4, 0.02, 0.032]).all()
    assert "6,546 of the 6,574 rows" in result.summary["notes"][0]


def test_air_quality_matches_least_squares():
    file = shared_data("AirQualityUCI.csv")
    table = pd.read_csv(file, sep=";", decimal=",")
    features, sensors = ["T", "RH", "AH"], [name for name in table if name.startswith("PT08")]
    rows = table[features + sensors].replace(-200, np.nan).dropna()
    design = np.column_stack([np.ones(len(rows)), rows[features]])
    expected = np.linalg.lstsq(design, rows[sensors].mean(axis=1))[0]
    problem = pushsa.regression(file, features, sensors, missing=[-200])
    result = pushsa.run(pushsa.experiment(problem, "ring", 1_000_000), "simulator")
    np.testing.assert_allclose(result.limit, expected, rtol=1e-10)
    influence = design @ np.linalg.inv(design.T @ design / len(rows))
    residual = (rows[sensors].mean(axis=1) - design @ expected).to_numpy()
    errors = (influence * residual[:, None]).std(axis=0) / np.sqrt(900_000)
    assert (abs(result.estimate - expected) < 4 * errors).all()
