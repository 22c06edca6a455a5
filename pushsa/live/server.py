"""The server's process. It only reads the run folder.

A byte on standard input says that the run has ended. The end of the input alone says that the
caller was killed, and a new one may want the port.
"""

import asyncio
import json
import logging
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from pushsa.live import metrics, page
from pushsa.live.watcher import Status, Watcher

_CORE_SHARE, _BURST_S = 0.02, 0.5  # of CPU time
_IDLE_S = 30.0
_GOODBYE_S = 2.5  # an open page asks every second
_LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".svc")
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "script-src 'self'; connect-src 'self'; frame-ancestors 'none'",
}
_ROUTES: dict[str, tuple[str, Callable[[Status], str]]] = {
    "/": ("text/html; charset=utf-8", page.render),
    "/page.js": ("text/javascript", lambda _: page.script()),
    "/status.json": ("application/json", json.dumps),
    "/metrics": (CONTENT_TYPE_LATEST, metrics.render),
    "/healthz": ("text/plain", lambda status: f"{status['state']}\n"),
}


class CpuBudget:
    """Pauses this whole process once it has had its share, however many clients there are."""

    def __init__(self) -> None:
        self._free_at, self._used_s = 0.0, time.process_time()

    def pause_if_spent(self) -> None:
        now, used_s = time.monotonic(), time.process_time()
        self._free_at = max(self._free_at, now) + (used_s - self._used_s) / _CORE_SHARE
        self._used_s = used_s
        select.select([sys.stdin], [], [], max(0, self._free_at - now - _BURST_S / _CORE_SHARE))


class Server:
    def __init__(self, folder: Path, host: str) -> None:
        self._watcher, self._budget = Watcher(folder), CpuBudget()
        self._names = {host.lower(), socket.gethostname().lower(), socket.getfqdn().lower()}
        self._bodies: dict[str, tuple[Status, bytes]] = {}  # by path
        self._page_seen_at = -_GOODBYE_S

    async def run(self, listener: socket.socket) -> None:
        app = web.Application(middlewares=[self._guard])
        app.add_routes(web.get(path, partial(self._answer, path)) for path in _ROUTES)
        runner = web.AppRunner(app, access_log=None, keepalive_timeout=_IDLE_S)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        while not select.select([sys.stdin], [], [], 0)[0]:
            await asyncio.sleep(0.05)
            self._budget.pause_if_spent()
        if os.read(sys.stdin.fileno(), 1):
            self._watcher.note_end()
            await asyncio.sleep(self._page_seen_at + _GOODBYE_S - time.monotonic())

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        self._budget.pause_if_spent()
        if not self._is_own_name(request.host.partition(":")[0].lower()):
            raise web.HTTPForbidden(text="Use this host's address, or give its name in --serve.\n")
        return await handler(request)

    def _is_own_name(self, host: str) -> bool:
        """Any web site could point a name of its own at this machine, and read the answer."""
        with suppress(ValueError):
            return bool(IPv4Address(host))
        return "." not in host or host in self._names or host.endswith(_LOCAL_SUFFIXES)

    async def _answer(self, path: str, _: web.Request) -> web.Response:
        status, (kind, render) = self._watcher.status(), _ROUTES[path]
        if path not in self._bodies or self._bodies[path][0] is not status:
            self._bodies[path] = status, render(status).encode(errors="replace")
        if path == "/":
            self._page_seen_at = time.monotonic()
        return web.Response(
            body=self._bodies[path][1],
            status=503 if path == "/healthz" and not status["healthy"] else 200,
            headers=_HEADERS | {"Content-Type": kind},
        )


def main(listener_fd: str, host: str, folder: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler signals every process at once
    logging.disable()  # or any client could fill the run's log
    server = Server(Path(folder), host)
    asyncio.new_event_loop().run_until_complete(server.run(socket.socket(fileno=int(listener_fd))))
    os._exit(0)  # without waiting for any client


if __name__ == "__main__":
    main(*sys.argv[1:])
