"""--to compose: a container for each process, which sees its own key and no other."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pushsa.deployment.containers import Containers, as_yaml, process_path
from pushsa.deployment.placement import CLUSTER_MOUNT, DATA_MOUNT, RESULTS_MOUNT, Placement
from pushsa_agent.digests import digest
from pushsa_agent.errors import InputError
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, slug
from pushsa_agent.site.manifest import PUBLIC, read_manifest

_PAGE_PORTS = range(20_000, 30_000)  # on the host, below those that the system hands out


def write(placement: Placement, folder: Path) -> list[str]:
    (folder / "results").mkdir(exist_ok=True)  # Docker would make it root's
    containers = Containers(placement, folder)
    services = {slug(member): _service(containers, member) for member in placement.members}
    # Two deployments must share no name and no port, and each keeps its own through --add.
    mark = digest([read_manifest(folder / PUBLIC).keys[COORDINATOR].encode()])[:3]
    port = _PAGE_PORTS[int.from_bytes(mark) % len(_PAGE_PORTS)]
    services[slug(COLLECTOR)]["ports"] = [f"127.0.0.1:{port}:{containers.page_port}"]
    project = {"name": f"{placement.name}-{mark.hex()}", "services": services}
    (folder / "compose.yaml").write_text(as_yaml(project), encoding="utf-8")
    return [
        "To start the cluster:",
        *(f"  {build}" for build in containers.builds(placement.image, placement.agent_image)),
        f"  docker compose -f {shlex.quote(str(folder / 'compose.yaml'))} up",
        f"The live page will be at http://127.0.0.1:{port}/",
        f"The results will be in {folder / 'results'}.",
    ]


def require_files(files: Iterable[Path]) -> None:
    """Docker would put a folder of root's in the place of a missing one."""
    for file in files:
        if not file.is_file():
            raise InputError("there is no such file to give its container. Check --data.", file)


def _service(containers: Containers, member: int) -> dict[str, Any]:
    command = [*containers.arguments(member), "--as-owner"]
    volumes = [
        _bind(f"./{PUBLIC}", f"{CLUSTER_MOUNT}/{PUBLIC}"),
        _bind(f"./{slug(member)}.toml", process_path(member)),
    ]
    if member == COLLECTOR:
        volumes.append(_bind("./results", RESULTS_MOUNT, read_only=False))
    if file := containers.placement.data.get(member):
        inside = f"{DATA_MOUNT}/{file.name}"
        command += ["--data", _literal(inside)]
        volumes.append(_bind(str(file), inside))
    return {
        "image": containers.image(member),
        "command": command,
        "user": "0:0",  # only until --as-owner, as the caller's id there depends on the engine
        "volumes": volumes,
        "restart": "no",  # the process restarts itself, where that can help
        "cap_drop": ["ALL"],
        "cap_add": ["SETUID", "SETGID"],
        # SELinux would keep the container from the caller's files, unless they were relabelled.
        "security_opt": ["no-new-privileges:true", "label=disable"],
    }


def _bind(source: str, target: str, *, read_only: bool = True) -> dict[str, Any]:
    paths = {"source": _literal(source), "target": _literal(target)}
    return {"type": "bind", **paths, "read_only": read_only, "bind": {"create_host_path": False}}


def _literal(text: str) -> str:
    """Compose would put the environment's values in place of $NAME."""
    return text.replace("$", "$$")
