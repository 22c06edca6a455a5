"""A regression's figures, against statsmodels and plain least squares."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import pushsa
from benchmarks.efficiency import coverage_of
from tests.support.commands import invoke


def site(rng, rows, centre=0.0, slope=2.0):
    x = rng.normal(centre, 1, rows)
    return pd.DataFrame({"x": x, "y": 1 + slope * x + (1 + abs(x)) * rng.normal(size=rows)})


def sites(count=4):
    rng = np.random.default_rng(0)
    return [site(rng, 40 * (1 + i % 4), i % 5, 1 + 3 * i / count) for i in range(count)]


def on_sites(tables, network="ring", rounds=3000, **keys):
    return pushsa.experiment(pushsa.regression(tables, ["x"], "y"), network, rounds, **keys)


def fit(table, target, weights=1.0):
    return sm.WLS(target, sm.add_constant(table["x"]), weights).fit(cov_type="HC0")


@pytest.mark.parametrize("algorithm", ["push-sa", "consensus"])
def test_shared_rows_have_the_standard_errors_of_the_weighted_target(algorithm):
    rng = np.random.default_rng(0)
    table = site(rng, 300).assign(a=rng.normal(size=300), b=rng.exponential(size=300))
    problem = pushsa.regression(table, ["x"], ["y", "a", "b"])
    result = pushsa.run(pushsa.experiment(problem, "star", 3000, algorithm=algorithm), "simulator")
    expected = fit(table, table[["y", "a", "b"]] @ result.summary["influence"])
    np.testing.assert_allclose(result.standard_error, expected.bse, rtol=1e-9)
    np.testing.assert_allclose(result.limit, expected.params, rtol=1e-9)


@pytest.mark.parametrize("importance", [None, [1, 2, 3, 0.5]])
def test_own_rows_have_those_of_the_pooled_table(importance):
    result = pushsa.run(on_sites(sites(), algorithm={"importance": importance}), "simulator")
    pooled, counts = pd.concat(sites()), [len(each) for each in sites()]
    weights = np.repeat(np.divide(importance or counts, counts), counts)
    np.testing.assert_allclose(result.standard_error, fit(pooled, pooled.y, weights).bse, rtol=1e-9)


def test_the_table_keeps_the_confidence_interval_and_the_solvers_error_apart():
    pooled = pd.concat(sites())
    short, long = (pushsa.run(on_sites(sites(), rounds=n), "simulator") for n in (2000, 500_000))
    limits = long.table[["95% from", "95% to"]]
    np.testing.assert_allclose(limits, fit(pooled, pooled.y).conf_int(), atol=0.01)
    assert (long.table["solver's error"] < short.table["solver's error"] / 4).all()
    np.testing.assert_allclose(long.table["solver's error"], np.diff(long.interval)[:, 0] / 2)


def test_the_command_and_the_report_name_both(tmp_path):
    site(np.random.default_rng(0), 99).to_csv("t.csv")
    keys = "problem={kind='regression',file='t.csv',features=['x'],targets=['y']}"
    text = invoke(
        "run", "frozenlake", keys, "network.agents=1", "--on=simulator", "--out=run"
    ).stdout
    heading = "coefficient estimate robust s.e. 95% from 95% to solver's error θ*"
    assert " ".join(text.splitlines()[1].split()) == heading
    assert "robust (HC0) standard errors" in (tmp_path / "run/report.html").read_text()


def test_other_problems_have_no_standard_error():
    assert pushsa.run("average", "simulator").summary["standard_error"] is None


@pytest.mark.parametrize(("on", "rows"), [("simulator", "shared"), ("processes", "own")])
@pytest.mark.parametrize("kind", ["powers", "timestamp"])
def test_columns_of_nearly_one_direction_still_give_least_squares(kind, on, rows):
    rng = np.random.default_rng(0)
    u = rng.integers(-15, 16, 400) / 16
    columns = {"powers": (2000 + 16 * u[:, None]) ** [1, 2, 3, 4], "timestamp": 1.7e9 + u[:, None]}
    table = pd.DataFrame(columns[kind]).add_prefix("x")
    names, target = list(table), 3 + u + u**2 + rng.normal(size=400)
    table = table.assign(y=target, a=target + 1, b=target - 1)
    tables = (
        (table, names, ["a", "b"]) if rows == "shared" else ([table[:99], table[99:]], names, "y")
    )
    problem = pushsa.regression(*tables)
    result = pushsa.run(pushsa.experiment(problem, "ring", 10_000), on)
    fitted = result.estimate[0] + columns[kind] @ result.estimate[1:]
    expected = np.polynomial.Polynomial.fit(u, target, len(names))(u)
    np.testing.assert_allclose(fitted, expected, atol=0.1)


def test_a_hundred_sites_on_a_line_get_the_pooled_answer():
    result = pushsa.run(on_sites(sites(100), "line", replicas=100), "simulator")
    pooled = pd.concat(sites(100))
    np.testing.assert_allclose(result.estimate, fit(pooled, pooled.y).params, atol=0.003)
    assert coverage_of(result) > 0.9


@pytest.mark.parametrize(
    ("faults", "cut_off"),
    [
        ({"partitions": [{"rounds": [0, 10**6], "agents": ["3"]}]}, 1),
        ({"loss": 0.99}, 3),
        ({"loss": 0.3, "partitions": [{"rounds": [0, 1000], "agents": ["3"]}]}, 0),
    ],
)
def test_sites_that_cannot_reach_each_other_still_give_it_and_are_named(faults, cut_off):
    experiment = on_sites(sites(), "complete", links="lossy", faults=faults, replicas=200)
    result, pooled = pushsa.run(experiment, "simulator"), pd.concat(sites())
    np.testing.assert_allclose(result.estimate, fit(pooled, pooled.y).params, atol=0.01)
    assert coverage_of(result) > 0.9
    if cut_off == 1:
        assert "Cut off from the rest when the run ended: agent 3." in repr(result)
    assert min(len(result.summary["cut_off"]), 2) == min(cut_off, 2)


def test_an_average_that_is_not_centred_says_what_would_give_an_interval():
    step = {"size": 1, "power": 1, "offset": 100, "gain": "newton", "estimator": "average"}
    experiment = on_sites(sites(30), "line", step=step)
    assert 'estimator = "centred"' in pushsa.run(experiment, "simulator").summary["no_interval"]
    centred = pushsa.run(experiment, "simulator", overrides={"step.estimator": "centred"})
    assert centred.interval is not None
