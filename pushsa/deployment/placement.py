"""What a deployment consists of, whichever engine is to start it."""

import re
from dataclasses import dataclass
from pathlib import Path

from pushsa_agent.transport import addresses

DEFAULT_PORT = 7470

# Where a container sees its files.
CLUSTER_MOUNT = "/srv/cluster"
RESULTS_MOUNT = "/srv/results"
DATA_MOUNT = "/srv/data"
HEALTH_FILE = "/tmp/pushsa-alive"


@dataclass(frozen=True)
class Placement:
    name: str  # safe as a host name, a job name and a shell word
    members: list[int]
    address: str  # of the coordinator
    first_port: int | None
    data: dict[int, Path]  # each agent's private file
    image: str
    agent_image: str
    restarts: int
    timeout_s: float
    unmasked: bool = False  # then the launch files give each site's consent

    @property
    def agents(self) -> int:
        return self.members[-1] + 1

    @property
    def coordinator_port(self) -> int:
        return addresses.split(self.address)[1]

    def port(self, member: int) -> int:
        """The services' come first, and the coordinator's is for the schedule. 0 is any port."""
        rank = member + 3 if member >= 0 else -1 - member
        return self.first_port + rank if self.first_port else 0


def agent_image_for(image: str) -> str:
    """A digest names one image, and tells nothing of another."""
    return image if "@" in image else re.sub(r"(:[^:/]*)?$", r"-agent\g<0>", image, count=1)


def safe_name(experiment_name: str) -> str:
    words = re.findall("[a-z0-9]+", experiment_name.lower()[:30])
    return "-".join(["pushsa", *words])
