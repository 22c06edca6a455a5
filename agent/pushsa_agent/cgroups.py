"""The limits that a container or a scheduler has set on this process, in cgroups v1 or v2."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP, _ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def cores() -> float:
    quotas = [*_numbers("", "cpu.max"), *_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((quota / period for quota, period in quotas if quota > 0), default=math.inf)


@cache
def memory_bytes() -> float:
    limits = [*_numbers("", "memory.max"), *_numbers("memory", "memory.limit_in_bytes")]
    return min((limit for (limit,) in limits), default=math.inf)


def _numbers(controller: str, *files: str) -> Iterator[list[int]]:
    """Those in these files, for its own group and each above it that has them. v2 is "".

    A container may see its own group as the root, under another path than the one listed.
    """
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in [own, *own.parents] if controller in controllers.split(",") else ():
            with suppress(OSError, ValueError):  # no such file, or "max"
                texts = ((_ROOT / controller / group / file).read_text() for file in files)
                yield [int(word) for text in texts for word in text.split()]
