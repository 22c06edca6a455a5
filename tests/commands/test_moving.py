"""A run goes on after it moves, with or without its data and code."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import pushsa
from tests.support.commands import invoke
from tests.support.experiments import assert_same_bits, linear, write

RULE = """
import pushsa

class Mixing(pushsa.Rule):
    def combine(self, state, messages, weights, drift, step):
        mixed = (weights[:, None, None] * messages).sum(axis=0)
        return mixed + step * drift(mixed)
"""
EXPERIMENT = linear(3, rounds=50, step={"size": 0.05}, algorithm={"name": "rule:Mixing"})


@pytest.fixture
def longer():
    """Makes old/runs/first, and gives what that run must come to when it is extended."""
    Path("old").mkdir()
    with chdir("old"):
        Path("rule.py").write_text(RULE)
        pushsa.run(write(EXPERIMENT), "simulator", out="runs/first")
        return pushsa.run("exp.toml", "simulator", overrides={"rounds": 100})


def goes_on(run, longer):
    assert "cannot be loaded" not in invoke("report", run).stderr
    assert_same_bits(pushsa.run(run, "simulator", overrides={"rounds": 100}), longer)
    assert_same_bits(pushsa.resume(run, overrides={"rounds": 100}), longer)


def test_a_run_moves_with_its_data_and_code_again_and_again(longer):
    Path("deep/down").mkdir(parents=True)
    Path("old").rename("deep/down/new")
    goes_on("deep/down/new/runs/first", longer)
    Path("deep/down/new").rename("newer")
    goes_on("newer/runs/first", longer)


def test_a_run_moves_alone(longer):
    Path("old/runs/first").rename("alone")
    goes_on("alone", longer)


def test_other_files_of_the_same_names_are_passed_over(longer):
    Path("old").rename("new")
    for place in ("old", "new/runs"):
        Path(place).mkdir(exist_ok=True)
        with chdir(place):
            write(linear(3, seed=1))
            Path("rule.py").write_text(RULE.replace("step *", "2 * step *"))
    goes_on("new/runs/first", longer)


def test_files_that_moved_apart_are_named_until_their_places_are_written_in(longer):
    Path("old/runs/first").rename("run")
    old, new = Path("old").resolve(), Path("old").rename("new").resolve()
    saved = Path("run/experiment.toml")
    for key, tail in (("problem.file", '/problem.npz"'), ("code", '"')):
        message = invoke("resume", "run", "rounds=100", code=2).stderr
        assert f"(`{key}`) is gone" in message
        assert message.startswith(f"pushsa: {saved}:")
        saved.write_text(saved.read_text().replace(f"{old}{tail}", f"{new}{tail}"))
    goes_on("run", longer)


def test_a_package_moves_too(no_orphans):
    Path("old/moving_rules").mkdir(parents=True)
    Path("old/moving_rules/__init__.py").write_text(RULE)
    with chdir("old"):
        experiment = write(EXPERIMENT | {"algorithm": {"name": "moving_rules:Mixing"}})
        pushsa.run(experiment, "simulator", out="run")
    Path("old").rename("new")
    pushsa.resume("new/run", overrides={"rounds": 60})
    assert f'code = "{Path("new").resolve()}"' in Path("new/run/experiment.toml").read_text()


def test_a_sweep_moves_with_its_data(longer, no_orphans):
    sweep = "sweep", "exp.toml", "seed=0,1", "--jobs", 1
    with chdir("old"):
        invoke(*sweep)
    shutil.move("old", "new")
    with chdir("new"):
        assert "2 done already" in invoke(*sweep).stderr
        invoke("report", "runs/exp-sweep")
        cell = pushsa.resume("runs/exp-sweep/cells/seed=0", overrides={"rounds": 100})
    np.testing.assert_array_equal(cell.estimate, longer.estimate)
