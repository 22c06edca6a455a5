"""The paper's claims, each shown by its example on real processes."""

import numpy as np
import pytest

import pushsa

pytestmark = pytest.mark.usefixtures("no_orphans")

SHORTER = {"rounds": 4000}


@pytest.mark.parametrize(("example", "limit"), [("influence", 106 / 19), ("average", 4)])
def test_the_limit(example, limit):
    result = pushsa.run(example, overrides=SHORTER)
    np.testing.assert_allclose(result.states["theta"][-1], limit, atol=0.3)
    assert result.interval[0, 0] < limit < result.interval[0, 1]


def late_slope(result):
    late = result.metrics[result.metrics["round"] >= 500]
    return np.polyfit(np.log(late["round"]), np.log(late["mse"]), 1)[0]


def test_the_error_falls_like_one_over_t():
    assert late_slope(pushsa.run("rate", overrides=SHORTER)) == pytest.approx(-1, abs=0.15)


def test_a_fixed_step_stops_at_the_forecast_floor():
    result = pushsa.run("floor", overrides=SHORTER)
    assert late_slope(result) == pytest.approx(0, abs=0.15)
    assert result.metrics["mse"][-40:].mean() == pytest.approx(
        pushsa.forecast("floor").floor, rel=0.1
    )


def test_agents_agree_and_never_settle_if_influence_keeps_shifting():
    result = pushsa.run("unsettled", overrides=SHORTER)
    rounds, theta = result.states["round"], result.states["theta"][:, 0, :, 0]
    assert np.ptp(theta[-1]) < 0.02
    # Agent 3 leads until round 1,023, and then agent 0: θ heads for one limit, and then the other.
    np.testing.assert_allclose(theta[rounds == 1000], 106 / 19, atol=0.4)
    np.testing.assert_allclose(theta[-1], 81 / 19, atol=0.4)
