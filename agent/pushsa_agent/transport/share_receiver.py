"""Reading an agent's PULL socket in the middle of a round, far more cheaply than a poll of all.

Asking ZeroMQ which key a frame came under costs more than receiving it. So every frame begins with
its connection's random token, and the key is asked for once a token. CURVE hides a token from all
but the two ends, and no two connections share one, so a member can use only its own.
"""

import time
from collections.abc import Callable

import zmq

from pushsa_agent.protocol.wire import SHARE_HEAD, SHARE_START
from pushsa_agent.transport.secure import Socket, sender_of

TOKEN_BYTES = 16

# Between these, one millisecond for each agent, as a round may take that long.
_MIN_WAIT_MS, _MAX_WAIT_MS = 20, 200
_MAX_UNPOLLED_S = 0.5  # how long the other sockets may go unread
_VALUES_AT = TOKEN_BYTES + SHARE_HEAD.size


class ShareReceiver:
    def __init__(
        self, pull: Socket, agents: int, log_if_malformed: Callable[[int, bytes], object]
    ) -> None:
        pull.rcvtimeo = min(max(agents, _MIN_WAIT_MS), _MAX_WAIT_MS)
        self._receive = pull.recv
        self._log_if_malformed = log_if_malformed
        self._senders: dict[bytes, int] = {}  # by token
        self._tokens: dict[int, bytes] = {}  # by sender
        self._poll_at = 0.0

    def note_poll(self, has_message: bool) -> None:
        """After a timeout, use the full poll until a message comes: a handshake may be waiting."""
        if has_message or self._poll_at:
            self._poll_at = time.monotonic() + _MAX_UNPOLLED_S

    def try_receive(self) -> tuple[int, int, int, bytes] | None:
        if time.monotonic() > self._poll_at:
            return None
        try:
            frame = self._receive(0, False)  # only an uncopied frame can be asked for its key
        except zmq.Again:
            self._poll_at = 0.0
            return None
        data = frame.bytes
        if len(data) > _VALUES_AT:
            start, epoch, _, round, _, _ = SHARE_HEAD.unpack_from(data, TOKEN_BYTES)
            if start == SHARE_START:
                if (sender := self._senders.get(data[:TOKEN_BYTES])) is None:
                    sender = self._learn_token(frame)
                return sender, epoch, round, data[_VALUES_AT:]
        self._log_if_malformed(sender_of(frame), data[TOKEN_BYTES:])
        return None

    def _learn_token(self, frame: zmq.Frame) -> int:
        """Keep only each sender's latest, so that no member can make the table grow."""
        sender, token = sender_of(frame), frame.bytes[:TOKEN_BYTES]
        self._senders.pop(self._tokens.get(sender, b""), None)
        self._senders[token], self._tokens[sender] = sender, token
        return sender
