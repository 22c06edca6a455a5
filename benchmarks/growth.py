"""Time and memory at the usual size and at ten times that. Each figure comes from a new process."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import pushsa
from benchmarks.timing import heading, row
from benchmarks.workload import STEP, Workload
from pushsa.inputs.schema import Dialect
from pushsa_agent.readers.tables import read_table

# Records and kept states have limits of their own, which would hide the growth.
_FEW_RECORDS = {"points": 10, "max_megabytes": 1}
_COLUMNS = list("abcdef")


def on_exponential(agents, rounds, replicas=1):
    problem = pushsa.linear(**Workload(agents, rounds).arrays)
    keys = {"step": STEP, "replicas": replicas, "record": _FEW_RECORDS}
    return pushsa.experiment(problem, "exponential", rounds, **keys)


def simulate(*size):
    pushsa.run(on_exponential(*size), "simulator")


def read(file):
    read_table(file, Dialect(), _COLUMNS).numbers(_COLUMNS)


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def _cost(function, *arguments):
    simulate(2, 10)  # loads what any run needs
    before, began_at = _peak_megabytes(), time.monotonic()
    function(*arguments)
    return time.monotonic() - began_at, _peak_megabytes() - before


def cost(*call):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_cost, *call).result()


def measured(name, *call):
    """With the median time."""
    row(name, *sorted(cost(*call) for _ in range(3))[1])


def main():
    heading("Growth", "work", "seconds", "MB added to the peak")
    for rounds in (10**6, 10**7):
        measured(f"simulator, 8 agents, {rounds:,} rounds", simulate, 8, rounds)
    for agents in (10_000, 100_000):
        measured(f"simulator, {agents:,} agents, 1,000 rounds", simulate, agents, 1000)
    for replicas in (1000, 10_000):
        measured(
            f"simulator, 8 agents, {replicas:,} replicas, 2,000 rounds", simulate, 8, 2000, replicas
        )
    with tempfile.TemporaryDirectory() as folder:
        for rows in (10**5, 10**6):
            file, values = (
                Path(folder, "table.csv"),
                np.random.default_rng(0).normal(size=(rows, 6)),
            )
            np.savetxt(file, values, "%.6f", ",", header=",".join(_COLUMNS), comments="")
            measured(f"table of {rows:,} rows and 6 columns", read, file)
