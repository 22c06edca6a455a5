"""What surrounds the rounds: checkpoints, the report, and `pushsa check`."""

import subprocess
import sys
import tempfile
import time
from functools import partial

from benchmarks.cluster import on_processes
from benchmarks.timing import heading, medians, row
from benchmarks.workload import Workload
from pushsa.inputs import examples
from pushsa.inputs.schema import ClusterKeys

_CHECKPOINT_S = ClusterKeys().checkpoint_s


def checkpoints():
    """At the default interval their cost is lost in the noise, so they come far more often here."""
    work, every = Workload(8, 4000), 20
    often = {"checkpoint_rounds": every, "block_rounds": every}
    clusters = {"with": often, "without": {"block_rounds": every}}
    rates = medians({name: partial(on_processes, work, cluster=c) for name, c in clusters.items()})
    each_s = every * (1 / rates["with"] - 1 / rates["without"])
    heading("Checkpoints, N = 8", "ms each", "share of the rate at the default interval")
    row(1e3 * each_s, f"{each_s / _CHECKPOINT_S:.2%}")


def _seconds(*arguments):
    began_at = time.monotonic()
    subprocess.run([sys.executable, *arguments], capture_output=True, check=False)
    return time.monotonic() - began_at


def _run_s(on, keeps):
    with tempfile.TemporaryDirectory() as folder:
        out = repr(folder if keeps else None)  # a run with no folder writes no report
        return _seconds(
            "-c",
            f"import pushsa; pushsa.run('boyan', {on!r}, out={out}, overrides={{'rounds': 5000}})",
        )


def report():
    heading("Boyan's chain, 5,000 rounds", "on", "seconds without the report", "with it")
    for on in ("simulator", "processes"):
        row(on, *medians({keeps: partial(_run_s, on, keeps) for keeps in (False, True)}).values())


def check():
    commands = {name: ("-m", "pushsa", "check", name) for name in examples.names()}
    commands[""] = "-c", "import pandas, scipy.linalg"
    seconds = medians({name: partial(_seconds, *words) for name, words in commands.items()})
    bare_s, slowest = seconds.pop(""), max(seconds, key=seconds.get)
    heading("pushsa check", "slowest example", "seconds", "to importing pandas and scipy.linalg")
    row(slowest, seconds[slowest], seconds[slowest] / bare_s)


def main():
    checkpoints()
    report()
    check()
