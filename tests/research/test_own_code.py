"""A rule or a problem in the user's own file, and sites with their own rows."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pushsa
from tests.support.clusters import await_round
from tests.support.commands import finish, invoke, start
from tests.support.experiments import linear

CARELESS = """
import numpy as np
import pushsa

class Careless(pushsa.Rule):
    def combine(self, state, messages, weights, drift, step):
        messages *= weights[:, None, None]
        weights[:] = state[:] = 0
        mixed = messages.sum(axis=0)
        return mixed + step * drift(mixed)

class Level(pushsa.CustomProblem):
    names = ["level"]
    def sample(self, previous, rng):
        return rng.normal(size=1)
    def drift(self, agent, samples, theta):
        return agent + samples - theta

class Scribbler(Level):
    def drift(self, agent, samples, theta):
        samples += agent
        theta -= samples
        return -theta

class Broken(Level):
    def drift(self, agent, samples, theta):
        return theta + 1 // (agent - 2)
"""


def own(name, **keys):
    Path("mine.py").write_text(CARELESS)
    problem = {"kind": "python", "factory": f"mine:{name}"}
    return pushsa.experiment(problem, "ring", 200, agents=3, step={"size": 0.1}, **keys)


@pytest.mark.parametrize(
    ("example", "key", "name"),
    [("trimmed", "algorithm.name", "TrimmedMean"), ("tracking", "problem.factory", "Tracking")],
)
def test_a_copied_example_runs_with_replicas_and_survives_a_kill(example, key, name, no_orphans):
    Path("mine.py").write_text(invoke("examples", f"{example}.py").stdout)
    changes = {key: f"mine:{name}", "replicas": 3, "rounds": 3000, "cluster.checkpoint_rounds": 100}
    run = start("run", example, *(f"{k}={v}" for k, v in changes.items()), "--out", "run")
    os.kill(await_round("run", 200)["oracle"], signal.SIGKILL)
    finish(run)
    result, simulated = pushsa.load("run"), pushsa.run(example, "simulator", overrides=changes)
    assert result.summary["recoveries"] == 1
    np.testing.assert_allclose(result.states["theta"], simulated.states["theta"], atol=1e-10)


def test_a_trimmed_mean_withstands_the_faulty_sensor():
    assert pushsa.run("trimmed", "simulator").estimate == pytest.approx(3.5, abs=1)
    plain = pushsa.run("trimmed", "simulator", overrides={"algorithm.name": "consensus"})
    assert plain.estimate == pytest.approx(1015 / 6, rel=0.05)


@pytest.mark.parametrize("on", ["simulator", "processes"])
def test_callbacks_may_change_their_arguments(on, no_orphans):
    careless = pushsa.run(own("Scribbler", algorithm="mine:Careless"), on)
    careful = pushsa.run(own("Level", algorithm="consensus"), "simulator")
    np.testing.assert_allclose(careless.states["theta"], careful.states["theta"], atol=1e-12)


@pytest.mark.parametrize("on", ["simulator", "processes"])
def test_a_callback_that_raises_shows_its_traceback_and_agent(on, no_orphans):
    with pytest.raises(pushsa.ClusterError, match=r"(?s)agent 2:.*mine\.py.*ZeroDivisionError"):
        pushsa.run(own("Broken"), on)


def test_sites_with_their_own_rows_reach_pooled_least_squares():
    rng, sites = np.random.default_rng(0), {}
    for site, (rows, centre) in {"oslo": (40, 0), "lyon": (400, 2), "pisa": (150, -1)}.items():
        x = rng.normal(centre, 1, rows)
        sites[site] = pd.DataFrame({"x": x, "y": centre**2 + x + rng.normal(size=rows)})
        sites[site].loc[centre + 2, "y"] = np.nan
        sites[site].to_csv(f"{site}.csv", index=False)
    pooled = pd.concat(sites).dropna()
    problem = pushsa.regression([f"{site}.csv" for site in sites], ["x"], "y")
    result = pushsa.run(pushsa.experiment(problem, "ring", 100_000), "simulator")
    np.testing.assert_allclose(result.limit, np.polyfit(pooled["x"], pooled["y"], 1)[::-1])
    np.testing.assert_allclose(result.states["theta"][-1, 0], [result.limit] * 3, atol=0.03)
    assert result.summary["agent_names"] == list(sites)
    assert result.summary["notes"][0] == "Used 39 of the 40 rows of oslo.csv; 1 lack a value."


def test_a_private_matrix_gives_the_solution_of_the_summed_equation():
    arrays = {"P": [[1.0]], "A": -np.reshape([1.0, 2, 5], (3, 1, 1, 1)), "b": np.ones((3, 1, 1))}
    experiment = linear() | {"problem": pushsa.linear(**arrays), "rounds": 100_000}
    np.testing.assert_allclose(pushsa.run(experiment, "simulator").estimate, 3 / 8, atol=1e-4)


def test_independent_samples_divide_the_error_by_the_number_of_agents():
    keys = {"rounds": 2000, "replicas": 2000}
    shared, independent = (
        pushsa.forecast("independent", overrides=keys | {"problem.samples": samples})
        for samples in ("shared", "independent")
    )
    assert shared.efficient_mse / independent.efficient_mse == pytest.approx(16)
    assert shared.mse[-1] / independent.mse[-1] == pytest.approx(16, rel=0.15)
