"""How large things may be. Past a limit, pushsa refuses at once."""

import math
import os

from pushsa_agent import cgroups
from pushsa_agent.errors import InputError

AGENTS = 1_000_000
PROCESSES = 1_024  # on one machine
NEIGHBOURS = 1_000  # of one agent, over a whole cluster run
LOCAL_ARCS = 20_000  # distinct, each a TCP connection
ARCS = 20_000_000  # in one period of a schedule
DIMENSION = 4_096
TUNED_DIMENSION = 1_024  # the sums of tuning and of a fit have K² numbers
STATES = 5_000
TRANSITIONS = 5_000_000
REPLICAS = 100_000
ROUNDS = 10**12
BATCH = 1_000_000
PERIOD = 10_000_000
RECORDS = 100_000
FILE_BYTES = 2**30  # unpacked
MESSAGE_BYTES = 2**28


def cores() -> int:
    """How many this process may use. A container's quota and NUMBA_NUM_THREADS lower it."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = os.environ.get("NUMBA_NUM_THREADS", "")
    asked = int(wanted) if wanted.isdecimal() else math.inf
    return max(1, int(min(count or 1, cgroups.cores(), asked)))


def limit_threads() -> None:
    """Before NumPy loads. Its BLAS would start a spinning thread for every core of the host."""
    if cgroups.cores() < math.inf:
        os.environ.setdefault("OMP_NUM_THREADS", str(cores()))


def require_at_most(what: str, count: float, limit: int, cure: str = "") -> None:
    if count > limit:
        raise InputError(f"{count:,.0f} {what} is past the limit of {limit:,}. {cure}".strip())


def require_memory(what: str, needed_bytes: float, cure: str) -> None:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    available = min(physical, cgroups.memory_bytes())
    if needed_bytes > 0.8 * available:
        raise InputError(
            f"{what} would need about {needed_bytes / 1e9:,.1f} GB of memory, and this machine "
            f"has {available / 1e9:,.1f} GB. {cure}"
        )
