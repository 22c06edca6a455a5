"""The ZeroMQ side of a process: the `Messenger` that roles use on real sockets."""

import logging
import math
import os
import socket as sockets
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import zmq
import zmq.backend

from pushsa_agent.protocol import wire
from pushsa_agent.protocol.members import COORDINATOR, ORACLE, everyone, label
from pushsa_agent.protocol.messages import KeepAlive, Message, Received
from pushsa_agent.protocol.ports import LinkError, Timing
from pushsa_agent.protocol.wire import BIN32, SHARE_HEAD, SHARE_START, UINT64
from pushsa_agent.transport import addresses
from pushsa_agent.transport.secure import (
    Keys,
    SecureSockets,
    Socket,
    reserve_descriptors,
    sender_of,
)
from pushsa_agent.transport.share_receiver import GREETINGS, TOKEN_BYTES, ShareReceiver

log = logging.getLogger("pushsa")

_TOPIC_BYTES = 4
_MAX_BATCH = 256
_MAX_QUEUED = 2**14
_HANDSHAKES = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
_EVENT = struct.Struct("=HI")  # and its value; the parser in pyzmq would load 3 MB of asyncio
_NOBLOCK = int(zmq.NOBLOCK)
_send = zmq.backend.Socket.send  # skips pyzmq's wrapper, which costs more than the send


@dataclass(frozen=True)
class ClusterConfig:
    """What every process of a run knows."""

    agent_names: list[str]
    experiment_digest: str
    timing: Timing
    max_frame_bytes: int
    max_neighbours: int
    lossy: bool
    has_oracle: bool = True
    is_masked: bool = False
    liars: int = 0  # that the rule withstands
    may_change: bool = False  # the run can go on without an agent
    removed: tuple[int, ...] = ()

    @property
    def members(self) -> list[int]:
        return everyone(len(self.agent_names), self.has_oracle)

    @property
    def needed_members(self) -> list[int]:
        return [member for member in self.members if member not in self.removed]

    def descriptors(self, member: int) -> int:
        """How many open files a process needs, with room for connections that are closing."""
        per_neighbour = 6 if self.lossy else 4
        return 48 + (
            per_neighbour * self.max_neighbours if member >= 0 else 3 * len(self.agent_names)
        )


@dataclass(frozen=True)
class ProcessConfig:
    """What one process alone knows."""

    member: int
    keys: Keys
    coordinator: str
    listen: str = ""
    advertise: str = ""
    schedule_port: int = 0
    listener_fd: int | None = None  # a launcher's socket, which outlives a coordinator
    restarts: int = 0
    data_digest: str = ""
    rows: int = 0
    is_live: bool = False
    agents: int = 0  # as in its Identity
    unix_sockets: bool = False  # every agent is on this host, and listens on one as well


