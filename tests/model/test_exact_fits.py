"""Tables and logs with no `rounds`, against statsmodels and a plain LSTD."""

from itertools import pairwise

import gymnasium
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import pushsa
from tests.support.learning import cut, lstd, pooled_fit, random_log


def fit(problem, on="simulator", **keys):
    return pushsa.run(pushsa.experiment(problem, **keys), on)


def bundled(name, target):
    table = getattr(sm.datasets, name).load_pandas().data
    table[target] = table[target] > 0 if name == "fair" else table[target]
    return table, [column for column in table if column != target], target


@pytest.mark.parametrize(
    ("family", "name", "target"),
    [
        ("gaussian", "longley", "TOTEMP"),
        ("binomial", "spector", "GRADE"),
        ("binomial", "fair", "affairs"),
        ("poisson", "randhie", "mdvis"),
        ("poisson", "cpunish", "EXECUTIONS"),
    ],
)
def test_sites_get_the_pooled_fit_and_its_robust_errors(family, name, target):
    table, features, target = bundled(name, target)
    result = fit(pushsa.regression(cut(table, 5), features, target, family=family))
    coefficients, errors = pooled_fit(table, features, target, family)
    np.testing.assert_allclose(result.estimate, coefficients, rtol=1e-7)
    np.testing.assert_allclose(result.standard_error, errors, rtol=1e-6)
    assert not np.diff(result.interval).any()


def test_processes_give_the_same_fit_and_every_agent_holds_it(no_orphans):
    table, features, target = bundled("spector", "GRADE")
    problem = pushsa.regression([*cut(table, 3), table[:0]], features, target, family="binomial")
    result = fit(problem, "processes")
    np.testing.assert_allclose(result.estimate, fit(problem).estimate, rtol=1e-10)
    np.testing.assert_allclose(result.states["theta"][-1, 0], [result.estimate] * 4, rtol=1e-7)
    assert "Used 32 rows." in result.summary["findings"]


def test_large_offsets_and_large_counts_lose_no_digits():
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2020, 3000)
    table = pd.DataFrame({f"p{n}": year**n for n in (1, 2, 3)})
    table["y"] = rng.poisson(np.exp(12 + np.sin(year / 9)))
    centred = np.vander(year - 2005, 4)
    for family, mean in (("gaussian", lambda s: s), ("poisson", np.exp)):
        found = fit(pushsa.regression(cut(table, 3), ["p1", "p2", "p3"], "y", family=family))
        kind = getattr(sm.families, family.capitalize())()
        expected = sm.GLM(table["y"], centred, kind).fit()
        np.testing.assert_allclose(mean(np.polyval(found.estimate[::-1], year)), expected.mu, 1e-6)
        assert found.estimate[3] == pytest.approx(expected.params.iloc[0], rel=1e-6)


def test_shared_rows_are_fitted_to_the_mean_target():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)), columns=[*"xabc"])
    result = fit(pushsa.regression(table, ["x"], [*"abc"]))
    expected = pooled_fit(table.assign(y=table[[*"abc"]].mean(axis=1)), ["x"], "y")
    np.testing.assert_allclose([result.estimate, result.standard_error], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("family", "change", "complaint"),
    [
        ("binomial", lambda t: t.assign(y=t.b > 0.2), "perfect separation: .*`b`"),
        ("binomial", lambda t: t.assign(c=t.c > 2, y=t.y | (t.c > 2)), "separation: `c` can"),
        ("poisson", lambda t: t.assign(c=t.c > 1, y=t.y & (t.c <= 1)), "separation: `c` can"),
        ("binomial", lambda t: t.assign(y=1), "every target is the same"),
        ("binomial", lambda t: t.assign(c=2 * t.a - 7), "`intercept`, `a`, `c` are collinear"),
        ("gaussian", lambda t: t.assign(c=t.a + t.b), "a, b, c repeat or depend"),
        ("poisson", lambda t: t.assign(b=0), "`b` is 0 in every row"),
        ("poisson", lambda t: t[:3], "3 complete rows, for 4 unknowns"),
        ("binomial", lambda t: t.assign(y=2 * t.y), "`y` is 2; a logistic regression needs"),
        ("poisson", lambda t: t.assign(y=t.a), "a Poisson regression needs counts"),
    ],
)
def test_data_with_no_one_fit_is_named(family, change, complaint):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=[*"abc"]).assign(
        y=rng.random(600) < 0.4
    )
    with pytest.raises(pushsa.InputError, match=complaint):
        fit(pushsa.regression(cut(change(table), 2), [*"abc"], "y", family=family))


