"""Starting the real command, and looking at its processes from outside."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pushsa.inputs.loading import load_experiment
from pushsa.storage.saving import save_experiment


class Watched:
    def __init__(self, command, folder):
        self.began_at = time.monotonic()
        self.command = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        self.folder = folder

    def recorded_round(self):
        with suppress(FileNotFoundError, ValueError):
            return int((self.folder / "metrics.csv").read_text().splitlines()[-1].split(",")[0])
        return 0

    def await_round(self, round):
        """The seconds from the command's start until this round is recorded."""
        while self.recorded_round() < round:
            assert self.command.poll() is None, self.command.stderr.read().decode()
            time.sleep(0.01)
        return time.monotonic() - self.began_at

    def processes(self, role=None):
        listed = json.loads((self.folder / "processes.json").read_text())
        return [psutil.Process(each["pid"]) for each in listed if role in (None, each["role"])]


def _saved(experiment, folder):
    """As a user would have it: with a function's arcs as an edge table."""
    if function := experiment.network.function:
        rounds = range(experiment.network.period)
        rows = [f"{a},{b},{round}\n" for round in rounds for a, b in function(round)]
        (folder / "arcs.csv").write_text("".join(["source,target,round\n", *rows]))
        experiment = load_experiment(experiment, {"network.file": folder / "arcs.csv"})
    return save_experiment(experiment, folder)


@contextmanager
def watched(experiment, *options):
    """A run that is stopped on leaving, if it has not ended."""
    with tempfile.TemporaryDirectory() as scratch:
        file, folder = _saved(experiment, Path(scratch)), Path(scratch, "run")
        run = Watched(
            [sys.executable, "-m", "pushsa", "run", file, "--out", folder, *options], folder
        )
        try:
            yield run
        finally:
            run.command.terminate()
            run.command.communicate()
