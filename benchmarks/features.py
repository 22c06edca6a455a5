"""How long each feature takes, through the command and through Python, on small and large input."""

import os
import subprocess
import sys
import time
from contextlib import chdir
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import pushsa
from benchmarks import inputs
from benchmarks.timing import heading, medians, row
from pushsa.inputs.loading import parse_overrides

_REPEATS = 3
_folders = map("out-{}".format, count())


def _timed(call, *arguments, **keys):
    began_at = time.perf_counter()
    call(*arguments, **keys)
    return time.perf_counter() - began_at


def _typed(*words):
    command = sys.executable, "-m", "pushsa", *words
    return _timed(subprocess.run, command, capture_output=True, check=True)


def analysis(verb, name, *keys):
    call = partial(_timed, getattr(pushsa, verb), name, overrides=parse_overrides(keys))
    return partial(_typed, verb, name, *keys), call


def run(on, name, *keys):
    """The command keeps a folder with a report, and the call does not."""
    call = partial(_timed, pushsa.run, name, on, overrides=parse_overrides(keys))
    return lambda: _typed("run", name, *keys, "--on", on, "--out", next(_folders)), call


def sweep(seeds):
    values = f"seed={','.join(map(str, range(seeds)))}"
    call = partial(_timed, pushsa.sweep, "boyan", {"seed": range(seeds)})
    return lambda: _typed("sweep", "boyan", values, "--out", next(_folders)), call


def stored(verb, *keys):
    pushsa.run(
        "frozenlake", "simulator", out=(folder := next(_folders)), overrides=parse_overrides(keys)
    )
    call = {"report": pushsa.report, "status": pushsa.load}[verb]
    return partial(_typed, verb, folder), partial(_timed, call, folder)


def first_run():
    """With an empty cache of compiled kernels, and then with that cache."""
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(Path(next(_folders)).absolute())):
        return [_typed("run", "frozenlake", "--on", "simulator") for _ in range(2)]


def deploy(agents):
    words = "deploy", "frozenlake", f"network.agents={agents}", "--to", "compose", "--out"
    return (lambda: _typed(*words, next(_folders)),)  # Python has no such call


def cases():
    simulate, launch, check = (
        partial(run, "simulator"),
        partial(run, "processes"),
        partial(analysis, "check"),
    )
    lossy, many = ("links=lossy", "faults.loss=0.3"), "network.agents=80"
    yield "`check`", "FrozenLake", check("frozenlake")
    yield "", "TD, 400 states, K = 201", check(dense := inputs.td(400, 201, 20_000))
    yield "", "regression, 5,000 rows, K = 1,000", check(inputs.regression(5000, 1000))
    yield "", "two edges, 10⁷ rounds apart", check(inputs.rare_edges(9_999_998))
    yield "", "a trace of 1,300 nodes", check(inputs.trace(1300, 200_000))
    yield "`bounds`", "`floor`", analysis("bounds", "floor")
    yield "`forecast`", "FrozenLake", analysis("forecast", "frozenlake")
    yield "", "with 80 agents", analysis("forecast", "frozenlake", many)
    yield "simulator", "FrozenLake, 50,000 rounds", simulate("frozenlake")
    yield "", "with 1,000 replicas", simulate("frozenlake", "replicas=1000")
    yield "", "with 30% loss", simulate("frozenlake", *lossy)
    yield "", "TD, 400 states, K = 201, 20,000 rounds", simulate(dense, "step.size=0.001")
    yield "", "`liars`", simulate("liars")
    yield "", "`absences`", simulate("absences")
    yield "", "`scafflsa`, a rule of one's own", simulate("scafflsa")
    yield (
        "processes",
        "FrozenLake, 8 agents, 10⁶ samples",
        launch("frozenlake", "stop.samples=1000000"),
    )
    yield "", "10⁸ samples", launch("frozenlake", "stop.samples=100000000")
    yield "", "`cartpole`, stepped live", launch("cartpole")
    for rows in (1000, 10**6):
        table = inputs.regression(rows, 10, family="binomial")
        yield "exact fit" * (rows == 1000), f"logistic, {rows:,} rows, K = 11", launch(table)
    for length in (1000, 10**6):
        yield "", f"a log of {length:,} transitions", launch(inputs.log(length))
    yield "`sweep`", "4 runs of `boyan`", sweep(4)
    yield "", "40 runs", sweep(40)
    yield "`report`", "FrozenLake", stored("report")
    yield "", "with 1,000 agents", stored("report", "network.agents=1000", "step.size=0.01")
    yield "`status`, `load`", "FrozenLake", stored("status")
    yield "`deploy`", "Compose, 8 agents", deploy(8)
    yield "", "500 agents", deploy(500)


def main(repeats=_REPEATS):
    heading("Every feature", "feature", "input", "command, s", "Python, s")
    with TemporaryDirectory() as folder, chdir(folder):
        for feature, given, ways in cases():
            row(feature, given, *medians(dict(enumerate(ways)), repeats).values())
        first, later = np.median([first_run() for _ in range(5)], axis=0)
    heading("A first run", "seconds", "a later one's", "ratio")
    row(first, later, first / later)
