"""What Compose and Kubernetes have in common."""

from typing import Any

import yaml

from pushsa.deployment.placement import CLUSTER_MOUNT, RESULTS_MOUNT, Placement
from pushsa_agent.protocol.members import COLLECTOR, role_of, slug

BUILD = "docker build -f deploy/Dockerfile -t {} .      # in pushsa's clone"


def process_path(member: int) -> str:
    return f"{CLUSTER_MOUNT}/{slug(member)}.toml"


def arguments(placement: Placement, member: int) -> list[str]:
    """For the image's entry point, which is `pushsa`."""
    out = ["--out", RESULTS_MOUNT] if member == COLLECTOR else []
    return [
        role_of(member),
        process_path(member),
        *out,
        *["--unmasked"] * (placement.unmasked and member >= 0),
    ]


def as_yaml(*documents: Any) -> str:
    return yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=None, width=100)
