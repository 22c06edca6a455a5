"""Starting the server. It is a process of its own, so that no client can hold up the run."""

import logging
import os
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pushsa_agent.errors import InputError
from pushsa_agent.protocol.ports import LinkError
from pushsa_agent.transport import addresses
from pushsa_coordinator.launch.children import child_environment, python_module

log = logging.getLogger("pushsa")

Address = str | int | None  # [HOST:]PORT; None for no server

_LOOPBACK = "127.0.0.1"
_EXIT_WAIT_S = 5.0


@contextmanager
def live_server(address: Address) -> Iterator[Callable[[Path], None]]:
    """Takes the port at once, or refuses. Gives a function that starts serving a run folder."""
    if address is None:
        yield lambda _: None
        return
    host, port = _split(str(address))
    servers: list[subprocess.Popen[bytes]] = []

    def serve(folder: Path) -> None:
        if not servers:
            servers.append(_start(listener, host, folder))
            shown = _LOOPBACK if host == addresses.ANY_HOST else host
            log.info("The live page is at http://%s:%d/", shown, listener.getsockname()[1])
            listener.close()

    with _listen(host, port) as listener:
        try:
            yield serve
        finally:
            for server in servers:
                with suppress(subprocess.TimeoutExpired):
                    server.communicate(b"!", _EXIT_WAIT_S)  # it tells open pages, and exits
                server.kill()
                server.wait()


def _split(address: str) -> tuple[str, int]:
    with suppress(LinkError):
        host, port = addresses.split(address if ":" in address else f":{address}")
        if address.rpartition(":")[2]:
            return host or _LOOPBACK, port
    raise InputError(f"--serve takes PORT or HOST:PORT, with an IPv4 host, and not {address!r}.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((addresses.resolve(host), port))
    except LinkError as error:
        raise InputError(f"--serve: {error}") from None
    except OSError as error:
        raise InputError(
            f"cannot serve on {host}:{port} ({os.strerror(error.errno or 0)}). Give --serve an "
            "address of this machine and a free port, or 0 for any."
        ) from None


def _start(listener: socket.socket, host: str, folder: Path) -> subprocess.Popen[bytes]:
    arguments = str(listener.fileno()), host, str(folder.resolve())
    return subprocess.Popen(
        [*python_module("pushsa.live.server"), *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
        env=child_environment(),
        start_new_session=True,  # Ctrl-C reaches only the caller
    )
