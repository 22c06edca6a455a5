"""What a cluster's processes spend on each agent and round, as the cluster grows."""

import json
import time

from benchmarks.cluster import bare_zmq
from benchmarks.growth import on_exponential
from benchmarks.timing import heading, row
from benchmarks.watching import watched
from benchmarks.workload import Workload
from pushsa.inputs.loading import load_experiment

ROLES = ("agent", "coordinator", "oracle", "collector")
_SPAN_S = 15


def _look(run):
    status = json.loads((run.folder / "status.json").read_text())
    cpu = [sum(sum(p.cpu_times()[:2]) for p in run.processes(role)) for role in ROLES]
    return status["round"], status["time"], time.time(), cpu


def main():
    columns = [f"{role}, µs" for role in ROLES]
    heading(
        "CPU for each agent and round",
        "agents",
        "rounds a second",
        "bare ZeroMQ's",
        *columns,
        "all agents, MB",
    )
    for agents in (26, 256):
        experiment = load_experiment(on_exponential(agents, 10**7), {"record.points": 200})
        with watched(experiment) as run:
            run.await_round(300)
            before = _look(run)
            time.sleep(_SPAN_S)
            after = _look(run)
            megabytes = sum(p.memory_full_info().pss for p in run.processes("agent")) / 1e6
        rate = (after[0] - before[0]) / (after[1] - before[1])
        work = agents * rate * (after[2] - before[2])
        costs = (
            1e6 * (late - early) / work for early, late in zip(before[3], after[3], strict=True)
        )
        bare = bare_zmq(Workload(agents, 200_000 // agents), "exponential")
        row(agents, rate, bare, *costs, megabytes)
