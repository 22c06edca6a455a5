"""Real processes and sockets on this machine."""

import os
import resource
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import pushsa
from tests.model.test_known_answers import STATIONS, WIND_ANSWER
from tests.support.clusters import await_round
from tests.support.commands import command, command_json, finish, shared_data, start, wait_for
from tests.support.experiments import assert_same_bits, linear, write

pytestmark = pytest.mark.usefixtures("no_orphans")


def assert_matches_simulator(experiment, **options):
    cluster, simulator = (
        pushsa.run(experiment, on, **options) for on in ("processes", "simulator")
    )
    assert cluster.summary["recoveries"] == 0
    for name, array in cluster.states.items():
        np.testing.assert_allclose(array, simulator.states[name], rtol=1e-10, atol=1e-10)
    return cluster


def test_32_agents_on_a_changing_directed_graph():
    result = assert_matches_simulator(linear(32, network={"kind": "exponential"}, rounds=600))
    assert result.states["theta"].shape[1:] == (1, 32, 2)
    assert result.summary["mse"] < result.metrics["mse"][0] / 10


@pytest.mark.parametrize(
    "overrides",
    [
        {"replicas": 3, "problem.trace_decay": 0.5, "problem.samples": "independent"},
        {"network.kind": "gossip", "network.every": 3, "algorithm.name": "kushner-yin"},
        {"algorithm.importance": [1, 2, 3, 0], "step.size": 0.05, "step.estimator": "average"},
    ],
)
def test_td_on_processes_matches_the_simulator(overrides):
    assert_matches_simulator("boyan", overrides={"rounds": 1500, **overrides})


def test_block_size_changes_no_bit():
    experiment = linear(5, network={"kind": "random", "probability": 0.4}, replicas=2)
    experiment["step"] = {"size": 0.01, "gain": "newton", "estimator": "average"}
    sizes = ({}, {"block_rounds": 1}, {"block_rounds": 7, "checkpoint_rounds": 50})
    first, *others = (pushsa.run(experiment | {"cluster": size}) for size in sizes)
    for other in others:
        assert_same_bits(first, other)


def test_two_runs_at_once_keep_to_loopback_and_do_not_notice_each_other():
    file = write(linear(3, rounds=15_000))
    runs = [start("run", file, "--out", out) for out in "ab"]
    pids = await_round("a", 1)
    assert len(set(pids.values())) == 3 + 3
    sockets = [c for pid in pids.values() for c in psutil.Process(pid).net_connections("tcp")]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    for run in runs:
        finish(run)
    assert_same_bits(pushsa.load("a"), pushsa.load("b"))
    logs = {path.stem for path in Path("a/logs").iterdir()}
    assert logs >= {"coordinator", "oracle", "collector", "agent-0", "agent-2"}
    assert not Path("a/processes.json").exists()


@pytest.mark.parametrize("name", ["1", "collector"])
def test_a_pause_changes_nothing(name):
    file = write(linear(3, rounds=12_000, cluster={"liveness_s": 1}))
    run = start("run", file, "--out", "run")
    pid = await_round("run", 50)[name]
    os.kill(pid, signal.SIGSTOP)
    time.sleep(3)
    status = command_json("status", "run")
    os.kill(pid, signal.SIGCONT)
    finish(run)
    assert status["status"] == "running"
    if name == "1":
        assert status["notice"] == "Waiting for agent 1."
        assert any(line.startswith("agent 2 waits for agent 1") for line in status["waiting"])
    assert pushsa.load("run").summary["recoveries"] == 0
    assert_same_bits(pushsa.load("run"), pushsa.run(file))


def test_a_death_with_no_restart_left_ends_the_run_and_keeps_results():
    run = start("run", write(linear(3, rounds=10**7)), "cluster.restarts=0", "--out", "run")
    os.kill(await_round("run", 100)["2"], signal.SIGKILL)
    assert "Lost agent 2: it was killed by signal 9" in finish(run, 4).stderr
    result = pushsa.load("run")
    assert result.summary["status"] == "failed"
    assert result.metrics["round"].iloc[-1] == result.summary["rounds"] >= 100
    assert result.states["theta"].size


def test_a_process_that_never_answers_ends_the_run():
    run = start("run", write(linear(3, rounds=10**7)), "cluster.timeout_s=2", "--out", "run")
    os.kill(await_round("run", 100)["oracle"], signal.SIGSTOP)
    assert "No heartbeat from the oracle" in finish(run, 4).stderr


@pytest.mark.parametrize("victim", ["command", "launcher", "both"])
def test_killing_whoever_started_the_cluster_leaves_no_orphan(victim, no_orphans):
    run = start("run", write(linear(3, rounds=10**7)), "--out", "run")
    launcher = psutil.Process(await_round("run", 100)["0"]).parent()
    for process in {"command": [run], "launcher": [launcher], "both": [run, launcher]}[victim]:
        process.kill()
    finish(run, 4 if victim == "launcher" else -9)
    wait_for(lambda: not no_orphans())
    assert "pushsa resume run" in command("status", "run").stdout


def test_a_low_limit_on_open_files_is_raised_or_named():
    file = write(linear(64, rounds=20, step={"size": 0.1}))
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]

    def limit(*limits):
        return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)}

    assert "ulimit -n 240" in command("run", file, code=2, **limit(64, 64)).stderr
    assert not Path("runs").exists()
    assert command_json("run", file, **limit(64, hard))["rounds"] == 20
    assert command_json("run", file, **limit(240, 240))["recoveries"] == 0


def test_the_wind_stations_on_a_ring():
    problem = pushsa.regression(shared_data("wind.data"), ["Yr", "Mo"], STATIONS)
    result = assert_matches_simulator(pushsa.experiment(problem, "ring", 3000))
    assert (abs(result.estimate - WIND_ANSWER) < np.sqrt(10) * np.array([1.4, 0.02, 0.032])).all()
