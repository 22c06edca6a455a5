"""Full disks, odd file systems, odd input and faults in the user's code get a message, or work."""

import errno
import fcntl
import os
import platform
import resource
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import pushsa
from tests.support.commands import ROOT, command_json, invoke, invoke_json
from tests.support.experiments import assert_same_bits, linear, write

FAULTY = """
from pathlib import Path
import pushsa

class Unready(pushsa.Rule):
    def start(self, theta):
        return Path("absent.txt").read_text()
    def combine(self, state, messages, weights, drift, step):
        return state

def source():
    with open("absent.txt"):
        while True:
            yield pushsa.Transition([1.0], [1.0])

def reward(agent, transition):
    return 1.0
"""
STREAM = {"kind": "stream", "source": "mine:source", "reward": "mine:reward"}
STREAM |= {"features": 1, "discount": 0.5}
FAULTS = {
    "start": linear(2, algorithm={"name": "mine:Unready"}, step={"size": 0.05}),
    "source": linear(problem=STREAM, network={"kind": "ring", "agents": 2}, step={"size": 0.05}),
}


@contextmanager
def limited(kind, most):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@pytest.mark.parametrize("room", [0, 1000])  # too little for experiment.toml, or for summary.json
def test_a_disk_that_fills_before_the_first_summary(room):
    run = "run", write(linear()), "--on", "simulator", "--out", "run"
    expected = pushsa.run("exp.toml", "simulator")
    with limited(resource.RLIMIT_FSIZE, room):
        message = invoke(*run, code=4).stderr
    assert "Cannot write the run folder" in message
    assert "give the same command again" in message
    assert "Give the command that began it again" in invoke("resume", "run", code=2).stderr
    invoke(*run)
    assert_same_bits(pushsa.load("run"), expected)


def test_a_users_own_experiment_is_not_taken_for_a_run_that_never_began():
    Path("mine").mkdir()
    Path("mine/experiment.toml").write_text("# mine")
    arguments = "run", write(linear()), "--on", "simulator", "--out", "mine"
    assert "not empty" in invoke(*arguments, code=2).stderr


def test_a_disk_that_is_full_when_a_resume_or_a_sweep_begins(no_orphans):
    pushsa.run(write(linear()), "simulator", out="run")
    for command in (("resume", "run", "rounds=400"), ("sweep", "exp.toml", "seed=1")):
        with limited(resource.RLIMIT_FSIZE, 0):
            assert "give the same command again" in invoke(*command, code=4).stderr
        invoke(*command)


def test_a_file_system_without_locks_is_refused_and_can_be_read(monkeypatch):
    flock = fcntl.flock
    shutil.copytree(ROOT / "tests/commands/format-1-study", "nfs")

    def only_elsewhere(descriptor, kind):
        if any(os.path.samestat(os.fstat(descriptor), p.stat()) for p in Path("nfs").rglob("*")):
            raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))
        flock(descriptor, kind)

    monkeypatch.setattr(fcntl, "flock", only_elsewhere)
    run = "run", write(linear()), "--on", "simulator", "--out"
    for command in ((*run, "nfs/run"), ("resume", "nfs/runs/killed")):
        assert "cannot lock a file" in invoke(*command, code=2).stderr
    assert pushsa.load("nfs/runs/killed").summary["rounds"] == 126
    invoke(*run, "here")
    invoke("resume", Path(shutil.copytree("nfs", "local"), "runs/killed"))


def test_a_caller_with_many_open_files(no_orphans):
    with limited(resource.RLIMIT_NOFILE, 2048), ExitStack() as files:
        for _ in range(1100):
            files.enter_context(Path(os.devnull).open())
        assert pushsa.run(linear(2)).summary["status"] == "finished"
        assert pushsa.sweep(linear(2), {"seed": [1]}).table["status"].tolist() == ["finished"]


@pytest.mark.parametrize(
    "line",
    [
        "seed=" + "[" * 1000 + "]" * 1000,
        "seed=" + "[" * 300 + "]" * 300,
        "seed=" + "{a=" * 1000 + "1" + "}" * 1000,
        "seed" + ".a" * 1000 + "=1",
    ],
    ids=["lists", "lists that parse", "tables", "dotted keys"],
)
def test_toml_that_is_nested_deeply(line):
    Path("deep.toml").write_text(line)
    assert "deep.toml: lists or tables are nested" in invoke("run", "deep.toml", code=2).stderr
    for command in ("run", "sweep"):
        assert "are nested" in invoke(command, write(linear()), line, code=2).stderr


def test_other_values_that_are_too_deep_or_too_long():
    for value in ("[" * 300 + "x" + "]" * 300, "9" * 5000):
        assert "No key takes" in invoke("run", "influence", f"seed={value}", code=2).stderr
    for name in ("summary.json", "sweep.json"):
        Path(name).write_text("[" * 100_000 + "]" * 100_000)
        assert f"{name}: the file is damaged" in invoke("report", ".", code=2).stderr


@pytest.mark.parametrize("how", ["simulator", "processes", "sweep"])
@pytest.mark.parametrize("function", FAULTS)
def test_a_missing_file_in_the_users_code_shows_its_traceback(function, how, no_orphans):
    Path("mine.py").write_text(FAULTY)
    file = write(FAULTS[function])
    command = ("sweep", file, "seed=1") if how == "sweep" else ("run", file, "--on", how)
    message = invoke(*command, code=4).stderr
    assert f"in {function}\n" in message
    assert "FileNotFoundError" in message
    assert "run folder" not in message
    assert "/pushsa/" not in message


def test_a_run_goes_on_once_the_users_file_is_there():
    Path("mine.py").write_text(FAULTY)
    arguments = "run", write(FAULTS["source"]), "--on", "simulator", "--out", "run"
    assert "pushsa resume run" in invoke(*arguments, code=4).stderr
    Path("absent.txt").touch()
    assert pushsa.resume("run").estimate == pytest.approx(2, abs=0.01)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an older x86 CPU")
def test_another_kind_of_cpu_gives_the_same_numbers_to_1e_10():
    older = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4"}
    words = "run", "boyan", "stop.samples=20_000", "tuning=online", "--on", "simulator"
    there = command_json(*words, env=os.environ | older)
    assert there["estimate"] == pytest.approx(invoke_json(*words)["estimate"], abs=1e-10, rel=0)


def test_a_file_that_the_users_code_leaves_open_is_written_out():
    noting = "notes = open('notes.txt', 'w')\nnotes.write('kept')\n"
    Path("mine.py").write_text(FAULTY.replace('Path("absent.txt").read_text()', "theta") + noting)
    command_json("run", write(FAULTS["start"]), "--on", "simulator")
    assert Path("notes.txt").read_text() == "kept"
