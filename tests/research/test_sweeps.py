"""Sweeps, through the real command."""

import signal
from pathlib import Path

import pandas as pd
import pytest

import pushsa
from pushsa.sweeps.grid import parse_grid
from tests.support.commands import finish, invoke, start, wait_for
from tests.support.experiments import linear, write

pytestmark = pytest.mark.usefixtures("no_orphans")


def test_values_ranges_and_lists():
    grid = parse_grid(["seed=0..2,7", "step.size=0.1,1e-2", "a=[1,2],[3]", "b=x,'y,z'"])
    assert grid == {
        "seed": [0, 1, 2, 7],
        "step.size": [0.1, 0.01],
        "a": [[1, 2], [3]],
        "b": ["x", "y,z"],
    }


def test_a_sweep_survives_a_diverging_cell_and_skips_what_is_finished():
    sweep = "sweep", write(linear()), "algorithm.name=consensus,push-sa", "step.size=0.1,9"
    printed = invoke(*sweep, "seed=0..1").stdout
    assert "8 runs: 4 finished, 4 diverged" in printed
    folder = Path("runs/exp-sweep")
    stamps = {path: path.stat().st_mtime_ns for path in folder.glob("cells/*/summary.json")}

    assert "4 cells to run" in invoke(*sweep, "seed=0..2").stderr
    assert {path: path.stat().st_mtime_ns for path in stamps} == stamps
    table = pd.read_csv(folder / "table.csv").set_index(["algorithm.name", "step.size", "seed"])
    assert table.groupby("step.size")["status"].agg(set).tolist() == [{"finished"}, {"diverged"}]
    alone = pushsa.run("exp.toml", "simulator", overrides={"step.size": 0.1, "seed": 2})
    assert table["mse"]["push-sa", 0.1, 2] == pytest.approx(alone.summary["mse"], rel=1e-12)
    assert "Runs that did not finish" in (folder / "report.html").read_text()

    write(linear(seed=1))
    assert "has changed" in invoke(*sweep, "seed=0..2", "--out", folder, code=2).stderr


def test_an_interrupted_sweep_goes_on():
    sweep = "sweep", write(linear(64, rounds=400_000)), "seed=0..3", "--jobs", 1, "--out", "sweep"
    first = start(*sweep)
    wait_for(lambda: list(Path("sweep").glob("cells/seed=1/metrics.csv")))
    first.send_signal(signal.SIGINT)
    assert "run again, goes on" in finish(first, 130).stderr
    assert "done already" in invoke(*sweep).stderr
    assert pd.read_csv("sweep/table.csv")["rounds_done"].tolist() == [400_000] * 4


def test_a_value_that_looks_like_a_formula_stays_text():
    Path("=1+1.csv").write_text("source,target\n0,1\n1,0\n")
    pushsa.sweep(linear(2), {"network.file": ["=1+1.csv", "missing.csv"]}, out="sweep")
    table = pd.read_csv("sweep/table.csv")
    assert table["network.file"].tolist() == ["'=1+1.csv", "missing.csv"]
    assert table["status"].tolist() == ["finished", "refused"]
