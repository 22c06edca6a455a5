"""--to hosts: the user is the engine."""

import shlex
from pathlib import Path

from pushsa.deployment.layout import Layout
from pushsa_agent.transport import addresses


def write(layout: Layout, folder: Path) -> list[str]:
    host = addresses.split(layout.address)[0]
    here = shlex.quote(str(folder))
    return [
        f"Copy {here}/public and one process's file to each host. Then, in any order:",
        f"  pushsa coordinator coordinator.toml      # on {host}",
        "  pushsa oracle oracle.toml",
        "  pushsa collector collector.toml --out results",
        f"  pushsa agent agent-0.toml                # and so on, to agent-{layout.agents - 1}",
    ]
