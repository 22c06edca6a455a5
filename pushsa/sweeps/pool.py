"""Runs cells in worker processes on this machine.

`ProcessPoolExecutor` does not fit. A notebook is unsafe to fork; the other start methods run a
script with no `__main__` guard again, and leave a helper process behind; and one worker's death
would fail every cell.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path

from pushsa.sweeps.worker import STOP_TIMEOUT_S
from pushsa_agent.errors import describe_exit
from pushsa_agent.limits import cores
from pushsa_agent.protocol.messages import Outcome
from pushsa_coordinator.launch.children import child_environment, python_module

Job = tuple[bytes, Path]  # the arguments of `run_cell`
Outcomes = Generator[dict[Path, Outcome], None, None]

POLL_S = 0.1


def run_locally(jobs: Iterator[Job], count: int) -> Outcomes:
    """Yields the cells that have ended, at least every POLL_S. Closing it stops every worker."""
    workers: dict[Connection, subprocess.Popen[bytes]] = {}
    busy: dict[Connection, Path] = {}
    stdin, stdin_writer = os.pipe()
    try:
        while True:
            while len(busy) < count and (job := next(jobs, None)):
                if len(busy) == len(workers):
                    workers.update([_start_worker(stdin, threads=max(1, cores() // count))])
                idle = (workers.keys() - busy.keys()).pop()
                busy[idle] = job[1]
                with suppress(ConnectionError):  # `recv` reports the worker's death
                    idle.send(job)
            if not busy:
                return
            ended = {}
            for ready in busy.keys() & wait(busy, POLL_S):
                folder = busy.pop(ready)
                try:
                    ended[folder] = ready.recv()
                except (EOFError, OSError):
                    code = _end_worker(ready, workers.pop(ready), STOP_TIMEOUT_S)
                    ended[folder] = Outcome("failed", f"Its process {describe_exit(code)}.")
            yield ended
    finally:
        os.close(stdin)
        os.close(stdin_writer)  # tells all workers to stop
        deadline = time.monotonic() + STOP_TIMEOUT_S
        for connection, process in workers.items():
            _end_worker(connection, process, deadline - time.monotonic())


def _start_worker(stdin: int, threads: int) -> tuple[Connection, subprocess.Popen[bytes]]:
    ours, theirs = Pipe()
    with theirs:
        return ours, subprocess.Popen(
            [*python_module("pushsa.sweeps.worker"), str(theirs.fileno()), *map(str, sys.path)],
            stdin=stdin,
            stdout=2,  # what the user's code prints must stay out of `--json`
            pass_fds=[theirs.fileno()],
            env=child_environment() | {"NUMBA_NUM_THREADS": str(threads)},
            start_new_session=True,  # Ctrl-C reaches only the caller
        )


def _end_worker(connection: Connection, process: subprocess.Popen[bytes], timeout_s: float) -> int:
    """Wait for it to exit, then kill whatever is left of its process group."""
    connection.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout_s)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    return process.wait()
