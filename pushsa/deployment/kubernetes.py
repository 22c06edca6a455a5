"""--to kubernetes: a Job and a Secret for each process, and a Service for each of the services.

Agents need no Service: each tells the coordinator its pod's address, and again after a restart.

The results' claim belongs to a StatefulSet, as deleting one keeps its claims. Its pod only sleeps,
and is where `kubectl cp` finds the results.
"""

import base64
import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pushsa.deployment.containers import Containers, as_yaml, process_path
from pushsa.deployment.placement import (
    CLUSTER_MOUNT,
    DATA_MOUNT,
    HEALTH_FILE,
    RESULTS_MOUNT,
    Placement,
)
from pushsa.deployment.process_file import write_secret
from pushsa_agent.errors import FAILED_EXIT_CODES, INTERRUPTED_EXIT_CODE, listing
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE, SERVICES, slug
from pushsa_agent.site.manifest import PUBLIC

Object = dict[str, Any]

_CONFIG_MAP_BYTES = 1_000_000  # Kubernetes allows 1 MiB
SECRET_ROWS_BYTES = 750_000  # a Secret has the same limit, and as text they grow by a third
_USER = 1000  # as in the Dockerfile
_PUBLIC_MOUNT = f"{CLUSTER_MOUNT}/{PUBLIC}"
_RESULTS = "results"
_LEAST_HUNG_S = 600.0  # a collector writes its report with its loop at rest

# The first that matches counts. When a service is evicted, every process stops at a checkpoint.
_FAILURE_RULES = [
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [INTERRUPTED_EXIT_CODE]}},
    {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [*FAILED_EXIT_CODES]}},
]


def write(placement: Placement, folder: Path) -> list[str]:
    files = sorted(path for path in (folder / PUBLIC).rglob("*") if path.is_file())
    fits = sum(file.stat().st_size for file in files) <= _CONFIG_MAP_BYTES
    # A key cannot hold a path, or just any name.
    public = {f"file-{number}": file for number, file in enumerate(files)} if fits else {}
    containers, manifest = Containers(placement, folder), folder / "kubernetes.yaml"
    manifest.unlink(missing_ok=True)
    write_secret(manifest, as_yaml(*_objects(containers, public)))
    name, file = placement.name, shlex.quote(str(manifest))
    images = {containers.image(COLLECTOR): "pushsa"}  # each with what it is built on
    images.setdefault(containers.image(0), "pushsa-agent")
    builds = (
        containers.builds(placement.image, placement.agent_image)
        if fits
        else containers.builds("pushsa", "pushsa-agent") + _images_with_inputs(images, folder)
    )
    claims = listing(f"{name}-{slug(n)}-data with {path}" for n, path in placement.data.items())
    return [
        *[f"Make a claim for each agent, that holds its file: {claims}."] * bool(placement.data),
        "To start the cluster, with an --image that its nodes can pull:",
        *(f"  {build}" for build in builds),
        *(f"  docker push {image}" for image in images),
        f"  kubectl create -f {file}",
        "To watch it, and to fetch the results:",
        f"  kubectl port-forward job/{name}-collector {containers.page_port}",
        f"  kubectl cp {name}-{_RESULTS}-0:{RESULTS_MOUNT} results",
        "To go on from the last checkpoint, after a failure:",
        f"  kubectl delete --cascade=foreground -f {file} && kubectl create -f {file}",
        f"The results stay until you run: kubectl delete pvc {_results_claim(placement)}",
    ]


def _images_with_inputs(images: dict[str, str], folder: Path) -> list[str]:
    """Inputs too large for a ConfigMap travel in the images. The keys stay out of them."""
    dockerfile = f"ARG BASE=pushsa\nFROM $BASE\nCOPY --chown={_USER} {PUBLIC} {_PUBLIC_MOUNT}\n"
    (folder / "Dockerfile").write_text(dockerfile)
    (folder / ".dockerignore").write_text(f"*\n!{PUBLIC}\n")
    here = shlex.quote(str(folder))
    return [f"docker build -t {tag} --build-arg BASE={base} {here}" for tag, base in images.items()]


def _objects(containers: Containers, public: dict[str, Path]) -> Iterator[Object]:
    placement, folder = containers.placement, containers.folder
    if public:
        content = {
            key: base64.b64encode(file.read_bytes()).decode() for key, file in public.items()
        }
        yield _object(placement, "v1", "ConfigMap", PUBLIC, binaryData=content)
    yield _object(placement, "apps/v1", "StatefulSet", _RESULTS, spec=_results(containers))
    for member in filter(SERVICES.__contains__, placement.members):
        yield _object(placement, "v1", "Service", slug(member), spec=_service(containers, member))
    paths = {key: file.relative_to(folder / PUBLIC).as_posix() for key, file in public.items()}
    for member in placement.members:
        file = folder / f"{slug(member)}.toml"
        secret = {file.name: file.read_text(encoding="utf-8")}
        yield _object(placement, "v1", "Secret", slug(member), stringData=secret)
        yield _object(
            placement, "batch/v1", "Job", slug(member), spec=_job(containers, member, paths)
        )


