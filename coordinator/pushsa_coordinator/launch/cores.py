"""Sharing a Linux machine's cores among more agents than it has."""

import os
from contextlib import suppress

# With this many agents for each core, one more on some of them hardly slows the rest.
_MANY_PER_CORE = 4
# With no more on their way to a core, it would often be idle while agents queue for another.
_FEW_MESSAGES = 4


def pin_to_core(agent: int, agents: int, neighbours: int) -> None:
    """Keep the agent and its I/O thread on one core, and let each finish before the other runs."""
    cores = sorted(os.sched_getaffinity(0))
    each, spare = divmod(agents, len(cores))
    if each >= _MANY_PER_CORE or (each > 1 and not spare):
        with suppress(OSError):  # a sandbox may forbid it, which costs only speed
            if each * neighbours > _FEW_MESSAGES:
                os.sched_setaffinity(0, [cores[agent * len(cores) // agents]])
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
