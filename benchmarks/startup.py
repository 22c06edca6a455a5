"""How soon a large local cluster has run its first round, and what an agent weighs."""

import os
import statistics
import subprocess
import sys
import time

from benchmarks.timing import heading, medians, row
from benchmarks.watching import watched
from benchmarks.workload import Workload
from pushsa_coordinator.launch.children import ONE_THREAD

AGENTS = 256


def first_round_s():
    with watched(Workload(AGENTS, 10**6).experiment()) as run:
        return run.await_round(1)


def interpreters_s():
    began_at, command = time.monotonic(), [sys.executable, "-c", "import numpy, zmq"]
    for process in [subprocess.Popen(command, env=os.environ | ONE_THREAD) for _ in range(AGENTS)]:
        process.wait()
    return time.monotonic() - began_at


def agent_megabytes(agents):
    with watched(Workload(agents, 10**6).experiment()) as run:
        run.await_round(100)  # every chord has its connection by then
        return statistics.median(p.memory_full_info().pss for p in run.processes("agent")) / 1e6


def main():
    own, spawned = medians({"pushsa": first_round_s, "interpreters": interpreters_s}).values()
    heading("Start", "agents", "seconds to round 1", "to spawn as many interpreters", "ratio")
    row(AGENTS, own, spawned, own / spawned)
    heading("Memory", "agents", "PSS of the median agent, MB")
    for agents in (8, 32, AGENTS):
        row(agents, agent_megabytes(agents))
