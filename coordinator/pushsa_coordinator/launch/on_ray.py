"""Runs a cluster as Ray actors. Ray places the processes; they still talk over ZeroMQ.

The collector stays on the caller's node, where the run folder is. So does the coordinator, whose
address must be known beforehand and outlast its restarts.
"""

import io
import logging
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pushsa_agent.logs import log_to, stamp_log
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, label, slug
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.protocol.ports import LinkError
from pushsa_agent.transport import addresses
from pushsa_agent.transport.process import serve, signals_noted
from pushsa_agent.transport.secure import Keys, new_keys
from pushsa_agent.transport.sockets import ClusterConfig, ProcessConfig
from pushsa_coordinator.launch.jobs import Jobs
from pushsa_coordinator.launch.pickling import pickled
from pushsa_coordinator.launch.restarts import LEFT_OUT, Restarts
from pushsa_coordinator.services.coordinator import INTERRUPTED

log = logging.getLogger("pushsa")

_EXIT_WAIT_S = 5.0


def connect() -> None:
    """Join the Ray cluster that this machine is a node of, or refuse with LinkError."""
    try:
        if not ray.is_initialized():
            ray.init("auto", logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError:
        raise LinkError(
            "--on ray found no Ray cluster. Start one with `ray start --head`, or name it in "
            "RAY_ADDRESS. On one machine, --on processes needs no Ray."
        ) from None
    if ray.util.client.ray.is_connected():
        raise LinkError(
            "Under Ray Client (ray://), no process of the cluster can write the run folder. Run "
            "pushsa on one of the cluster's nodes, as `ray job submit` does."
        )


def launch(jobs: Jobs, logs: Path, on_tick: Callable[[], None]) -> Outcome:
    """Run to the end, and leave no actor behind. If the caller is killed, Ray ends them."""
    connect()
    logs.mkdir(exist_ok=True)
    with addresses.reserved_port() as port, signals_noted() as signals:
        supervisor = RaySupervisor(jobs, logs, f"{ray.util.get_node_ip_address()}:{port}")
        try:
            return supervisor.run(signals, on_tick)
        finally:
            supervisor.stop_actors()


class MemberActor:
    """The actor. Its log goes back with its outcome, as its node may not see the run folder."""

    def __init__(self, member: int) -> None:
        self._keys = new_keys([member])[member]  # the secret never leaves this process

    def public_key(self) -> dict[int, str]:
        return self._keys.public

    def pid(self) -> int:
        return os.getpid()

    def serve(
        self, pickled_role: bytes, cluster: ClusterConfig, config: ProcessConfig
    ) -> tuple[Outcome, str]:
        lines, pickles = io.StringIO(), io.BytesIO(pickled_role)
        log_to(logging.StreamHandler(lines))
        stamp_log(slug(config.member))
        sys.path += pickle.load(pickles)  # for the user's modules, where nodes share the files
        config = replace(config, keys=Keys(config.keys.public, self._keys.secret))
        return serve(pickle.load(pickles), cluster, config), lines.getvalue()


class RaySupervisor:
    def __init__(self, jobs: Jobs, logs: Path, coordinator: str) -> None:
        self._jobs = jobs
        self._logs = logs
        self._members = jobs.cluster.needed_members
        self._address = coordinator
        self._restarts = Restarts(jobs, log.warning)
        self._pickled_roles: dict[int, Any] = {}  # in Ray's object store; agents share theirs
        self._actors: dict[int, Any] = {}
        self._running: dict[Any, int] = {}  # members, by the future of their outcome
        self._coordinator_pid: Any = None

    def run(self, signals: list[int], on_tick: Callable[[], None]) -> Outcome:
        if failure := self._start_all():
            return failure
        give_up_at = float("inf")
        while time.monotonic() < give_up_at:
            on_tick()
            if signals:
                signals.clear()
                if not self._interrupt():
                    break
                shutdown_s = self._jobs.cluster.timing.shutdown_s
                give_up_at = min(give_up_at, time.monotonic() + shutdown_s)
            for future in ray.wait(list(self._running), timeout=0.1)[0]:
                member, outcome = self._running[future], self._outcome(future)
                if outcome is None and give_up_at < float("inf"):
                    return INTERRUPTED
                if outcome := outcome or self._restart(member):
                    return outcome
        return INTERRUPTED

    def stop_actors(self) -> None:
        """The collector gets a moment to close the folder, which the caller writes to next."""
        futures = list(self._running)
        for future in ray.wait(futures, num_returns=len(futures), timeout=_EXIT_WAIT_S)[0]:
            self._outcome(future)
        self._kill_all()

    def _kill_all(self) -> None:
        for actor in self._actors.values():
            ray.kill(actor)
        futures, self._running = list(self._running), {}
        ray.wait(futures, num_returns=len(futures), timeout=_EXIT_WAIT_S)

    def _start_all(self) -> Outcome | None:
        self._actors = {member: _new_actor(member) for member in self._members}
        self._coordinator_pid = self._actors[COORDINATOR].pid.remote()
        cluster, public = self._jobs.cluster, dict[int, str]()
        try:
            asked = [actor.public_key.remote() for actor in self._actors.values()]
            for own in ray.get(asked, timeout=cluster.timing.join_timeout_s):
                public |= own
        except ray.exceptions.RayError as error:
            return Outcome("failed", f"Ray could not start the processes: {error}")
        for member, actor in self._actors.items():
            if (role := min(member, 0)) not in self._pickled_roles:
                self._pickled_roles[role] = ray.put(pickled(sys.path, self._jobs.role(member)))
            config = ProcessConfig(member, Keys(public, ""), self._address)
            self._running[actor.serve.remote(self._pickled_roles[role], cluster, config)] = member
        return None

    def _outcome(self, future: Any) -> Outcome | None:
        """None if the process died, or left a run that goes on."""
        member = self._running.pop(future)
        try:
            outcome, lines = ray.get(future)
        except ray.exceptions.RayActorError as error:
            outcome, lines = Outcome("left"), f"{error}\n"
        except ray.exceptions.RayError as error:
            who = label(member, self._jobs.cluster.agent_names)
            outcome, lines = Outcome("failed", f"An error stopped {who}:\n{error}"), f"{error}\n"
        with suppress(OSError), (self._logs / f"{slug(member)}.log").open("a") as file:
            file.write(lines)
        return None if outcome.status == "left" else Outcome(*outcome)

    def _restart(self, member: int) -> Outcome | None:
        who = label(member, self._jobs.cluster.agent_names)
        if failure := self._restarts.record(member, f"Lost {who}"):
            self._members.remove(member)
            return None if failure is LEFT_OUT else failure
        self._kill_all()  # the others would not know its new key
        return self._start_all()

    def _interrupt(self) -> bool:
        """Ask the coordinator to stop at a checkpoint, and say whether it was there to ask."""
        try:
            os.kill(ray.get(self._coordinator_pid, timeout=0.1), signal.SIGTERM)
        except (ray.exceptions.RayError, OSError):
            return False
        return True


def _new_actor(member: int) -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    place = here if member in (COORDINATOR, COLLECTOR) else "SPREAD"
    # All must run at once, however few CPUs there are; asking for none would not spread them.
    return ray.remote(num_cpus=0.001, scheduling_strategy=place)(MemberActor).remote(member)
