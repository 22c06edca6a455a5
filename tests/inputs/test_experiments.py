"""Bad input gets one message, with the file, the key and the cure, before anything is made."""

from pathlib import Path

import numpy as np
import pytest

from pushsa.inputs.loading import load_experiment
from pushsa_agent import limits
from tests.support.commands import command, invoke
from tests.support.experiments import linear, write


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        ("step.szie=0.1", "unknown key `szie`. Did you mean `size`?"),
        ("step.power=1", "`step.size` is missing"),
        ("step.size=-1", "`step.size` must be greater than 0"),
        ("step.size=nan", "`step.size` must be a finite number"),
        ("rounds=many", "`rounds` must be a valid integer"),
        ("network.rounds=5", "Move it above the first [table]"),
        ("network.kind=rign", "`network.kind` cannot be 'rign'. Choose from ring,"),
        ("network.kind=random", '`probability` and kind = "random" go together'),
        ("network.agents=5", "the problem has 4 agents and the network has 5"),
        ("problem.kind=liner", "Did you mean `linear`?"),
        ("algorithm.name=pushsa", "Did you mean `push-sa`?"),
        ("algorithm.name=nowhere:Rule", "No module named 'nowhere'"),
        ("algorithm.name=__main__:Rule", "defined in a notebook or a script"),
        ("algorithm.importance=[1,2]", "one for each of the 4 agents"),
        ("problem.initial=[1,2,3]", "`problem.initial` has shape (3,)"),
        ("record.rounds=[301]", "past the last round"),
        ("replicas=100001", "`replicas` must be less than or equal to 100000"),
        ("network.agents=1000001", "`network.agents` must be less than or equal to 1000000"),
    ],
)
def test_a_bad_key(overrides, complaint):
    message = invoke("run", write(linear()), overrides, code=2).stderr
    assert message.startswith("pushsa: exp.toml: ")
    assert complaint in message
    assert message.count("\n") == 1
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"P": np.full((3, 3), 0.3)}, "row 0 of `P` is not a probability law: it sums to 0.9"),
        ({"b": np.zeros((4, 3, 5))}, "`b` has shape (4, 3, 5), and must be (N, S=3, K=2)"),
        ({"A": np.full((3, 2, 2), np.nan)}, "`A`[0, 0, 0] is not a finite number"),
        ({"strat": np.ones(3)}, "Did you mean `start`?"),
        ({"replay": np.full(300, 3)}, "`replay`[0] is 3; states are 0 to 2"),
        ({"b": np.array([{}], object)}, "not a NumPy file of plain numeric arrays"),
    ],
)
def test_bad_arrays(arrays, complaint):
    experiment = linear()
    experiment["problem"]["file"] |= arrays
    message = invoke("run", write(experiment), code=2).stderr
    assert "problem.npz: " in message
    assert complaint in message


def test_the_real_command_prints_no_traceback():
    Path("exp.toml").write_text("rounds = 10\n[problem\n")
    message = command("run", "exp.toml", code=2).stderr
    assert "exp.toml: this is not valid TOML" in message
    assert "line 2" in message
    assert "Traceback" not in message


def test_a_missing_file_or_example():
    assert "Did you mean `frozenlake`?" in invoke("run", "frozenlak", code=2).stderr
    assert (
        "gone.npz: there is no such"
        in invoke("run", "boyan", "network.file=gone.npz", code=2).stderr
    )


def test_a_file_from_windows_reads_the_same():
    text = Path(write(linear())).read_text()
    Path("windows.toml").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert dict(load_experiment("windows.toml")) == dict(load_experiment("exp.toml"))


def test_paths_start_from_the_experiment(monkeypatch):
    file = Path(write(linear())).resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "This will run" in invoke("check", file).stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("network.agents=2000", "2,000 agents on one machine is past the limit of 1,024"),
        ("network.agents=200 network.kind=complete", "distinct arcs on one machine"),
        ("network.agents=100000 replicas=100000 --on simulator", "GB of memory"),
        ("network.agents=10000 network.kind=complete --on simulator", "arcs is past the limit"),
    ],
)
def test_past_a_limit(arguments, complaint):
    assert complaint in invoke("run", "frozenlake", *arguments.split(), code=2).stderr


def test_a_file_past_the_limit_is_not_read():
    with Path("huge.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    assert "past the limit" in invoke("run", "frozenlake", "network.file=huge.csv", code=2).stderr
