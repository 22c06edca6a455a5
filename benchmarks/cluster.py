"""Rounds a second on real processes, against bare ZeroMQ, disropt and hand-written MPI."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pushsa
from benchmarks.timing import Lap, heading, medians, row
from benchmarks.workload import Workload
from pushsa_coordinator.launch.children import ONE_THREAD

ROUNDS = {2: 30_000, 8: 20_000, 32: 6000}  # by the number of agents
_MPIRUN = [
    *(str(Path(sys.executable).with_name("mpirun")), "--oversubscribe", "--bind-to", "none"),
    *("--mca", "mpi_yield_when_idle", "1", "--mca", "pml", "ob1"),
    *("--mca", "btl_tcp_if_include", "127.0.0.0/8", "--prtemca", "if_include", "lo"),
    *["--allow-run-as-root"] * (os.geteuid() == 0),
]


def on_processes(work, serve=None, **keys):
    result = pushsa.run(work.experiment(**keys), "processes", skip_checks=True, serve=serve)
    assert result.summary["recoveries"] == 0
    seconds = result.metrics.set_index("round")["seconds"]
    rate = (work.rounds - work.warm_up) / (seconds[work.rounds] - seconds[work.warm_up])
    return Lap(rate, result.states["theta"][-1, 0]).rate_if_it_reached(work.answer)


def _rival(name, *arguments):
    return [sys.executable, "-m", f"benchmarks.rivals.{name}", *map(str, arguments)]


def bare_zmq(work, *options):
    command = _rival("bare_zmq", work.agents, work.rounds, work.size, *options)
    return float(subprocess.check_output(command, env=os.environ | ONE_THREAD))


@contextmanager
def mpi_ranks(agents, transport):
    """Gives a function that has the ranks run a lap, and gives its rate."""
    with tempfile.TemporaryDirectory() as folder:
        *orders, answers = pipes = [Path(folder, str(name)) for name in (*range(agents), "lap")]
        for pipe in pipes:
            os.mkfifo(pipe)

        def lap(contestant, work):
            for pipe in orders:
                pipe.write_text(json.dumps([contestant, work.size, work.path[:, 0].tolist()]))
            return Lap(*json.loads(answers.read_text())).rate_if_it_reached(work.answer)

        launcher = [*_MPIRUN, "--mca", "btl", f"self,{transport}", "-n", str(agents)]
        with subprocess.Popen(
            launcher + _rival("on_mpi", folder), env=os.environ | ONE_THREAD
        ) as mpi:
            try:
                yield lap
            except BaseException:
                mpi.terminate()
                raise
            for pipe in orders:
                pipe.write_text("")


def contestants(work, shared_memory, tcp):
    """A rival's lap is shorter, as it has only its connections to warm up."""
    half, quarter, short = (replace(work, rounds=max(120, work.rounds // n)) for n in (2, 4, 50))
    return {
        "pushsa": partial(on_processes, work),
        "bare ZeroMQ": partial(bare_zmq, half),
        "the same, tuned": partial(bare_zmq, quarter, "tuned"),
        "disropt push-sum": partial(shared_memory, "PushSum", short),
        "disropt exchange": partial(shared_memory, "NeighborsExchange", short),
        "MPI, TCP": partial(tcp, "HandWritten", quarter),
        "MPI, shared memory": partial(shared_memory, "HandWritten", quarter),
    }


def main():
    names = list(contestants(Workload(2, 100), print, print))[1:]
    heading("pushsa's rate, and its ratio to each rival's", "N, K", "rounds a second", *names)
    for agents, rounds in ROUNDS.items():
        with mpi_ranks(agents, "sm") as shared_memory, mpi_ranks(agents, "tcp") as tcp:
            for work in (Workload(agents, rounds), Workload(agents, rounds // 3, size=1024)):
                own, *others = medians(contestants(work, shared_memory, tcp)).values()
                row(f"{agents}, {work.size}", own, *(own / other for other in others))

    heading(
        "Replicas in one message, N = 8", "replicas", "rounds a second", "replica-rounds, to one's"
    )
    rates = medians({n: partial(on_processes, Workload(8, 2000, replicas=n)) for n in (1, 256)})
    for replicas, rate in rates.items():
        row(replicas, rate, replicas * rate / rates[1])