def _object(placement: Placement, version: str, kind: str, name: str, **body: Any) -> Object:
    metadata = {"name": f"{placement.name}-{name}", "labels": _labels(placement, name)}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def _labels(placement: Placement, component: str) -> dict[str, str]:
    return {"app.kubernetes.io/instance": placement.name, "app.kubernetes.io/component": component}


def _service(containers: Containers, member: int) -> Object:
    placement = containers.placement
    ports = [{"name": "data", "port": placement.port(member)}]
    if member == COORDINATOR:
        ports.append({"name": "control", "port": placement.coordinator_port})
    if member == COLLECTOR:
        ports.append({"name": "page", "port": containers.page_port})
    # A page that is slow to answer must not cut the agents off from the collector.
    selector = _labels(placement, slug(member))
    return {"selector": selector, "ports": ports, "publishNotReadyAddresses": True}


def _results(containers: Containers) -> Object:
    placement = containers.placement
    container = {
        "image": containers.image(COLLECTOR),
        "command": ["sleep", "infinity"],
        "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}},
        "volumeMounts": [{"name": _RESULTS, "mountPath": RESULTS_MOUNT}],
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}
    return {
        "serviceName": f"{placement.name}-{_RESULTS}",
        "selector": {"matchLabels": _labels(placement, _RESULTS)},
        "template": _pod(placement, _RESULTS, container, {"terminationGracePeriodSeconds": 1}),
        "volumeClaimTemplates": [{"metadata": {"name": _RESULTS}, "spec": claim}],
    }


def _results_claim(placement: Placement) -> str:
    """A StatefulSet names it after the template and the pod."""
    return f"{_RESULTS}-{placement.name}-{_RESULTS}-0"


def _job(containers: Containers, member: int, public_paths: dict[str, str]) -> Object:
    placement = containers.placement
    volumes = list(_volumes(placement, member, public_paths))
    minutes = math.ceil(max(2 * placement.timeout_s, _LEAST_HUNG_S) / 60)
    is_not_stale = f'test -z "$(find {HEALTH_FILE} -mmin +{minutes} 2>/dev/null)"'
    container = {
        "image": containers.image(member),
        "args": _arguments(containers, member),
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "livenessProbe": {"exec": {"command": ["sh", "-c", is_not_stale]}, "timeoutSeconds": 5},
        "volumeMounts": [{"name": name, **mount} for name, _, mount in volumes],
    }
    pod: Object = {
        "restartPolicy": "Never",  # the Job makes a new pod, which lets it look at the exit code
        "volumes": [{"name": name, **source} for name, source, _ in volumes],
    }
    if member == COLLECTOR:
        healthz = {"path": "/healthz", "port": containers.page_port}
        container["readinessProbe"] = {"httpGet": healthz, "timeoutSeconds": 5}
        beside = {  # two pods can share that claim only on one node
            "labelSelector": {"matchLabels": _labels(placement, _RESULTS)},
            "topologyKey": "kubernetes.io/hostname",
        }
        pod["affinity"] = {
            "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}
        }
    return {
        "backoffLimit": placement.restarts,
        "podFailurePolicy": {"rules": _FAILURE_RULES},
        "template": _pod(placement, slug(member), container, pod),
    }


def _pod(placement: Placement, component: str, container: Object, own: Object) -> Object:
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    spec = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "fsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [{"name": "pushsa", **container, "securityContext": confined}],
    }
    return {"metadata": {"labels": _labels(placement, component)}, "spec": spec | own}


def _arguments(containers: Containers, member: int) -> list[str]:
    placement, words = containers.placement, containers.arguments(member)
    if member in (ORACLE, COLLECTOR):
        words += ["--advertise", f"{placement.name}-{slug(member)}"]
    if file := placement.data.get(member):
        # Kubernetes would put the environment's values in place of $(NAME).
        words += ["--data", f"{DATA_MOUNT}/{str(file).lstrip('/')}".replace("$", "$$")]
    return words


def _volumes(
    placement: Placement, member: int, public_paths: dict[str, str]
) -> Iterator[tuple[str, Object, Object]]:
    """The name, source and mount of each."""
    own = f"{placement.name}-{slug(member)}"
    secret = {"secret": {"secretName": own, "defaultMode": 0o440}}
    yield "key", secret, {"mountPath": process_path(member), "subPath": f"{slug(member)}.toml"}
    if public_paths:
        items = [{"key": key, "path": path} for key, path in public_paths.items()]
        source = {"configMap": {"name": f"{placement.name}-{PUBLIC}", "items": items}}
        yield PUBLIC, source, {"mountPath": _PUBLIC_MOUNT}
    if member == COLLECTOR:
        yield _RESULTS, _claim(_results_claim(placement)), {"mountPath": RESULTS_MOUNT}
    if member in placement.data:
        yield "data", _claim(f"{own}-data"), {"mountPath": DATA_MOUNT, "readOnly": True}


def _claim(name: str) -> Object:
    return {"persistentVolumeClaim": {"claimName": name}}
