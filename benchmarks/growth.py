"""Time and memory at the usual size and at ten times that. Each figure comes from a new process."""

import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np

import pushsa
from benchmarks import inputs
from benchmarks.masks import new_masks
from benchmarks.timing import heading, row
from benchmarks.workload import STEP, Workload
from pushsa_agent.transport.addresses import reserved_port
from tests.support.namespaces import deploy

# Records and kept states have limits of their own, which would hide the growth.
_FEW_RECORDS = {"points": 10, "max_megabytes": 1}


def on_exponential(agents, rounds, replicas=1):
    problem = pushsa.linear(**Workload(agents, rounds).arrays)
    keys = {"step": STEP, "replicas": replicas, "record": _FEW_RECORDS}
    return pushsa.experiment(problem, "exponential", rounds, **keys)


def simulate(*size):
    pushsa.run(on_exponential(*size), "simulator")


def in_batches(batch):
    keys = {"rounds": 1000, "batch": batch, "step.size": 0.1, "record": _FEW_RECORDS}
    pushsa.run("frozenlake", "simulator", overrides=keys)


def fit(experiment):
    pushsa.run(experiment, "simulator")


def feeds(readings):
    """Three masked sites read standard input. The memory is all that one of them holds."""
    table, features = inputs.table(readings, 5)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), reserved_port() as port:
        table.to_csv("feed.csv", index=False)
        problem = {"kind": "regression", "sites": [*"abc"], "features": features, "target": "y"}
        deploy({"problem": problem}, f"127.0.0.1:{port}")
        began_at = time.monotonic()
        services = _start("coordinator"), _start("collector", "--out", "run")
        sites = [_start(f"agent-{site}", "--data", "-") for site in range(3)]
        assert not any(site.wait() for site in sites)
        took_s = time.monotonic() - began_at
        assert not any(service.wait() for service in services)
        assert pushsa.load("run").summary["samples"] == readings
        return took_s, int(Path("agent-0.peak").read_text()) / 1e3


def _start(name, *options):
    words = sys.executable, "-m", "pushsa", name.partition("-")[0], f"cluster/{name}.toml"
    timed = "/usr/bin/time", "-f", "%M", "-o", f"{name}.peak"  # our own child's would include ours
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with Path("feed.csv").open() as feed:
        return subprocess.Popen([*timed, *words, *options], stdin=feed, **quiet)


def masking_ms(sites, size=10):
    masks, sums = new_masks(sites)[0], {"jacobian": np.ones((size, size)), "drift": np.ones(size)}
    return 1e3 * statistics.median(timeit.repeat(lambda: masks.hide(sums), number=1, repeat=9))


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
    for batch in (10_000, 100_000):
        measured(f"1,000 rounds with a batch of {batch:,}", in_batches, batch)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for rows in (10**5, 10**6):
            table = Path(inputs.regression(rows, 10, family="binomial")).absolute()
            measured(f"logistic fit of {rows:,} rows", fit, table)
        for rows in (10**5, 10**6):
            measured(f"log of {rows:,} transitions", fit, Path(inputs.log(rows)).absolute())
    for readings in (10**5, 10**6):
        row(f"3 feeds of {readings:,} readings", *sorted(feeds(readings) for _ in range(3))[1])
    heading("Masks", "sites", "ms that one site takes to mask its sums, K = 10")
    for sites in (3, 30, 300):
        row(sites, masking_ms(sites))
