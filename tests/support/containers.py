"""As near to a container as namespaces get: its mounts, its user, its capabilities, and PID 1."""

import json
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil

from tests.support.commands import ROOT, program, wait_for

CALLER = 1234  # not root, and not the image's user

# This Python and this checkout stand for the images. The light one has no other package of ours.
_IMAGE_MOUNTS = {"python": sys.base_prefix, "site": sysconfig.get_path("purelib"), "source": ROOT}
_IMAGES = {
    "pushsa": ("/srv/source:/srv/source/coordinator:", "pushsa.cli.app"),
    "pushsa-agent": ("", "pushsa_agent.cli"),
}


def project_of(file):
    command = [program("docker-compose"), "--file", file, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command))


def give_to_caller(*paths):
    subprocess.run(["chown", "-R", f"{CALLER}:{CALLER}", *paths], check=True)


def contain(host, service, *, rootless=False, entrypoint=None):
    """Run a service, with nothing in /srv but its image and what it mounts there."""
    assert service.get("restart", "no") == "no"  # which is all the policy that is emulated
    lines = ["mount -t tmpfs tmpfs /srv", "mkdir -m 1777 /srv/home"]
    image = [{"source": path, "target": f"/srv/{name}"} for name, path in _IMAGE_MOUNTS.items()]
    for volume in [*(each | {"read_only": True} for each in image), *service["volumes"]]:
        source = Path("volumes", volume["source"]).absolute()  # a bind's is absolute already
        if volume.get("type") == "volume":
            source.mkdir(parents=True, exist_ok=True)
        target = shlex.quote(volume["target"])
        lines.append(f"mkdir -p {target}" if source.is_dir() else f"install -D /dev/null {target}")
        options = "--bind -r" if volume.get("read_only") else "--bind"
        lines.append(f"mount {options} {shlex.quote(str(source))} {target}")
    command = [
        *_as_user(service, rootless),
        *(entrypoint or _entrypoint(service["image"])),
        *(service.get("command") or ()),
    ]
    script = "\n".join([*lines, "cd /", f"exec {shlex.join(command)}"])
    return host.start("unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", script)


def _as_user(service, rootless):
    assert service["user"] == "0:0"
    kept = "".join(f",+{name.lower()}" for name in service.get("cap_add", ()))
    confined = ["setpriv", "--no-new-privs", f"--bounding-set=-all{kept}"] * ("cap_drop" in service)
    caller = ["setpriv", f"--reuid={CALLER}", f"--regid={CALLER}", "--clear-groups"]
    return [*caller, "unshare", "--map-root-user"] * rootless + confined


def _entrypoint(image):
    path, module = _IMAGES[image]
    environment = {
        "HOME": "/srv/home",
        "OMP_NUM_THREADS": 1,
        "LD_LIBRARY_PATH": "/srv/python/lib",
        "PYTHONPATH": f"{path}/srv/source/agent:/srv/site",
    }
    python = f"/srv/python/bin/python{sysconfig.get_python_version()}"
    variables = (f"{name}={value}" for name, value in environment.items())
    return ["env", "-i", *variables, python, "-P", "-c", f"from {module} import main; main()"]


def processes_in(container):
    """PID 1, and then the process that it restarts."""
    outer = psutil.Process(container.pid)

    def both():
        found = outer.children(recursive=True)
        return len(found) > 1 and "python" in found[0].name() and found[:2]

    return wait_for(both)
