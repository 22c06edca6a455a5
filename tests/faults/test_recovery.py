"""Killing real processes, and resuming."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

import pushsa
from tests.support.clusters import await_round, read
from tests.support.commands import command, finish, start, wait_for
from tests.support.experiments import assert_same_bits, linear, write

pytestmark = pytest.mark.usefixtures("no_orphans")

EXPERIMENT = linear(3, rounds=12000, cluster={"checkpoint_rounds": 400, "block_rounds": 100})


@pytest.fixture(scope="module")
def undisturbed():
    return pushsa.run(EXPERIMENT)


@pytest.mark.parametrize("name", ["1", "oracle", "collector", "coordinator"])
def test_killing_any_process_changes_no_bit(name, undisturbed):
    run = start("run", write(EXPERIMENT), "--out", "run")
    os.kill(await_round("run", 1000)[name], signal.SIGKILL)
    assert "Restarting it from the last checkpoint" in finish(run).stderr
    assert pushsa.load("run").summary["recoveries"] >= 1
    assert_same_bits(pushsa.load("run"), undisturbed)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_checkpoint_to_resume_from(number, undisturbed):
    run = start("run", write(EXPERIMENT), "cluster.checkpoint_rounds=9999", "--out", "my run")
    await_round("my run", 500)
    run.send_signal(number)
    assert "pushsa resume 'my run'" in finish(run, 130).stderr
    summary = pushsa.load("my run").summary
    assert summary["status"] == "interrupted"
    assert 500 <= summary["rounds"] == np.load("my run/checkpoint.npz")["round"] < 12000
    assert_same_bits(pushsa.resume("my run"), undisturbed)


def test_an_interrupted_simulation_resumes():
    file = write(linear(64, rounds=3_000_000))
    run = start("run", file, "--on", "simulator", "--out", "run")
    wait_for(lambda: read("run", "status.json"))
    run.send_signal(signal.SIGINT)
    finish(run, 130)
    assert_same_bits(pushsa.resume("run"), pushsa.run(file, "simulator"))


def test_the_loss_of_every_process_is_survived(undisturbed):
    run = start("run", write(EXPERIMENT), "--out", "run")
    await_round("run", 1000)
    doomed = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
    for process in doomed:
        process.kill()
    finish(run, -9)
    with Path("run/journal.bin").open("ab") as journal:
        journal.write(b"torn")
    command("resume", "run")
    assert_same_bits(pushsa.load("run"), undisturbed)


def test_a_file_that_cannot_grow_fails_cleanly_and_resumes(undisturbed):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (26_000, 26_000))

    failure = command("run", write(EXPERIMENT), "--out", "run", code=4, preexec_fn=limit).stderr
    assert "write the run folder" in failure
    assert "Traceback" not in failure
    assert_same_bits(pushsa.resume("run"), undisturbed)


@pytest.mark.parametrize("on", ["processes", "simulator"])
def test_a_full_disk_fails_cleanly_and_resumes(on, undisturbed):
    Path("disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", "disk"]
    if os.geteuid() or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("cannot mount a small disk")
    try:
        if on == "simulator":
            Path("disk/other").write_bytes(bytes(24_000))
        failure = command("run", write(EXPERIMENT), "--on", on, "--out", "disk/run", code=4).stderr
        assert "No space left" in failure
        assert "Traceback" not in failure
        subprocess.run(["mount", "-o", "remount,size=16m", "disk"], check=True)
        np.testing.assert_allclose(pushsa.resume("disk/run").estimate, undisturbed.estimate)
    finally:
        subprocess.run(["umount", "--lazy", "disk"], check=True)


def test_a_finished_run_extends_to_the_same_answer_as_a_long_one(undisturbed):
    pushsa.run(write(EXPERIMENT), out="run", overrides={"rounds": 2500})
    command("resume", "run", "rounds=12000")
    result = pushsa.load("run")
    np.testing.assert_array_equal(result.states["theta"][-1], undisturbed.states["theta"][-1])
    np.testing.assert_array_equal(result.estimate, undisturbed.estimate)
    assert result.metrics["round"].is_unique
    assert (result.summary["rounds"], result.summary["recoveries"]) == (12000, 0)
    assert "rounds = 12000" in Path("run/experiment.toml").read_text()


def test_resume_refuses_what_would_mix_two_runs():
    before = pushsa.run(write(EXPERIMENT), "simulator", out="run")
    for overrides, complaint in (({"seed": 1}, "cannot change"), ({"rounds": 10}, "already run")):
        with pytest.raises(pushsa.InputError, match=complaint):
            pushsa.resume("run", overrides=overrides)
    saved = Path("run/experiment.toml")
    original = saved.read_text()
    saved.write_text(original.replace("seed = 0", "seed = 1"))
    with pytest.raises(pushsa.InputError, match="not the one that this run began with"):
        pushsa.resume("run", overrides={"rounds": 13000})
    saved.write_text(original)
    write(linear(3, seed=1))
    with pytest.raises(pushsa.InputError, match=r"`problem\.file` has changed"):
        pushsa.resume("run", overrides={"rounds": 13000})
    assert pushsa.load("run").summary == before.summary


def test_a_running_folder_cannot_be_resumed():
    run = start("run", write(linear(2, rounds=10**7)), "--out", "run")
    await_round("run", 1)
    assert "using this folder" in command("resume", "run", code=2).stderr
    run.terminate()
    finish(run, 130)
