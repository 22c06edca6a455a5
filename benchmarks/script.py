"""FrozenLake on 8 processes: against a hand-written script, and with a batch that pushsa picks."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import pushsa
from benchmarks.timing import Lap, heading, medians, row
from pushsa.inputs.loading import load_experiment
from pushsa.planning.planner import make_plan
from pushsa_coordinator.launch.children import ONE_THREAD

STEP = {"step.size": 1, "step.power": 1, "step.offset": 330, "step.gain": "newton"}
CASES = {
    "one sample a round": {"rounds": 20_000},
    "every = 100": {"rounds": 80_000, "network.every": 100},
    "batch = 1024": {"rounds": 8000, "batch": 1024},
}
MANY_SAMPLES = 50_000_000


def _warm_up(plan):
    return next(round for round in plan.records if round >= plan.records[-1] / 5)


def ours(keys, warm_up):
    result = pushsa.run("frozenlake", overrides=STEP | keys)
    seconds, rounds = result.metrics.set_index("round")["seconds"], keys["rounds"]
    rate = (rounds - warm_up) / (seconds[rounds] - seconds[warm_up])
    return Lap(rate, result.states["theta"][-1, 0])


def compare(keys, repeats=5):
    plan = make_plan(load_experiment("frozenlake", STEP | keys))
    terms, rounds, warm_up = plan.program.learning().terms, keys["rounds"], _warm_up(plan)
    answer = pushsa.run("frozenlake", "simulator", overrides=STEP | keys).states["theta"][-1, 0]
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(
            file.name,
            slopes=terms.slopes(),
            directions=terms.directions[terms.here],
            rewards=terms.offsets,
            samples=plan.source().take(rounds * plan.setup.batch).reshape(rounds, -1),
            steps=plan.steps(0, rounds),
            every=plan.setup.network.every,
            warm_up=warm_up,
        )

        def script():
            command = sys.executable, "-m", "benchmarks.rivals.script", file.name
            printed = subprocess.check_output(command, env=os.environ | ONE_THREAD)
            return Lap(*json.loads(printed)).rate_if_it_reached(answer)

        laps = {"own": lambda: ours(keys, warm_up).rate_if_it_reached(answer), "script": script}
        return medians(laps, repeats).values()


def samples_a_second(keys):
    summary = pushsa.run("frozenlake", overrides=keys).summary
    return summary["samples"] / summary["seconds"]


def main(repeats=5):
    heading("Against the script", "work", "rounds a second", "the script's", "ratio")
    for name, keys in CASES.items():
        own, script = compare(keys, repeats)
        row(name, own, script, own / script)
    heading("Samples a second", "with the batch that pushsa picks", "one a round", "ratio")
    cases = {"picked": {"stop.samples": MANY_SAMPLES}, "one": {"rounds": 10_000}}
    many, one = medians(
        {n: partial(samples_a_second, k) for n, k in cases.items()}, repeats
    ).values()
    row(many, one, many / one)
