"""Sweeps, through the real command."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import pushsa
from pushsa.sweeps.fingerprints import Fingerprints
from pushsa.sweeps.grid import parse_grid
from tests.support.commands import ROOT, finish, invoke, start, wait_for
from tests.support.experiments import linear, write

pytestmark = pytest.mark.usefixtures("no_orphans")

SCRIPT = """
import pushsa

print("the script runs")
TARGET = {target}

class Level(pushsa.CustomProblem):
    names = ["level"]
    def sample(self, previous, rng):
        return rng.normal(size=1)
    def drift(self, agent, samples, theta):
        print("a worker prints")
        return TARGET + samples - theta

experiment = pushsa.experiment(Level, "ring", 5, agents=2, step=dict(size=0.1))
print(*pushsa.sweep(experiment, dict(seed=[0]), out="sweep").table["status"])
"""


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


def test_a_worker_that_dies_fails_its_own_cell_alone():
    class Dying(pushsa.Rule):
        def combine(self, *_):
            os.kill(os.getpid(), signal.SIGKILL)

    grid = {"algorithm.name": [Dying, "push-sa", "consensus"]}
    table = pushsa.sweep(linear(2, step={"size": 0.1}), grid, jobs=1).table
    assert table["status"].tolist() == ["failed", "finished", "finished"]
    assert table["reason"][0] == "Its process was killed by signal 9."


def test_the_workers_of_a_killed_sweep_stop_at_a_checkpoint(no_orphans):
    sweep = start("sweep", write(linear(rounds=10**9)), "seed=0", "--out", "sweep")
    wait_for(lambda: list(Path("sweep").glob("cells/seed=0/metrics.csv")))
    sweep.kill()
    finish(sweep, -signal.SIGKILL)
    wait_for(lambda: not no_orphans())
    assert pushsa.load("sweep/cells/seed=0").summary["status"] == "interrupted"


def test_a_script_needs_no_main_guard_and_an_edit_to_its_code_is_noticed():
    def run_script(target, code=0):
        Path("script.py").write_text(SCRIPT.format(target=target))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return finish(subprocess.Popen([sys.executable, "script.py"], **pipes), code)

    first, again = run_script(1.0), run_script(1.0)
    assert first.stdout == again.stdout == "the script runs\nfinished\n"
    assert "a worker prints" in first.stderr
    assert "a worker prints" not in again.stderr
    assert "its code has changed" in run_script(2.0, code=1).stderr


def test_a_sweep_of_release_0_1_0_continues():
    shutil.copytree(ROOT / "tests/commands/format-1-sweep", ".", dirs_exist_ok=True)
    stored = {path: path.read_bytes() for path in Path("sweep").glob("cells/*/*")}
    sweep = "sweep", "exp.toml", "algorithm.name=push-sa,halfway:Halfway", "seed=0,1"
    printed = invoke(*sweep, "--jobs", 1, "--out", "sweep")
    assert "2 done already" in printed.stderr
    assert "4 runs: 4 finished" in printed.stdout
    assert {path: path.read_bytes() for path in stored} == stored


def test_data_in_memory_keeps_its_fingerprint_of_release_0_1_0():
    table = pd.DataFrame({"x": [0.0, 1.0], "a": [1.0, 3.0], "b": [2.0, 5.0]})
    regression = pushsa.regression(table, ["x"], ["a", "b"]), nx.Graph([("a", "b")])
    arrays = pushsa.linear(np.eye(1), -np.ones((1, 1, 1)), np.ones((2, 1, 1))), [(0, 1), (1, 0)]
    found = [Fingerprints().of(pushsa.experiment(*each, 10))[:16] for each in (regression, arrays)]
    assert found == ["81139f415035433e", "e7c6326dd1716290"]


def test_seeds_of_a_tuned_run_differ_in_length_and_are_drawn_together():
    experiment = linear(rounds=None, stop={"half_width": 0.02}, tuning="online")
    found = pushsa.sweep(experiment, {"seed": range(6)}, out="sweep")
    assert found.table["rounds_done"].nunique() > 1
    assert found.plot().lines[0].get_xdata().max() <= found.table["rounds_done"].min()
