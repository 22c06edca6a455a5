"""Models that go wrong in silence elsewhere: each is solved, or refused with its cure."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pushsa
from pushsa.inputs.loading import parse_overrides
from tests.support.commands import command
from tests.support.experiments import linear, write


def weather(rows=2000, noise=1.0):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"pressure": rng.normal(1000, 6, rows), "wet": rng.uniform(0, 1, rows)})
    for site, slope in zip("abc", (0.2, 0.5, 0.8), strict=True):
        table[site] = 3 + slope * table["pressure"] - 2 * table["wet"] + rng.normal(0, noise, rows)
    return table


def test_column_stochastic_weights_are_refused_for_consensus():
    rows = "0,0,.5\n0,1,.5\n1,1,.2\n1,0,.4\n1,2,.4\n2,2,.7\n2,0,.3\n"
    Path("w.csv").write_text("source,target,weight\n" + rows)
    experiment = linear(3, network={"file": "w.csv"}, step={"size": 0.1})
    with pytest.raises(pushsa.InputError, match=r"into 0 sum to 1\.2\b.*never rescales"):
        pushsa.run(experiment | {"algorithm": {"name": "consensus", "weights": "file"}})
    result = pushsa.run(experiment | {"algorithm": {"weights": "file"}}, "simulator")
    np.testing.assert_allclose(result.states["y"][0], [1.2, 0.7, 1.1])


def test_stranded_nodes_are_named():
    network = {"arcs": [["a", "b"], ["b", "c"], ["c", "a"], ["c", "deaf"]]}
    with pytest.raises(pushsa.InputError, match=r'deaf cannot.*component = "largest"'):
        pushsa.run(linear(4, network=network))
    kept = linear(3, network=network | {"component": "largest"})
    assert pushsa.run(kept, "simulator").summary["agent_names"] == ["a", "b", "c"]


@pytest.mark.parametrize("on", ["simulator", "processes"])
def test_a_step_that_blows_up_stops_early_and_names_one_that_works(on, no_orphans):
    file = write(linear(rounds=1_000_000, step={"size": 5.0}))
    message = command("run", file, "--on", on, "--out", "run", code=3).stderr
    assert re.search(r"diverged in round \d\d?: the values of agent \d", message)
    summary = pushsa.load("run").summary
    assert (summary["status"], summary["estimate"]) == ("diverged", None)
    cure = parse_overrides(re.findall(r"step\.\w+=[\w.]*\w", message))
    result = pushsa.run(file, "simulator", overrides=cure)
    assert result.summary["mse"] < result.metrics["mse"][0] / 100


def test_divergence_between_records_is_traced_to_its_round():
    experiment = linear(rounds=100_000, step={"size": 3.0}, record={"rounds": [100_000]})
    rounds = []
    for on in ("simulator", "processes"):
        with pytest.raises(pushsa.DivergedError) as caught:
            pushsa.run(experiment, on)
        rounds.append(int(re.search(r"round (\d+)", str(caught.value))[1]))
    assert abs(rounds[0] - rounds[1]) <= 3


@pytest.mark.parametrize("agents", [16, 32])
def test_a_funnel_gets_the_right_answer_by_default(agents):
    result = pushsa.run(linear(agents, network={"kind": "funnel"}, rounds=50_000), "simulator")
    assert result.summary["weights"] == "balanced"
    np.testing.assert_allclose(result.estimate, result.limit, atol=0.02)
    assert result.summary["mse"] < 1e-3


def test_too_few_rounds_are_refused_with_the_number_needed():
    experiment = linear(12, network={"kind": "funnel"}, algorithm={"weights": "uniform"})
    with pytest.raises(pushsa.InputError, match="push weight") as caught:
        pushsa.run(experiment, "simulator")
    needed = int(re.search(r"rounds = (\d+)", str(caught.value))[1])
    result = pushsa.run(experiment | {"rounds": needed}, "simulator")
    np.testing.assert_allclose(result.estimate, result.limit, atol=0.05)


@pytest.mark.parametrize("order", ["random", "sequential"])
def test_regressors_in_raw_units_reach_least_squares(order):
    table = weather()
    design = np.column_stack([np.ones(len(table)), table["pressure"], table["wet"]])
    expected = np.linalg.lstsq(design, table[["a", "b", "c"]].mean(axis=1))[0]
    assert np.linalg.cond(design.T @ design) > 1e10
    problem = pushsa.regression(table, ["pressure", "wet"], ["a", "b", "c"], order=order)
    result = pushsa.run(pushsa.experiment(problem, "ring", 50_000), "simulator")
    np.testing.assert_allclose(result.limit, expected, rtol=1e-8)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design / len(table))) / 3 / 45_000)
    assert (abs(result.estimate - expected) < 4 * errors).all()


def test_identical_features_are_named():
    table = weather().assign(damp=lambda table: table["wet"])
    problem = pushsa.regression(table, ["wet", "pressure", "damp"], ["a", "b"])
    with pytest.raises(pushsa.InputError, match="columns wet, damp repeat"):
        pushsa.run(pushsa.experiment(problem, "ring", 50_000))


def test_consensus_and_push_sa_part_on_a_directed_graph():
    arcs = [[0, 1], [1, 2], [2, 0], [0, 2]]
    arrays = {"P": [[1.0]], "A": [[[-1.0]]], "b": np.reshape([0.0, 9.0, 18.0], (3, 1, 1))}
    experiment = {"rounds": 20_000, "problem": {"kind": "linear", "file": arrays}}
    for name, limit in (("push-sa", 9), ("consensus", 8), ("kushner-yin", 8)):  # π = (4, 2, 3) / 9
        keys = {"network": {"arcs": arcs}, "algorithm": {"name": name}}
        result = pushsa.run(experiment | keys, "simulator")
        np.testing.assert_allclose([*result.limit, *result.average_limit], [limit, 9])
        np.testing.assert_allclose(result.states["theta"][-1], limit, atol=0.01)


def test_a_chain_with_two_fates_is_refused():
    experiment = linear()
    experiment["problem"]["file"] |= {
        "P": [[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]],
        "start": [1, 0, 0],
    }
    with pytest.raises(pushsa.InputError, match="2 separate sets"):
        pushsa.run(experiment)
