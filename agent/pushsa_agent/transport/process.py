"""The loop that runs one role on real sockets and a real clock."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from pushsa_agent.protocol.member import STOPPED, Context
from pushsa_agent.protocol.messages import Identity, Outcome
from pushsa_agent.protocol.ports import LinkError, Role
from pushsa_agent.transport import addresses
from pushsa_agent.transport.sockets import ClusterConfig, ProcessConfig, Transport

log = logging.getLogger("pushsa")

_MAX_SLEEP_S = 0.5
_KEY_UNKNOWN = "The coordinator does not take this key yet. Has it the newest public folder?"
CALLED_OFF = Outcome("left", "What started this process has called it off.")


class AwakeClock:
    """Leaves out long pauses of this process, which would make all others seem to time out."""

    def __init__(self) -> None:
        self._last = self._origin = time.monotonic()

    def read(self) -> float:
        now = time.monotonic()
        if now - self._last > 1.0:
            self._origin += now - self._last - 1.0
        self._last = now
        return now - self._origin


def serve(
    new_role: Callable[[Context], Role],
    cluster: ClusterConfig,
    config: ProcessConfig,
    should_leave: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Run a role to its end. Raises LinkError if it cannot listen or reach the coordinator."""
    incarnation = os.urandom(16).hex()  # and the nonce of its masks
    try:
        own_host = _find_route(config, cluster.timing.join_timeout_s)
    except KeyboardInterrupt:
        return STOPPED
    with (
        closing(
            _transport_for(cluster, config)(cluster, config, incarnation, own_host)
        ) as transport,
        signals_noted() as signals,
        np.errstate(all="ignore"),  # divergence has a message of its own
    ):
        where = socket.gethostname(), os.getpid(), transport.address
        digests = cluster.experiment_digest, config.data_digest
        identity = Identity(
            config.member,
            incarnation,
            config.restarts,
            *where,
            *digests,
            config.rows,
            config.is_live,
            config.agents,
        )
        clock = AwakeClock().read
        role = new_role(
            Context(
                identity,
                cluster.agent_names,
                cluster.timing,
                transport,
                clock,
                cluster.has_oracle,
                cluster.is_masked,
            )
        )
        log.info("Process %d is at %s.", os.getpid(), transport.address)
        handshake_ok_at = retried_at = clock()
        timing = cluster.timing
        # An agent that was added may start before the coordinator has read its key.
        patience_s = timing.join_timeout_s if cluster.may_change else 2 * timing.liveness_s
        while role.outcome is None:
            delay = role.advance()
            for sender, message in transport.receive(
                0 if role.outcome else min(delay, _MAX_SLEEP_S)
            ):
                role.receive(sender, message)
            if signals:
                signals.pop()
                role.interrupt()
            if should_leave() and role.outcome is None:
                return CALLED_OFF
            if not transport.handshakes_failed:
                handshake_ok_at = clock()
            elif clock() - handshake_ok_at > patience_s:
                return Outcome("failed", _describe_failed_handshakes(config))
            elif cluster.may_change and clock() - retried_at > 2 * timing.heartbeat_s:
                if retried_at <= handshake_ok_at:
                    log.warning(_KEY_UNKNOWN)
                retried_at = clock()
                transport.retry_coordinator()
        log.info("Ended: %s. %s", *role.outcome)
        return role.outcome


def _transport_for(cluster: ClusterConfig, config: ProcessConfig) -> type[Transport]:
    if not cluster.lossy or config.member < 0 or config.unix_sockets:  # Unix sockets never stall
        return Transport
    from pushsa_agent.transport.lossy_transport import LossyTransport

    return LossyTransport


def _find_route(config: ProcessConfig, timeout_s: float) -> str:
    """This process's host as the others know it; "" for the coordinator's own.

    Waits for the coordinator's name to resolve, as a container's does only once it runs.
    """
    host, port = addresses.split(config.coordinator)
    give_up_at, warn_at = time.monotonic() + timeout_s, time.monotonic() + 2
    while True:
        try:
            own = addresses.own_host_towards(host, port)
            # On Debian a host's own name means loopback there, and its real address elsewhere.
            return "" if addresses.is_loopback(own) and not addresses.is_loopback(host) else own
        except LinkError as error:
            if time.monotonic() > give_up_at:
                raise LinkError(f"No link to the coordinator at {host}:{port}: {error}") from None
            if time.monotonic() > warn_at:
                warn_at += 10
                log.warning("Waiting for the coordinator: %s", error)
            time.sleep(0.25)


def _describe_failed_handshakes(config: ProcessConfig) -> str:
    return (
        f"Something listens at {config.coordinator}, but every handshake with it fails, so it is "
        "not the coordinator that these keys were made for. This process may be left from an "
        "earlier run: give all processes their files from one `pushsa deploy`."
    )


@contextmanager
def signals_noted(is_safe: Callable[[], bool] = lambda: False) -> Iterator[list[int]]:
    """Turn Ctrl-C and SIGTERM into entries of a list, to be acted on at a safe moment.

    If it is one already, they raise KeyboardInterrupt too.
    """
    noted: list[int] = []

    def note(number: int, _: object) -> None:
        noted.append(number)
        if is_safe():
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, note)
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main else ())
    }
    try:
        yield noted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
