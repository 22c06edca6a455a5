"""Reading an agent's own socket in the middle of a round, far more cheaply than a poll of all.

Asking ZeroMQ whose key a frame came under costs more than the frame does. So each connection has a
random name, which only its two ends know, and the key is asked for once a name.
"""

import time
from collections.abc import Callable

import zmq

from pushsa_agent.protocol.wire import SHARE_HEAD, SHARE_START
from pushsa_agent.transport.secure import Socket

# Between these, one millisecond for each agent, as a round may take that long.
_LEAST_PATIENCE_MS, _MOST_PATIENCE_MS = 20, 200
_STINT_S = 0.5
_HEAD_BYTES = SHARE_HEAD.size


class Ear:
    def __init__(
        self, router: Socket, agents: int, complain: Callable[[int, bytes], object]
    ) -> None:
        router.rcvtimeo = min(max(agents, _LEAST_PATIENCE_MS), _MOST_PATIENCE_MS)
        self._router, self._receive = router, router.recv
        self._complain = complain
        self._senders: dict[bytes, int] = {}  # by the name of their connection
        self._deaf_at = 0.0

    def note_poll(self, has_message: bool) -> None:
        """After a wait in vain, only a message ends the deafness: a handshake may be due first."""
        if has_message or self._deaf_at:
            self._deaf_at = time.monotonic() + _STINT_S

    def try_receive(self) -> tuple[int, int, int, bytes] | None:
        if time.monotonic() > self._deaf_at:
            return None
        try:
            sender = self._senders.get(part := self._receive())
            sender, part = self._meet(part) if sender is None else (sender, self._receive())
        except zmq.Again:
            self._deaf_at = 0.0
            return None
        while sender is not None:
            if len(part) > _HEAD_BYTES and (head := SHARE_HEAD.unpack_from(part))[0] == SHARE_START:
                return sender, head[1], head[3], part[_HEAD_BYTES:]
            self._complain(sender, part)
            sender, part = self._meet(part)  # after a message of many parts, this may be a name
        return None

    def _meet(self, name: bytes) -> tuple[int | None, bytes]:
        """The sender and the last part of the message that this begins, if it begins one."""
        if not self._router.get(zmq.RCVMORE):
            return None, b""
        frame = self._router.recv_multipart(copy=False)[-1]
        self._senders[name] = int(frame.get("User-Id"))
        return self._senders[name], frame.bytes
