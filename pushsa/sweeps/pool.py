"""Runs cells on this machine.

The workers start clean, as a notebook is unsafe to fork, and `multiprocessing` would run a script
that has no `__main__` guard once more in each of them.
"""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from pushsa.sweeps.worker import GRACE_S
from pushsa_agent.limits import cores
from pushsa_agent.protocol.messages import Outcome
from pushsa_coordinator.launch.local import ONE_THREAD
from pushsa_coordinator.launch.restarts import describe_exit

Job = tuple[bytes, Path]  # a pickled order, and the cell's folder
Ended = Generator[dict[Path, Outcome], None, None]

TICK_S = 0.1


def run_here(jobs: Iterator[Job], count: int) -> Ended:
    """Gives the cells that have ended, some times a second. Closing it stops every worker."""
    idle: list[_Worker] = []
    busy: list[_Worker] = []
    try:
        while True:
            while len(busy) < count and (job := next(jobs, None)):
                busy.append(idle.pop() if idle else _Worker(max(1, cores() // count)))
                busy[-1].begin(job)
            if not busy:
                return
            ended = {}
            ready = wait([each.fileno() for each in busy], TICK_S)  # select() stops at 1,024 files
            for worker in [each for each in busy if each.fileno() in ready]:
                ended[worker.folder] = worker.outcome()
                busy.remove(worker)
                idle += [worker] if worker.is_alive else []
            yield ended
    finally:
        give_up_at = time.monotonic() + GRACE_S
        for worker in busy + idle:
            worker.dismiss()
        for worker in busy + idle:
            worker.end(give_up_at - time.monotonic())


class _Worker:
    def __init__(self, threads: int) -> None:
        package = str(Path(__file__).parents[2])
        paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), package]))
        self._process = subprocess.Popen(
            # -P keeps the user's folder, with any agent.py or random.py, out of the first imports.
            [sys.executable, "-P", "-m", "pushsa.sweeps.worker", json.dumps(sys.path, default=str)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD | {"NUMBA_NUM_THREADS": str(threads), "PYTHONPATH": paths},
            start_new_session=True,  # Ctrl-C reaches only the caller
        )
        assert self._process.stdin and self._process.stdout
        self._orders, self._answers = self._process.stdin, self._process.stdout
        self.fileno = self._answers.fileno
        self.is_alive = True

    def begin(self, job: Job) -> None:
        self.folder = job[1]
        with suppress(BrokenPipeError):
            self._orders.write(pickle.dumps(job))
            self._orders.flush()

    def outcome(self) -> Outcome:
        if (line := self._answers.readline()).endswith(b"\n"):
            return Outcome(*json.loads(line))
        self.dismiss()
        return Outcome("failed", f"Its process {describe_exit(self.end(GRACE_S))}.")

    def dismiss(self) -> None:
        self.is_alive = False
        with suppress(BrokenPipeError):
            self._orders.close()

    def end(self, patience_s: float) -> int:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience_s)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._answers.close()
        return self._process.wait()
