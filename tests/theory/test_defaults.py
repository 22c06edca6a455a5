"""The default step is efficient and its intervals cover: a seeded sample of the benchmarks."""

import numpy as np
import pytest

import pushsa
from benchmarks import efficiency, robustness
from benchmarks.families import FAMILIES
from tests.support import dense
from tests.support.experiments import linear, setup_of


def test_the_efficient_covariance_is_the_sum_over_all_lags():
    experiment = linear()
    arrays, found = experiment["problem"]["file"], setup_of(experiment)
    law = dense.stationary(arrays["P"])
    noise = arrays["A"] @ found.limit + arrays["b"].mean(axis=0)
    lags = [(noise.T * law) @ np.linalg.matrix_power(arrays["P"], k) @ noise for k in range(200)]
    inverse = np.linalg.inv(np.tensordot(law, arrays["A"], 1))
    expected = inverse @ (sum(lags) + sum(lags).T - lags[0]) @ inverse.T
    np.testing.assert_allclose(
        found.equation.efficient_covariance(found.influence), expected, atol=1e-12
    )


@pytest.mark.parametrize(
    "name",
    [
        "FrozenLake, one-way ring of 8",
        "Boyan λ = 0.5, unbalanced, consensus",
        "gridworld, random one-way arcs, 0.1",
        "γ = 0.99, one-way ring of 30",
    ],
)
def test_the_estimate_is_efficient_and_its_intervals_cover(name):
    found = efficiency.measure(efficiency.pairs()[name], replicas=400, rounds=30_000)
    assert 0.8 < found.ratio < 1.3
    assert 0.92 < found.coverage < 0.98
    assert found.agents_mse < 2 * found.efficient_mse


@pytest.mark.parametrize("family", FAMILIES)
def test_random_problems_end_near_their_limit_at_the_rounds_given_or_asked(family):
    assert max(robustness.trial(family, seed, replicas=2).distance for seed in range(3)) < 6


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ({"size": 0.1}, 'needs estimator = "average"'),
        ({"size": 0.1, "estimator": "average"}, "power is above 0.5"),
        ({"size": 0.01, "power": 1, "estimator": "average"}, "settles too slowly"),
    ],
)
def test_an_interval_that_cannot_be_trusted_is_not_given(step, reason):
    result = pushsa.run(linear(step=step), "simulator")
    assert result.interval is None
    assert reason in result.summary["no_interval"]
