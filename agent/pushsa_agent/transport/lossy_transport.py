"""An agent's transport on lossy links, where a message is of use for a few milliseconds.

Left alone, Linux waits 200 ms before it sends a lost packet again, doubles that each time, and
queues stale messages meanwhile. So TCP's timers are shortened, and UDP is used when it stalls.
"""

import socket
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

import zmq

from pushsa_agent.protocol.messages import Message, Received
from pushsa_agent.transport import addresses
from pushsa_agent.transport.datagrams import Datagrams
from pushsa_agent.transport.secure import Socket
from pushsa_agent.transport.sockets import ClusterConfig, ProcessConfig, Transport, cannot_listen

_QUEUE_MESSAGES = 64  # ZeroMQ counts up to half of these as queued after they have gone
_TCP_OPTIONS = {
    16: 1,  # TCP_THIN_LINEAR_TIMEOUTS: no doubling for the first six tries
    25: 1,  # TCP_NOTSENT_LOWAT: leave what cannot go yet in ZeroMQ's short queue
    45: 8_000,  # TCP_RTO_MIN_US, from Linux 6.15
}
_PORT_TRIES = 16
# Copies would only add to the load of a neighbour that is busy or far, but still heard over TCP.
STALLED_AFTER_MISSES = 8


class LossyTransport(Transport):
    def __init__(
        self, cluster: ClusterConfig, config: ProcessConfig, incarnation: str, own_host: str
    ) -> None:
        self._datagrams = Datagrams(config.member, config.keys, self._decode)
        self._push_monitors: list[Socket] = []
        self._misses: Counter[int] = Counter()  # by neighbour, since its last TCP message
        super().__init__(cluster, config, incarnation, own_host)
        self._poller.register(self._datagrams.socket.fileno(), zmq.POLLIN)

    def _listen(self, host: str, port: int) -> int:
        """On one port number for TCP and UDP, so that an agent has one address."""
        self._watch(self._data_socket, zmq.EVENT_ACCEPTED, _tune_tcp)
        for _ in range(1 if port else _PORT_TRIES):
            bound = super()._listen(host, port)
            with suppress(OSError):
                self._datagrams.socket.bind((host, bound))
                return bound
            self._data_socket.unbind(f"tcp://{host}:{bound}")
        raise cannot_listen(host, bound, "lossy links need this port for UDP too")

    def _connect_push(self, member: int, push: Socket, endpoint: str) -> None:
        if member >= 0:
            # Drop what cannot be sent soon and, after a partition, reconnect rather than wait.
            push.sndhwm = _QUEUE_MESSAGES
            push.tcp_maxrt = push.connect_timeout = 3000
            push.handshake_ivl = 5000
            self._push_monitors.append(self._watch(push, zmq.EVENT_CONNECTED, _tune_tcp))
            self._datagrams.connect(member, addresses.split(endpoint))
        super()._connect_push(member, push, endpoint)

    def send(self, members: Iterable[int], message: Message) -> None:
        for member in members:
            super().send([member], message)
            self._datagrams.send_copy(member, message)

    def note_miss(self, agent: int) -> None:
        self._misses[agent] += 1
        if self._misses[agent] >= STALLED_AFTER_MISSES:
            self._datagrams.request_datagrams(agent)

    def _drain(self, source: Socket | int) -> Iterator[Received]:
        if isinstance(source, int):  # the poller gives back a plain socket's descriptor
            yield from self._datagrams.receive()
            return
        for sender, message in super()._drain(source):
            self._misses[sender] = 0
            yield sender, message

    def reset(self, epoch_id: str) -> None:
        super().reset(epoch_id)
        self._datagrams.reset(epoch_id)
        while self._push_monitors:
            self._unwatch(self._push_monitors.pop())

    def close(self) -> None:
        self._datagrams.socket.close()
        super().close()


def _tune_tcp(event: int, descriptor: int) -> None:
    """Set the options that ZeroMQ does not offer, on a connection that it has just made."""
    if sys.platform != "linux":
        return
    with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as tcp:
        for option, value in _TCP_OPTIONS.items():
            tcp.setsockopt(socket.IPPROTO_TCP, option, value)