@pytest.mark.parametrize("trace_decay", [0, 0.7])
def test_a_log_gives_lstd_with_ratios_and_both_kinds_of_ending(trace_decay):
    log = random_log(np.random.default_rng(0), 5000, agents=3)
    result = fit({"kind": "td", "log": log, "discount": 0.9, "trace_decay": trace_decay})
    np.testing.assert_allclose(result.estimate, lstd([log], 0.9, trace_decay), rtol=1e-9)
    assert (np.diff(result.interval) > 1e-3).all()


def test_a_table_reads_as_the_arrays_do_and_a_gap_ends_the_trace():
    log = random_log(np.random.default_rng(1), 400, agents=2)
    names = {"features": [*"abc"], "next_features": [*"ABC"], "rewards": ["north", "south"]}
    names |= {"terminated": "done", "truncated": "cut", "ratio": "rho"}
    table = pd.DataFrame(
        np.column_stack([log[key] for key in names]), columns=np.hstack([*names.values()])
    )
    table.loc[table.done > 0, [*"ABC"]] = np.nan
    table.loc[100, "north"] = np.nan
    table.astype({"done": bool}).to_csv("log.csv", index=False)
    result = fit({"kind": "td", "log": "log.csv", "discount": 0.9, "trace_decay": 0.7, **names})
    parts = [
        {key: array[rows] for key, array in log.items()} for rows in (slice(100), slice(101, None))
    ]
    np.testing.assert_allclose(result.estimate, lstd(parts, 0.9, 0.7), rtol=1e-9)
    assert result.summary["agent_names"] == ["north", "south"]


def test_a_logs_intervals_cover():
    rng = np.random.default_rng(2)
    limit = lstd([random_log(rng, 200_000)], 0.9, 0)
    found = [fit({"kind": "td", "log": random_log(rng, 2500), "discount": 0.9}) for _ in range(60)]
    low, high = np.array([each.interval for each in found]).T
    assert 0.88 <= ((limit >= low.T) & (limit <= high.T)).mean() <= 0.995


def mountain_car(steps, tilings=4, side=5):
    environment, rng = gymnasium.make("MountainCar-v0"), np.random.default_rng(0)
    state, rows = environment.reset(seed=0)[0], []
    for _ in range(steps):
        action = rng.integers(3) if rng.random() < 0.2 else 2 * int(state[1] >= 0)
        after, reward, ends, is_cut, _ = environment.step(action)
        rows.append([*state, *after, reward, ends, is_cut])
        state = environment.reset()[0] if ends or is_cut else after
    columns = np.array(rows, float)

    def tiles(states):
        unit = (states - [-1.2, -0.07]) / [1.8, 0.14]
        cells = [(unit * (side - 1) + n / tilings).astype(int) @ [side, 1] for n in range(tilings)]
        return np.hstack([np.eye(side**2)[cell] for cell in cells])

    here, there = (tiles(columns[:, first:end]) for first, end in pairwise([0, 2, 4]))
    rest = dict(zip(("rewards", "terminated", "truncated"), columns[:, 4:].T, strict=True))
    return {"features": here, "next_features": there, **rest}


def test_mountain_car_with_redundant_tiles_has_the_values_of_lstd():
    log = mountain_car(40_000)
    result = fit({"kind": "td", "log": log, "discount": 0.99})
    values = log["features"] @ lstd([log], 0.99, 0)
    np.testing.assert_allclose(log["features"] @ result.estimate, values, atol=1e-7)
    assert values.min() < -60
    unused = np.flatnonzero(~log["features"].any(axis=0))
    findings = " ".join(result.summary["findings"])
    assert f"No transition has θ[{unused[0]}]" in findings and "are redundant" in findings


@pytest.mark.parametrize(
    ("there", "discount", "named"),
    [([1, 0, 2], 0.9, "θ[2] open"), ([1, 0, 0], 1, "θ[0], θ[1] open")],
)
def test_features_that_leave_values_open_are_named(there, discount, named):
    log = {
        "features": np.eye(3)[[0, 1, 0]],
        "next_features": np.eye(3)[there],
        "rewards": [1, 2, 3],
    }
    result = fit({"kind": "td", "log": log, "discount": discount})
    assert named in " ".join(result.summary["findings"])
    assert result.interval is None


@pytest.mark.parametrize("keys", [{"replicas": 2}, {"batch": 8}, {"algorithm": "consensus"}])
def test_keys_that_an_exact_fit_would_ignore_are_refused(keys):
    table = pd.DataFrame({"x": [1, 2, 4], "y": [0, 1, 1]})
    with pytest.raises(pushsa.InputError, match="would do nothing"):
        fit(pushsa.regression([table, table], ["x"], "y"), **keys)
