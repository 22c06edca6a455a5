"""Runs a whole cluster on this machine.

The caller may be a notebook full of threads and libraries, which is unsafe and heavy to fork. So
it starts one clean process, the supervisor, and that forks the cluster.
"""

import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import BinaryIO

from pushsa_agent.protocol.members import everyone
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.transport.process import signals_noted
from pushsa_agent.transport.secure import reserve_descriptors
from pushsa_agent.transport.sockets import ClusterConfig
from pushsa_coordinator.launch.children import child_environment, python_module
from pushsa_coordinator.launch.jobs import Jobs
from pushsa_coordinator.launch.pickling import pickled_in_pieces

log = logging.getLogger("pushsa")

_QUOTED_LOG_BYTES = 4096


def reserve_for(cluster: ClusterConfig) -> None:
    """Raise the limit on open files, which the cluster inherits, or refuse with LinkError."""
    reserve_descriptors(max(map(cluster.descriptors, everyone(1))))


def launch(jobs: Jobs, logs: Path, lock_fd: int, on_tick: Callable[[], None]) -> Outcome:
    """Run to the end, and leave no process behind. All of them hold `lock_fd` while they live."""
    pickled_jobs = pickled_in_pieces(sys.path, (jobs, logs))
    with ExitStack() as stack:
        signals = stack.enter_context(signals_noted())
        try:
            logs.mkdir(exist_ok=True)
            errors = stack.enter_context((logs / "launcher.log").open("a+b"))
            log_start, supervisor = errors.tell(), _start_supervisor(errors, lock_fd)
        except OSError as error:
            return Outcome("failed", f"Cannot start the cluster: {error}.")
        try:
            outcome = _wait_for_outcome(supervisor, pickled_jobs, signals, on_tick)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(supervisor.pid, signal.SIGKILL)
            supervisor.communicate()
        # The log is quoted, as a run that was given no folder keeps none.
        errors.seek(max(log_start, errors.seek(0, os.SEEK_END) - _QUOTED_LOG_BYTES))
        log_tail = errors.read().decode(errors="replace")
    return outcome or Outcome("failed", f"The launcher died.\n{log_tail}".rstrip())


def _start_supervisor(errors: BinaryIO, lock_fd: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        python_module("pushsa_coordinator.launch.local_supervisor"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        env=child_environment(),
        pass_fds=[lock_fd],
        start_new_session=True,  # Ctrl-C reaches only the caller
    )


def _wait_for_outcome(
    supervisor: subprocess.Popen[bytes],
    pickled_jobs: list[bytes],
    signals: list[int],
    on_tick: Callable[[], None],
) -> Outcome | None:
    assert supervisor.stdin and supervisor.stdout
    with suppress(BrokenPipeError):
        supervisor.stdin.writelines(pickled_jobs)
        supervisor.stdin.flush()
    unread = b""
    while True:
        if signals:
            signals.pop()
            with suppress(BrokenPipeError):
                os.write(supervisor.stdin.fileno(), b"!")
        on_tick()
        if wait([supervisor.stdout.fileno()], 0.1):  # select() fails past 1,024 open files
            if not (data := os.read(supervisor.stdout.fileno(), 2**16)):
                return None
            *lines, unread = (unread + data).split(b"\n")
            for line in lines:
                event = json.loads(line)
                if "outcome" in event:
                    return Outcome(*event["outcome"])
                log.warning("%s", event["notice"])
