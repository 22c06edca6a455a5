"""What a deployed process's command does around its role: its user, signals, log and restarts.

Docker restarts on any exit code but 0, and Slurm and MPI restart nothing. So a process restarts
itself, and only where that can help.
"""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pushsa_agent.errors import OWN_EXIT_CODES, PushsaError, describe_exit
from pushsa_agent.logs import stamp_log
from pushsa_agent.protocol.members import slug
from pushsa_agent.protocol.ports import Timing
from pushsa_agent.site.node import FilePath, Node

log = logging.getLogger("pushsa")


@contextmanager
def launched(
    file: Path,
    role: str,
    as_owner: bool = False,
    data: FilePath | None = None,
    key: FilePath | None = None,
    **addresses: str | None,
) -> Iterator[Node]:
    """An error that leaves the block is one that the other processes have not heard of."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # as PID 1 it would be ignored
    if as_owner:
        _become_owner(file)
    node = Node.read(file, role, data, key, **addresses)
    stamp_log(slug(node.config.member))
    if node.process.restarts:
        _restart_when_killed(node.process.restarts)
    try:
        yield node
    except PushsaError as error:
        if node.process.restarts is not None:
            log.error("%s Telling the other processes.", error)
        node.quit(Timing().timeout_s)
        raise


def _become_owner(file: Path) -> None:
    """Under a rootless engine the caller is the container's root, and under any other is not."""
    if os.geteuid() == 0 and file.exists() and (owner := file.stat()).st_uid:
        os.setgroups([])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)


def _restart_when_killed(restarts: int) -> None:
    """Returns in a child. This process passes signals on to it, and exits as the last one did."""
    child, is_stopping = 0, False

    def pass_on(number: int, _: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for left in range(restarts, -1, -1):
        # A signal that comes around the fork waits until each side has its handler.
        held = signal.pthread_sigmask(signal.SIG_BLOCK, stops := (signal.SIGINT, signal.SIGTERM))
        child = os.fork()
        for number in stops:
            signal.signal(number, pass_on if child else signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, held)
        if not child:
            return
        while (ended := os.wait())[0] != child:  # PID 1 inherits every orphan
            pass
        code = os.waitstatus_to_exitcode(ended[1])
        if code in OWN_EXIT_CODES or is_stopping or not left:
            os._exit(code if code >= 0 else 128 - code)
        log.warning("The process %s. Starting it again.", describe_exit(code))
