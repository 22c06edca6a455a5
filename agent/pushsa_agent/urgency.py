"""Making TCP fit for lossy links, where a message is of use for a few milliseconds.

Left alone, Linux waits 200 ms before it sends a lost packet again, doubles that each time, and
queues stale messages meanwhile. At 30% loss almost nothing then arrives in time.
"""

import socket
import sys
from contextlib import suppress

from pushsa_agent.secure import Socket

_QUEUE_MESSAGES = 64  # ZeroMQ counts up to half of these as queued after they have gone
_TCP_OPTIONS = {
    16: 1,  # TCP_THIN_LINEAR_TIMEOUTS: no doubling for the first six tries
    25: 1,  # TCP_NOTSENT_LOWAT: leave what cannot go yet in ZeroMQ's short queue
    45: 8_000,  # TCP_RTO_MIN_US, from Linux 6.15
}


def make_impatient(outlet: Socket) -> None:
    """Drop what cannot be sent soon and, after a partition, dial again rather than wait."""
    outlet.sndhwm = _QUEUE_MESSAGES
    outlet.tcp_maxrt = outlet.connect_timeout = 3000
    outlet.handshake_ivl = 5000


def hasten(descriptor: int) -> None:
    """For a connection that ZeroMQ has just made. It has no such options of its own."""
    if sys.platform != "linux":
        return
    with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as tcp:
        for option, value in _TCP_OPTIONS.items():
            tcp.setsockopt(socket.IPPROTO_TCP, option, value)
