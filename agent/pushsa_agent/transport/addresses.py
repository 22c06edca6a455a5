"""HOST:PORT addresses, which ZeroMQ wants as numbers and users give as names."""

import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from pushsa_agent.protocol.ports import LinkError

ANY_HOST = "0.0.0.0"


def split(address: str) -> tuple[str, int]:
    """The host and port of HOST:PORT, HOST or :PORT. What is left out is "" or 0."""
    host, _, port = address.removeprefix("tcp://").partition(":")
    if port and not (port.isdecimal() and int(port) < 2**16):
        raise LinkError(f"{address!r} is not an address: write HOST:PORT, with an IPv4 host.")
    return ANY_HOST if host == "*" else host, int(port or 0)


def resolve(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError):
        raise LinkError(f"the host name {host!r} does not resolve here.") from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@contextmanager
def reserved_port() -> Iterator[int]:
    """A TCP port that ZeroMQ can listen on, but that the system hands to no other socket."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((ANY_HOST, 0))
        yield holder.getsockname()[1]


def own_host_towards(host: str, port: int) -> str:
    """This machine's address on the route to another. No packet is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((resolve(host), port))
        except OSError as error:
            raise LinkError(f"there is no route to {host} ({error.strerror}).") from None
        return str(probe.getsockname()[0])
