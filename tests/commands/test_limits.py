"""A container's limits count, and not the host's."""

import os
from pathlib import Path

import pytest

from pushsa_agent import cgroups, limits
from pushsa_agent.errors import InputError

LAYOUTS = {
    "v2, set above its own group": (
        "0::/job/step\n",
        {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000", "memory.max": "1000000"},
    ),
    "v1, with its own group as the root": (
        "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n0::/\n",
        {
            "cpu/cpu.cfs_quota_us": "200000",
            "cpu/cpu.cfs_period_us": "100000",
            "cpu/docker/cpu.cfs_quota_us": "-1",
            "cpu/docker/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "1000000",
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_quota_on_a_large_host(layout, monkeypatch):
    membership, files = LAYOUTS[layout]
    for name, text in (files | {"membership": membership}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(cgroups, "_ROOT", Path())
    for cached in ("cores", "memory_bytes"):
        monkeypatch.setattr(cgroups, cached, getattr(cgroups, cached).__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "environ", {})
    limits.limit_threads()
    assert (limits.cores(), os.environ["OMP_NUM_THREADS"]) == (2, "2")
    with pytest.raises(InputError, match="memory"):
        limits.require_memory("This", 2e6, "")
