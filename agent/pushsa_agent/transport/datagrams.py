"""UDP between neighbours on lossy links, as a fallback for when TCP stalls.

A lost acknowledgement looks like a long round trip to TCP, so at 30% loss its timer climbs to
seconds, whatever its options. An agent that receives nothing therefore asks the neighbour to send
its next messages as datagrams too. ZeroMQ's own UDP is a draft, without CURVE.

A datagram is its sender's number, and a NaCl box between the two agents' CURVE keys. The box has
that number again, so that it cannot be reflected, and a token of the epoch, so that it cannot be
replayed to another epoch or run. Within an epoch, requests are numbered, and each is taken once.
"""

import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from nacl.exceptions import CryptoError
from nacl.public import Box, PrivateKey, PublicKey
from zmq.utils import z85

from pushsa_agent.digests import digest
from pushsa_agent.protocol import wire
from pushsa_agent.protocol.messages import Message, Received
from pushsa_agent.transport.pieces import PIECE_BYTES, Assembly, cut
from pushsa_agent.transport.secure import Keys

COPIES_PER_REQUEST = 64

_SENDER_BYTES, _TOKEN_BYTES = 4, 16
_HEAD = struct.Struct(f">I{_TOKEN_BYTES}sBB")  # sender, token, index and count of pieces
_NUMBER_BYTES = 8
_REQUEST = 0  # in place of the count of pieces
_MAX_BATCH = 256


@dataclass
class _Neighbour:
    address: tuple[str, int]
    box: Box
    last_request: int = 0
    copies_left: int = 0
    assembly: Assembly = field(default_factory=Assembly)


class Datagrams:
    def __init__(
        self, agent: int, keys: Keys, decode: Callable[[int, bytes], Received | None]
    ) -> None:
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.setblocking(False)
        self._agent = agent
        self._keys = keys
        self._secret = PrivateKey(z85.decode(keys.secret))
        self._decode = decode
        self._token = b""
        self._requests = 0
        self._neighbours: dict[int, _Neighbour] = {}

    def connect(self, agent: int, address: tuple[str, int]) -> None:
        public = PublicKey(z85.decode(self._keys.public[agent]))
        self._neighbours[agent] = _Neighbour(address, Box(self._secret, public))

    def reset(self, epoch_id: str) -> None:
        self._token = digest([epoch_id.encode()])[:_TOKEN_BYTES]
        self._neighbours.clear()

    def request_datagrams(self, agent: int) -> None:
        self._requests += 1
        head = _HEAD.pack(self._agent, self._token, 0, _REQUEST)
        self._send(self._neighbours[agent], head + self._requests.to_bytes(_NUMBER_BYTES))

    def send_copy(self, member: int, message: Message) -> None:
        """Send this message as datagrams too, if that member has recently asked for them."""
        if (neighbour := self._neighbours.get(member)) and neighbour.copies_left:
            neighbour.copies_left -= 1
            pieces = cut(message)
            for index, piece in enumerate(pieces):
                head = _HEAD.pack(self._agent, self._token, index, len(pieces))
                self._send(neighbour, head + wire.encode(piece))

    def _send(self, neighbour: _Neighbour, plaintext: bytes) -> None:
        with suppress(OSError):  # a full buffer or a firewall loses it, like any other
            datagram = plaintext[:_SENDER_BYTES] + neighbour.box.encrypt(plaintext)
            self.socket.sendto(datagram, neighbour.address)

    def receive(self) -> Iterator[Received]:
        with suppress(BlockingIOError):
            for _ in range(_MAX_BATCH):
                with suppress(CryptoError, struct.error):  # anyone can send to a UDP port
                    if received := self._decrypt(self.socket.recv(2 * PIECE_BYTES)):
                        yield received

    def _decrypt(self, datagram: bytes) -> Received | None:
        sender = int.from_bytes(datagram[:_SENDER_BYTES])
        if not (neighbour := self._neighbours.get(sender)):
            return None
        plaintext = neighbour.box.decrypt(datagram[_SENDER_BYTES:])
        sealed_by, token, index, count = _HEAD.unpack_from(plaintext)
        if (sealed_by, token) != (sender, self._token):
            return None
        if count == _REQUEST:
            if (number := int.from_bytes(plaintext[_HEAD.size :])) > neighbour.last_request:
                neighbour.last_request, neighbour.copies_left = number, COPIES_PER_REQUEST
            return None
        if not (piece := self._decode(sender, plaintext[_HEAD.size :])):
            return None
        message = neighbour.assembly.add(index, count, piece[1])
        return None if message is None else (sender, message)
