"""What `--serve` costs a run of 8 processes, with 50 idle connections and a page that is open."""

import socket
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import psutil

from benchmarks.cluster import on_processes
from benchmarks.timing import heading, medians, row
from benchmarks.workload import Workload
from pushsa_agent.transport.addresses import reserved_port

WORK = Workload(8, 16_000)
_IDLE = 50


def _clients(port, done, shares):
    """Notes the server's CPU time, as a share of one core."""
    with ExitStack() as stack, closing(HTTPConnection("127.0.0.1", port)) as page:
        while not done.wait(0.1):
            with suppress(OSError):
                page.connect()
                break
        for _ in range(_IDLE):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        readings = []
        with suppress(OSError, psutil.Error, StopIteration):
            while not done.wait(1.0):
                page.request("GET", "/")
                page.getresponse().read()
                if not readings:
                    children = psutil.Process().children()
                    server = next(
                        each for each in children if "pushsa.live.server" in each.cmdline()
                    )
                readings.append((time.monotonic(), sum(server.cpu_times()[:2])))
        (began_at, first_s), (ended_at, last_s) = readings[0], readings[-1]
        shares.append((last_s - first_s) / (ended_at - began_at))


def served(shares):
    with reserved_port() as port:
        done = threading.Event()
        clients = threading.Thread(target=_clients, args=(port, done, shares))
        clients.start()
        try:
            return on_processes(WORK, serve=port)
        finally:
            done.set()
            clients.join()


def main():
    shares = []
    plain, watched = medians(
        {"plain": lambda: on_processes(WORK), "watched": lambda: served(shares)}
    ).values()
    heading("--serve", "rounds a second without", "with", "ratio", "the server's share of a core")
    row(plain, watched, watched / plain, f"{sorted(shares)[len(shares) // 2]:.1%}")
