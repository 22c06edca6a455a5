"""The forecast of each example, against simulating 200 replicas of it."""

import time
from functools import partial

import pushsa
from benchmarks.timing import heading, medians, row
from pushsa.inputs import examples

WITHOUT_FORECAST = {"baird", "cartpole", "pushsum", "trimmed"}  # no θ*, or no fixed steps
CASES = {name: (name, {}) for name in examples.names() if name not in WITHOUT_FORECAST}
CASES["frozenlake, 80 agents"] = "frozenlake", {"network.agents": 80}


def _seconds(call):
    began_at = time.perf_counter()
    call()
    return time.perf_counter() - began_at


def main(repeats=5):
    heading("Forecasts", "example", "method", "seconds", "200 replicas'", "ratio")
    for label, (name, keys) in CASES.items():
        forecast = partial(pushsa.forecast, name, overrides=keys)
        run = partial(pushsa.run, name, "simulator", overrides=keys | {"replicas": 200})
        calls = {"forecast": forecast, "run": partial(run, skip_checks=True)}
        method = forecast().method
        own, simulated = medians(
            {n: partial(_seconds, c) for n, c in calls.items()}, repeats
        ).values()
        row(label, method, own, simulated, own / simulated)
