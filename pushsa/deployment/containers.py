"""What Compose and Kubernetes have in common."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from pushsa.deployment.placement import CLUSTER_MOUNT, RESULTS_MOUNT, Placement
from pushsa_agent.protocol.members import COLLECTOR, role_of, slug
from pushsa_agent.readers.rows import SHEETS
from pushsa_agent.readers.tables import PARQUET
from pushsa_agent.site.manifest import PUBLIC
from pushsa_agent.site.program_file import needs_full_package


@dataclass(frozen=True)
class Containers:
    placement: Placement
    folder: Path

    @cached_property
    def has_light_agents(self) -> bool:
        placement = self.placement
        needs_extras = any(f.suffix.lower() in SHEETS + PARQUET for f in placement.data.values())
        is_one_image = placement.agent_image == placement.image
        return not (is_one_image or needs_extras or needs_full_package(self.folder / PUBLIC))

    @property
    def page_port(self) -> int:
        """Within the collector's container."""
        return 8470 + (self.placement.port(COLLECTOR) == 8470)

    def image(self, member: int) -> str:
        is_light = member >= 0 and self.has_light_agents
        return self.placement.agent_image if is_light else self.placement.image

    def arguments(self, member: int) -> list[str]:
        """For the image's entry point, which is `pushsa` or `pushsa-agent`."""
        words = [] if member >= 0 and self.has_light_agents else [role_of(member)]
        words.append(process_path(member))
        if member == COLLECTOR:
            words += ["--out", RESULTS_MOUNT, "--serve", f"0.0.0.0:{self.page_port}"]
        return words + ["--unmasked"] * (self.placement.unmasked and member >= 0)

    def builds(self, image: str, agent_image: str) -> list[str]:
        build = "docker build -f deploy/Dockerfile"
        light = [f"{build} -t {agent_image} --target agent ."] * self.has_light_agents
        return [f"{build} -t {image} .      # in pushsa's clone", *light]


def process_path(member: int) -> str:
    return f"{CLUSTER_MOUNT}/{slug(member)}.toml"


def as_yaml(*documents: Any) -> str:
    unshared = json.loads(json.dumps(documents))  # or YAML would write anchors
    return yaml.safe_dump_all(unshared, sort_keys=False, default_flow_style=None, width=100)