class Transport:
    def __init__(
        self, cluster: ClusterConfig, config: ProcessConfig, incarnation: str, own_host: str
    ) -> None:
        reserve_descriptors(needed := cluster.descriptors(config.member))
        self.handshakes_failed = 0  # with the coordinator, since the last that worked
        self._cluster = cluster
        self._config = config
        # Credit bounds every queue, but a liar is given credit without reading.
        max_queued = _MAX_QUEUED if cluster.liars else 0
        self._secure = SecureSockets(config.keys, cluster.max_frame_bytes, needed, max_queued)
        self._poller = zmq.Poller()
        self._poller.register(self._secure.zap_handler, zmq.POLLIN)
        self._outgoing: dict[int, tuple[Socket, bytes]] = {}  # each with its token
        self._publishers: dict[Socket, int] = {}
        self._logged_errors: set[tuple[int, type]] = set()
        self._monitors: dict[Socket, Callable[[int, int], None]] = {}
        try:
            self.address = self._open(incarnation, own_host)
        except BaseException:
            self.close()
            raise

    def _open(self, incarnation: str, own_host: str) -> str:
        config = self._config
        host, port = addresses.split(config.listen)
        public_host, public_port = addresses.split(config.advertise)
        host = addresses.resolve(host or (not public_host and own_host) or addresses.ANY_HOST)
        publishes = config.member in (COORDINATOR, ORACLE)
        self._data_socket = self._secure.server(zmq.PUB if publishes else zmq.PULL)
        self._shares = ShareReceiver(
            self._data_socket,
            len(self._cluster.agent_names),
            self._cluster.timing.heartbeat_s / 2,
            self._decode,
        )
        self.try_receive = self._shares.try_receive
        if not publishes:
            self._poller.register(self._data_socket, zmq.POLLIN)

        if config.member == COORDINATOR:
            self._control = self._secure.server(zmq.ROUTER)
            port = port or addresses.split(config.coordinator)[1]
            _bind(self._control, host, port, config.listener_fd)
            port = config.schedule_port
        else:
            self._control = self._connect_coordinator(incarnation)
        self._poller.register(self._control, zmq.POLLIN)
        port = self._listen(host, port or public_port)
        reachable = own_host if host == addresses.ANY_HOST else host
        return f"{public_host or reachable}:{public_port or port}"

    def _listen(self, host: str, port: int) -> int:
        port = _bind(self._data_socket, host, port)
        if self._config.unix_sockets and self._config.member >= 0:
            self._data_socket.bind(self._unix_endpoint(self._config.member, port))
        return port

    def _connect_coordinator(self, incarnation: str) -> Socket:
        control = self._secure.client(zmq.DEALER, COORDINATOR)
        control.routing_id = incarnation.encode()
        control.linger = 500  # ms, for the last heartbeat
        self._watch(control, _HANDSHAKES, self._note_handshake)
        control.connect(self._control_endpoint)
        self._outgoing[COORDINATOR] = control, b""
        return control

    @property
    def _control_endpoint(self) -> str:
        """By name, which ZeroMQ resolves anew each time: a restarted container may have moved."""
        return "tcp://{}:{}".format(*addresses.split(self._config.coordinator))

    def retry_coordinator(self) -> None:
        """ZeroMQ itself never tries again where its key was refused."""
        self._control.disconnect(self._control_endpoint)
        self._control.connect(self._control_endpoint)

    def _watch(self, socket: Socket, events: int, on_event: Callable[[int, int], None]) -> Socket:
        """Have `on_event` called with each of these events, and its value."""
        # The default name comes from a descriptor, which may be reused while still bound.
        monitor = socket.get_monitor_socket(events, f"inproc://{os.urandom(16).hex()}")
        self._monitors[monitor] = on_event
        self._poller.register(monitor, zmq.POLLIN)
        return monitor

    def _unwatch(self, monitor: Socket) -> None:
        del self._monitors[monitor]
        self._poller.unregister(monitor)
        monitor.close()

    def _note_handshake(self, event: int, _: int) -> None:
        has_worked = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
        self.handshakes_failed = 0 if has_worked else self.handshakes_failed + 1

    def send(self, members: Iterable[int], message: Message) -> None:
        """Never blocks: a frame that cannot be queued is lost, like one on a broken connection."""
        frame = wire.encode(message)
        for member in members:
            socket, token = self._outgoing[member]
            with suppress(zmq.Again):
                _send(socket, token + frame, _NOBLOCK)

    def share(self, agents: Iterable[int], epoch: int, round: int, values: bytes) -> None:
        head = SHARE_HEAD.pack(SHARE_START, epoch, UINT64, round, BIN32, len(values))
        for agent in agents:
            try:
                socket, token = self._outgoing[agent]
                _send(socket, token + head + values, _NOBLOCK)
            except (zmq.Again, KeyError):  # a liar may have no address
                pass

    def note_miss(self, agent: int) -> None:
        """Only LossyTransport has a fallback."""

    def publish(self, topic: int, message: Message) -> None:
        self._data_socket.send(_prefix(topic) + wire.encode(message))

    def reply(self, incarnation: str, message: Message) -> None:
        self._control.send_multipart([incarnation.encode(), wire.encode(message)])

    def connect(self, member: int, address: str) -> None:
        endpoint = self._endpoint(member, address)
        socket = self._secure.client(zmq.PUSH, member)
        self._outgoing[member] = socket, (token := os.urandom(TOKEN_BYTES))
        socket.rcvhwm = 1  # nothing should come back
        self._connect_push(member, socket, endpoint)
        for _ in range(GREETINGS):
            socket.send(token, _NOBLOCK)

    def admit(self, agent: int, public_key: str) -> None:
        self._secure.admit(agent, public_key)

    def _connect_push(self, member: int, socket: Socket, endpoint: str) -> None:
        socket.connect(endpoint)

    def subscribe(self, member: int, address: str, topic: int) -> None:
        endpoint = self._endpoint(member, address)
        socket = self._secure.client(zmq.SUB, member)
        socket.subscribe(_prefix(topic))
        socket.connect(endpoint)
        self._publishers[socket] = member
        self._poller.register(socket, zmq.POLLIN)

    def _endpoint(self, member: int, address: str) -> str:
        try:
            host, port = addresses.split(address)
            host = addresses.resolve(host or addresses.split(self._config.coordinator)[0])
        except LinkError as error:
            raise LinkError(f"{self._label(member)} at {address}: {error}") from None
        is_local = self._config.unix_sockets and member >= 0
        return self._unix_endpoint(member, port) if is_local else f"tcp://{host}:{port}"

    def _unix_endpoint(self, agent: int, port: int) -> str:
        """In Linux's abstract namespace, where a killed process leaves no file behind."""
        return f"ipc://@pushsa-{self._config.keys.public[agent][:12].encode().hex()}-{port}"

    def reset(self, epoch_id: str) -> None:
        for member in self._outgoing.keys() - {COORDINATOR}:
            socket, _ = self._outgoing.pop(member)
            socket.disable_monitor()
            socket.close()
        for socket in self._publishers:
            self._poller.unregister(socket)
            socket.close()
        self._publishers = {}

    def receive(self, timeout_s: float) -> Iterator[Received]:
        """The messages that are waiting on any socket, or that come first."""
        for socket, _ in self._poller.poll(math.ceil(max(timeout_s, 0) * 1000)):
            self._shares.note_poll(socket is self._data_socket)
            if socket is self._secure.zap_handler:
                while socket.poll(0):
                    self._secure.answer_handshake()
            elif socket in self._monitors:
                self._monitors[socket](*_EVENT.unpack(socket.recv_multipart()[0]))
            else:
                yield from self._drain(socket)

    def _drain(self, source: Socket) -> Iterator[Received]:
        with suppress(zmq.Again):
            for _ in range(_MAX_BATCH):
                if not source.closed and (received := self._read(source)):
                    yield received

    def _read(self, socket: Socket) -> Received | None:
        if socket is self._data_socket:
            sender, data = self._shares.with_key(socket.recv(_NOBLOCK, copy=False))
            return None if len(data) == TOKEN_BYTES else self._decode(sender, data[TOKEN_BYTES:])
        frames = socket.recv_multipart(_NOBLOCK, copy=False)
        frame = frames[-1]
        if socket in self._publishers:
            return self._decode(self._publishers[socket], frame.bytes[_TOPIC_BYTES:])
        if self._config.member != COORDINATOR:
            return self._decode(COORDINATOR, frame.bytes)
        received = self._decode(sender_of(frame), frame.bytes)
        if received is None:
            # Any answer shows the sender this side's protocol version.
            socket.send_multipart([frames[0], wire.encode(KeepAlive())])
        return received

    def _decode(self, sender: int, frame: bytes) -> Received | None:
        try:
            return sender, wire.decode(frame)
        except wire.WireError as error:
            if sender == COORDINATOR and isinstance(error, wire.VersionError):
                raise LinkError(f"The coordinator refused this process: {error}.") from None
            if (sender, type(error)) not in self._logged_errors:
                self._logged_errors.add((sender, type(error)))
                log.warning("Refused a message from %s: %s.", self._label(sender), error)
            return None

    def _label(self, member: int) -> str:
        return label(member, self._cluster.agent_names)

    def close(self) -> None:
        self._secure.close()


def _prefix(topic: int) -> bytes:
    return topic.to_bytes(_TOPIC_BYTES, "big", signed=True)


def _bind(socket: Socket, host: str, port: int, listener_fd: int | None = None) -> int:
    """Listen, and return the port, which the system picks when given 0."""
    if listener_fd is not None:
        socket.set(zmq.USE_FD, sockets.dup(listener_fd))
    try:
        socket.bind(f"tcp://{host}:{port or '*'}")
    except zmq.ZMQError as error:
        raise cannot_listen(host, port, zmq.strerror(error.errno or 0)) from None
    return addresses.split(socket.getsockopt_string(zmq.LAST_ENDPOINT))[1]


def cannot_listen(host: str, port: int, cause: str) -> LinkError:
    return LinkError(
        f"Cannot listen on {host}:{port} ({cause}). Is this process already running? Otherwise "
        "give --listen an address of this machine and a free port."
    )
