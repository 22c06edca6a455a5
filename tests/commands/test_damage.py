"""A stored run with damaged files: the damage is named, and the cure that is offered works."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import pushsa
from pushsa.storage import disk
from pushsa.storage.journal import Journal
from pushsa.storage.writer import RunWriter
from tests.support.commands import ROOT, invoke
from tests.support.experiments import assert_same_bits, linear, write

SMALL = linear(3, rounds=200, replicas=2, record={"points": 5})
# The mean of the agents' last θ, when 0.1.0 itself resumes each of its unfinished runs.
UNFINISHED = {
    "interrupted": [1.1517556380214127, 1.9604098896457238],
    "killed": [1.1517556380214127, 1.9604098896457238],
    "lossy": [1.032896105229036, 1.752708457183143],
}


@pytest.fixture
def sound():
    return pushsa.run(write(SMALL), "simulator", out="run")


def flip(path, byte, bit=0):
    content = bytearray(Path(path).read_bytes())
    content[byte] ^= 1 << bit
    Path(path).write_bytes(content)


def zero(path, byte):
    with Path(path).open("r+b") as file:
        file.seek(byte)
        file.write(bytes(512))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def follow(message):
    """Give the command with which a message ends."""
    return invoke(*shlex.split(message.rpartition(": pushsa ")[2]))


def format_1(name):
    """A run that 0.1.0 wrote; the unfinished ones in /home/ada/study, beside their data."""
    if name == "finished":
        return Path(shutil.copytree(ROOT / "tests/commands/format-1", "run"))
    return Path(shutil.copytree(ROOT / "tests/commands/format-1-study", "study"), "runs", name)


def test_a_flip_anywhere_in_the_journal_is_found(sound):
    for byte in range(Path("run/journal.bin").stat().st_size):
        if byte < 600 or byte % 13 == 0:
            flip("run/journal.bin", byte, byte % 8)
            with pytest.raises(disk.DamageError, match=r"journal\.bin: the file is damaged"):
                list(Journal(Path("run")).entries())
            flip("run/journal.bin", byte, byte % 8)


def test_a_flip_in_any_byte_of_the_checkpoint_is_found_or_harmless(sound):
    path, found = Path("run/checkpoint.npz"), 0
    arrays = disk.read_arrays(path)
    for byte in range(path.stat().st_size):
        flip(path, byte, byte % 8)
        try:
            np.testing.assert_equal(disk.read_arrays(path), arrays)
        except disk.DamageError:
            found += 1
        flip(path, byte, byte % 8)
    assert found > sum(array.nbytes for array in arrays.values())


@pytest.mark.parametrize("harm", [flip, zero])
@pytest.mark.parametrize("name", ["journal.bin", "checkpoint.npz"])
def test_a_damaged_run_is_not_resumed_and_its_results_stay(sound, name, harm):
    harm(f"run/{name}", 1000 if name == "journal.bin" else 190)
    before, named = contents("run"), f"run/{name}: the file is damaged"
    assert named in invoke("resume", "run", "rounds=400", code=2).stderr
    assert contents("run") == before
    assert_same_bits(pushsa.load("run"), sound)
    assert named in invoke("report", "run").stderr

    message = invoke("resume", "run", code=2).stderr
    follow(f"{message} --on simulator --out again")
    assert_same_bits(pushsa.load("again"), sound)


def test_a_killed_run_is_not_read_from_a_damaged_journal():
    run = format_1("killed")
    zero(run / "journal.bin", 1000)
    for command in ("resume", "report", "status"):
        assert "journal.bin: the file is damaged" in invoke(command, run, code=2).stderr


@pytest.mark.parametrize("tail", [b"torn", bytes(512), b"\xff" * 512])
def test_a_torn_tail_is_no_damage(sound, tail):
    with Path("run/journal.bin").open("ab") as journal:
        journal.write(tail)
    assert "damaged" not in invoke("report", "run").stderr
    longer = pushsa.resume("run", overrides={"rounds": 400})
    np.testing.assert_array_equal(longer.estimate, pushsa.run("run", "simulator").estimate)


def test_damage_during_a_cluster_run_is_named_by_the_collector(sound, monkeypatch, no_orphans):
    summary = RunWriter.summary

    def after_the_checks(writer):
        monkeypatch.setattr(RunWriter, "summary", summary)
        flip("run/journal.bin", 1000)
        return summary(writer)

    monkeypatch.setattr(RunWriter, "summary", after_the_checks)
    message = invoke("resume", "run", "rounds=400", "--on", "processes", code=2).stderr
    assert "journal.bin: the file is damaged" in message
    assert "Traceback" not in message + Path("run/logs/collector.log").read_text()


def test_a_deployed_collector_refuses_a_damaged_folder(sound):
    invoke("deploy", "exp.toml", "--to", "hosts", "--address", "127.0.0.1:7470", "--out", "hosts")
    flip("run/journal.bin", 1000)
    message = invoke("collector", "hosts/collector.toml", "--out", "run", code=2).stderr
    assert "journal.bin: the file is damaged" in message
    assert "another --out" in message


def test_states_are_written_again_from_the_journal(sound):
    zero("run/states.npz", 1000)
    message = invoke("report", "run", code=2).stderr
    assert "states.npz: the file is damaged" in message
    follow(message)
    assert_same_bits(pushsa.load("run"), sound)


def test_metrics_are_read_and_written_again_from_the_journal(sound):
    before = Path("run/metrics.csv").read_text()
    edit("run/metrics.csv", "\n100,", "\n101,")
    assert_same_bits(pushsa.load("run"), sound)
    message = invoke("report", "run").stderr
    assert "metrics.csv: the file is damaged" in message
    follow(message.splitlines()[0])
    assert Path("run/metrics.csv").read_text() == before


@pytest.mark.parametrize(
    ("old", "new"),
    [('"rounds": 200', '"rounds": 201'), ("checksum", "checksun"), ('"format": 2', '"format": 3')],
)
def test_a_changed_summary_is_named_and_the_run_can_be_repeated(sound, old, new):
    edit("run/summary.json", old, new)
    with pytest.raises(pushsa.InputError, match=r"summary\.json: the file is damaged") as raised:
        pushsa.load("run")
    follow(f"{raised.value} --on simulator --out again")
    assert_same_bits(pushsa.load("again"), sound)


def test_files_that_a_power_cut_empties_stop_nothing():
    run = format_1("killed")
    for name in ("status.json", "metrics.csv"):
        (run / name).write_bytes(bytes(512))
    assert "checkpoint is at round 112" in invoke("status", run).stdout
    assert pushsa.load(run).records["round"][-1] == 126
    assert pushsa.resume(run).summary["rounds"] == 200


def test_a_sweep_repeats_a_damaged_cell_and_keeps_the_old_one(no_orphans):
    sweep = "sweep", write(SMALL), "seed=0,1", "--jobs", 1, "--out", "sweep"
    invoke(*sweep)
    sound = pushsa.load("sweep/cells/seed=1")
    edit("sweep/cells/seed=1/summary.json", "finished", "finishee")
    assert "Run the same sweep again" in invoke("report", "sweep", code=2).stderr
    assert "1 cell to run" in invoke(*sweep).stderr
    assert_same_bits(pushsa.load("sweep/cells/seed=1"), sound)
    assert Path("sweep/damaged/seed=1-1/journal.bin").exists()

    edit("sweep/sweep.json", '"seed": 1', '"seed": 3')
    for command in (sweep, ("report", "sweep")):
        assert "sweep.json: the file is damaged" in invoke(*command, code=2).stderr


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_of_format_1_opens_untouched_and_goes_on(name):
    run = format_1(name)
    before, stored = contents(run), pushsa.load(run)
    assert contents(run) == before
    assert (stored.summary["rounds"], stored.records["round"][-1]) == (126, 126)
    assert stored.states["theta"].shape == (len(stored.records["round"]), 2, 3, 2)

    resumed = pushsa.resume(run)
    assert resumed.summary["format"] == 2
    paths = resumed.states["theta"]
    np.testing.assert_array_equal(paths[: len(stored.states["theta"])], stored.states["theta"])
    np.testing.assert_allclose(paths[-1].mean(axis=(0, 1)), UNFINISHED[name], rtol=1e-10)
    flip(run / "journal.bin", 72)  # the lowest bit of a time, which only a checksum vouches for
    assert "in the entry at byte 0" in invoke("resume", run, code=2).stderr


@pytest.mark.parametrize("name", ["journal.bin", "experiment.toml", "summary.json"])
def test_a_migration_may_stop_at_any_file(name, monkeypatch):
    run, replace = format_1("interrupted"), Path.replace
    stored = pushsa.load(run)

    def crashing(draft, target):
        if target.name == name:
            raise KeyboardInterrupt
        return replace(draft, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", crashing)
        invoke("resume", run, code=130)
    assert pushsa.load(run).summary == stored.summary
    assert_same_bits(pushsa.load(run), stored)
    afresh = pushsa.run(run, "simulator")
    np.testing.assert_allclose(pushsa.resume(run).estimate, afresh.estimate, atol=1e-10)


@pytest.mark.parametrize("field", ["metrics", "replica_mse", "total", "theta", "push_weight"])
def test_damage_in_any_field_of_format_1_is_found(field):
    run = format_1("finished")
    entry = list(Journal(run).entries())[-5]
    start = (run / "journal.bin").read_bytes().index(entry.metrics.tobytes())
    start += sum(each.nbytes for each in entry[: entry._fields.index(field)])
    flip(run / "journal.bin", start + 6, 1)
    assert "the file is damaged" in invoke("resume", run, "rounds=400", code=2).stderr


def test_format_1_goes_on_once_its_edited_metrics_are_deleted():
    run = format_1("interrupted")
    edit(run / "metrics.csv", "\n100,", "\n101,")
    assert "If it was edited, delete it" in invoke("resume", run, code=2).stderr
    (run / "metrics.csv").unlink()
    assert 100 in pushsa.resume(run).records["round"]
