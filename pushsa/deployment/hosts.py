"""--to hosts: the user is the engine."""

import shlex
from pathlib import Path

from pushsa.deployment.placement import Placement
from pushsa_agent.protocol.members import ORACLE
from pushsa_agent.transport import addresses


def write(placement: Placement, folder: Path) -> list[str]:
    host = addresses.split(placement.address)[0]
    here = shlex.quote(str(folder))
    return [
        f"Copy {here}/public and one process's file to each host. Then, in any order:",
        f"  pushsa coordinator coordinator.toml      # on {host}",
        *["  pushsa oracle oracle.toml"] * (ORACLE in placement.members),
        "  pushsa collector collector.toml --out results",
        f"  pushsa agent agent-0.toml                # and so on, to agent-{placement.agents - 1}",
        "A host with only the light package runs pushsa-agent in place of pushsa agent.",
    ]
