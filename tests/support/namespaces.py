"""Several hosts on one machine: a network namespace each, joined by a bridge.

The bridge has a namespace of its own and no host has a route out, so nothing here can reach, or
change, the machine's real network.

    with lan("coordinator", "agent-0") as hosts:
        hosts["coordinator"].address                    # its IPv4 address; names resolve too
        hosts["agent-0"].pushsa("agent", "agent-0.toml")  # a Popen, killed on leaving
        hosts["agent-0"].drop("firewall", "tcp dport 7470")
"""

import os
import shutil
import signal
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.commands import PUSHSA, invoke, program, wait_for
from tests.support.experiments import write

SUBNET = "10.213.7"


@dataclass
class Host:
    namespace: str
    address: str
    _cleanup: ExitStack

    def inside(self, *command):
        """The command line that runs `command` on this host, with mounts of its own."""
        return ["ip", "netns", "exec", self.namespace, *map(str, command)]

    def run(self, *command, **options):
        done = subprocess.run(self.inside(*command), capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done

    def start(self, *command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(self.inside(*command), **pipes | options)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def pushsa(self, *arguments, **options):
        return self.start(*PUSHSA, *arguments, **options)

    def drop(self, table, packets, how="drop"):
        """Have nftables drop these packets as they arrive, until the table is deleted."""
        # Before routing, which is before fragments are joined: each is lost on its own.
        chain = f"chain in {{ type filter hook prerouting priority 0; {packets} {how}; }}"
        self.run(program("nft"), "-f", "-", input=f"table ip {table} {{ {chain}; }}\n")

    def run_member(self, name, *options, **popen):
        """Run this process of the deployment in ./cluster. The results go to ./run."""
        out = ["--out", "run"] * (name == "collector")
        return self.pushsa(name.partition("-")[0], f"cluster/{name}.toml", *out, *options, **popen)


def deploy(experiment, address="coordinator:7470"):
    """Write the deployment to ./cluster, and return the names of its processes."""
    invoke("deploy", write(experiment), "--to", "hosts", "--address", address, "--out", "cluster")
    return [path.stem for path in Path("cluster").glob("*.toml")]


@contextmanager
def lan(*names, round_trip_ms=0):
    """A host for each name, with the interface eth0. Skips the test where none can be made."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("network namespaces need root and iproute2")
    prefix = f"pushsa-{uuid.uuid4().hex[:8]}"
    addresses = {name: f"{SUBNET}.{number}" for number, name in enumerate(names, 1)}
    with ExitStack() as cleanup:
        switch = _namespace(prefix, cleanup)
        _ip(switch, "link add bridge0 type bridge", "link set bridge0 up")
        hosts = {}
        for number, (name, address) in enumerate(addresses.items()):
            own, port = _namespace(f"{prefix}-{number}", cleanup), f"port{number}"
            _ip(
                switch,
                f"link add {port} type veth peer name eth0 netns {own}",
                f"link set {port} master bridge0 up",
            )
            _ip(own, f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up")
            if round_trip_ms:
                _delay(switch, port, round_trip_ms / 4, cleanup)
            _teach_names(own, addresses, cleanup)
            hosts[name] = Host(own, address, cleanup)
        yield hosts


def _delay(switch, port, delay_ms, cleanup):
    """Both ways on one host's link, through two taps. It needs vde-switch and vde-wirefilter."""
    near, far, bridge = (f"{port}{letter}" for letter in "abc")
    _ip(
        switch,
        f"link add {bridge} type bridge",
        *(f"tuntap add {tap} mode tap" for tap in (near, far)),
        *(f"link set {link} master {bridge} up" for link in (port, near)),
        f"link set {far} master bridge0 up",
        f"link set {bridge} up",
    )
    hub = Path(cleanup.enter_context(TemporaryDirectory()), "hub")
    inside = Host(switch, "", cleanup)
    quiet = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    inside.start(program("vde_switch"), "--hub", "--tap", near, "--sock", hub, **quiet)
    wait_for((hub / "ctl").exists)
    inside.start(program("wirefilter"), "-v", f"{hub}:tap://{far}", "-d", f"{delay_ms:g}", **quiet)


def _namespace(name, cleanup):
    made = subprocess.run(["ip", "netns", "add", name], capture_output=True, text=True)
    if made.returncode:
        pytest.skip(f"cannot make a network namespace: {made.stderr}")
    cleanup.callback(_remove, name)
    return name


def _remove(namespace):
    """With whatever the test's processes have started there."""
    for pid in subprocess.check_output(["ip", "netns", "pids", namespace]).split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    subprocess.run(["ip", "netns", "delete", namespace], check=True)


def _ip(namespace, *commands):
    batch = "\n".join(commands) + "\n"
    subprocess.run(["ip", "-n", namespace, "-batch", "-"], input=batch, text=True, check=True)


def _teach_names(namespace, addresses, cleanup):
    """`ip netns exec` mounts these files over those of /etc."""
    folder = Path("/etc/netns", namespace)
    folder.mkdir(parents=True)
    cleanup.callback(shutil.rmtree, folder)
    lines = [f"{address} {name}" for name, address in addresses.items()]
    (folder / "hosts").write_text("\n".join(["127.0.0.1 localhost", *lines, ""]))
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
