"""The simulator against a vectorised NumPy loop."""

import pushsa
from benchmarks.rivals import numpy_loop
from benchmarks.timing import Lap, heading, medians, row
from benchmarks.workload import Workload

WORKLOADS = [Workload(8, 500_000), Workload(1000, 20_000), Workload(8, 5000, replicas=1000)]


def simulated(work, experiment):
    """Its own clock covers sampling, the schedule, records and checkpoints."""
    result = pushsa.run(experiment, "simulator")
    return Lap(work.rounds / result.summary["seconds"], result.states["theta"][-1, 0])


def compare(work):
    experiment, answer = work.experiment(), work.answer
    return medians(
        {
            "pushsa": lambda: simulated(work, experiment).rate_if_it_reached(answer),
            "loop": lambda: numpy_loop.lap(work).rate_if_it_reached(answer),
        }
    ).values()


def main():
    heading("The simulator", "N", "replicas", "rounds", "rounds a second", "NumPy loop's", "ratio")
    for work in WORKLOADS:
        own, loop = compare(work)
        row(work.agents, work.replicas, work.rounds, own, loop, own / loop)
