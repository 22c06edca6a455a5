"""Watching a local cluster through its run folder."""

import json
from contextlib import suppress
from pathlib import Path

from tests.support.commands import wait_for


def read(folder, name):
    with suppress(FileNotFoundError):
        return json.loads(Path(folder, name).read_text())


def await_round(folder, round):
    """Wait until the run has recorded this round, and return each process's pid by name."""

    def pids():
        with suppress(FileNotFoundError, ValueError):
            last = Path(folder, "metrics.csv").read_text().splitlines()[-1]
            if int(last.partition(",")[0]) >= round:
                return {each["name"]: each["pid"] for each in read(folder, "processes.json") or ()}
        return None

    return wait_for(pids)
