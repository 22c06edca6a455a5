"""The clean parent of a local cluster: forks every process, and restarts those that die.

The pickled jobs come on standard input. After them, any byte there asks for a stop at a checkpoint,
as does its end, which means the caller was killed. Events go to standard output as lines of JSON.
"""

import encodings.idna  # noqa: F401 (else each child would load it, to resolve its address)
import gc
import json
import logging
import os
import pickle
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from pushsa_agent.errors import describe_exit
from pushsa_agent.logs import log_to, stamp_log
from pushsa_agent.protocol.member import describe_error
from pushsa_agent.protocol.members import COORDINATOR, label, slug
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.transport.process import serve, signals_noted
from pushsa_agent.transport.secure import new_keys
from pushsa_agent.transport.sockets import ProcessConfig
from pushsa_coordinator.launch.cores import pin_to_core
from pushsa_coordinator.launch.jobs import Jobs
from pushsa_coordinator.launch.restarts import LEFT_OUT, Restarts
from pushsa_coordinator.services.coordinator import INTERRUPTED

_MAX_OUTCOME_BYTES = 2**16
_EXIT_WAIT_S = 1.0


class LocalSupervisor:
    def __init__(self, jobs: Jobs, logs: Path, events_fd: int) -> None:
        self._jobs = jobs
        self._logs = logs
        self._events_fd = events_fd
        self._keys = new_keys(jobs.cluster.members)
        # Held here, the coordinator's port stays the same through its restarts.
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._listener.setblocking(False)
        self._outcomes, self._outcome_sender = socket.socketpair(type=socket.SOCK_DGRAM)
        self._outcomes.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * _MAX_OUTCOME_BYTES)
        self._outcome_sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * _MAX_OUTCOME_BYTES)
        self._members: dict[int, int] = {}  # by pid
        self._restarts = Restarts(jobs, lambda notice: self._emit(notice=notice))

    def run(self, signals: list[int]) -> None:
        gc.freeze()  # a collection would touch, and so copy, every page that the children share
        try:
            for member in self._jobs.cluster.needed_members:
                self._fork(member)
            outcome = self._supervise(signals)
        except OSError as error:
            outcome = Outcome("failed", f"Cannot start another process: {error}.")
        finally:
            self._stop_children()
        self._emit(outcome=outcome)

    def _supervise(self, signals: list[int]) -> Outcome:
        watched = [self._outcomes.fileno(), 0]
        give_up_at = float("inf")
        while time.monotonic() < give_up_at:
            readable = select.select(watched, [], [], 0.05)[0]
            if 0 in readable and not os.read(0, 1):
                watched.remove(0)
            if 0 in readable or signals:
                signals.clear()
                self._signal(signal.SIGTERM, only=COORDINATOR)
                give_up_at = min(
                    give_up_at, time.monotonic() + self._jobs.cluster.timing.shutdown_s
                )
            dead = self._reap()
            # A process sends its outcome before it exits, so this order misses none.
            if select.select([self._outcomes], [], [], 0)[0]:
                return Outcome(*json.loads(self._outcomes.recv(_MAX_OUTCOME_BYTES)))
            for member, cause in dead:
                if give_up_at < float("inf"):
                    return INTERRUPTED
                who = label(member, self._jobs.cluster.agent_names)
                if not (failure := self._restarts.record(member, f"Lost {who}: it {cause}")):
                    self._fork(member)
                elif failure is not LEFT_OUT:
                    return failure
        return INTERRUPTED

    def _reap(self) -> list[tuple[int, str]]:
        dead = []
        while self._members and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            cause = describe_exit(os.waitstatus_to_exitcode(ended[1]))
            dead.append((self._members.pop(ended[0]), cause))
        return dead

    def _signal(self, number: int, only: int | None = None) -> None:
        for pid, member in self._members.items():
            if only in (None, member):
                os.kill(pid, number)

    def _stop_children(self) -> None:
        self._outcomes.close()
        give_up_at = time.monotonic() + _EXIT_WAIT_S
        while self._members:
            if time.monotonic() > give_up_at:
                self._signal(signal.SIGKILL)
            time.sleep(0.005)
            self._reap()

    def _emit(self, **event: object) -> None:
        with suppress(BrokenPipeError), open(self._events_fd, "w", closefd=False) as events:
            print(json.dumps(event), file=events)

    def _fork(self, member: int) -> None:
        supervisor_pid = os.getpid()
        if pid := os.fork():
            self._members[pid] = member
        else:
            self._run_child(member, supervisor_pid)

    def _run_child(self, member: int, supervisor_pid: int) -> NoReturn:
        try:
            outcome = self._serve(member, supervisor_pid)
        except Exception as error:
            who = label(member, self._jobs.cluster.agent_names)
            outcome = Outcome("failed", describe_error(who, error))
        except BaseException:
            os._exit(1)
        with suppress(OSError):
            sys.stdout.flush()
        with suppress(OSError):
            if outcome.status != "left":
                brief = outcome.status, outcome.reason[-_MAX_OUTCOME_BYTES // 16 :]
                self._outcome_sender.send(json.dumps(brief).encode(), socket.MSG_DONTWAIT)
        os._exit(0)

    def _serve(self, member: int, supervisor_pid: int) -> Outcome:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.close(self._events_fd)
        self._outcomes.close()
        with (
            Path(os.devnull).open() as nothing,
            (self._logs / f"{slug(member)}.log").open("a") as file,
        ):
            os.dup2(nothing.fileno(), 0)
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        stamp_log(slug(member))
        address = "{}:{}".format(*self._listener.getsockname())
        config = ProcessConfig(
            member, self._keys[member], address, restarts=self._restarts.used[member]
        )
        cluster = self._jobs.cluster
        if member >= 0 and sys.platform == "linux":
            config = replace(config, unix_sockets=True)
            pin_to_core(member, len(cluster.agent_names), cluster.max_neighbours)
        if member == COORDINATOR:
            config = replace(config, listener_fd=self._listener.fileno())
        role = self._jobs.role(member)
        return serve(role, cluster, config, should_leave=lambda: os.getppid() != supervisor_pid)


def main() -> None:
    events_fd = os.dup(1)
    os.dup2(2, 1)  # whatever the user's modules print must not pass for an event
    log_to(logging.StreamHandler())
    stamp_log("launcher")
    logging.raiseExceptions = False  # a full disk is reported by the collector
    with signals_noted() as signals:
        sys.path[:] = pickle.load(sys.stdin.buffer)
        jobs, logs = pickle.load(sys.stdin.buffer)
        LocalSupervisor(jobs, logs, events_fd).run(signals)


if __name__ == "__main__":
    main()
