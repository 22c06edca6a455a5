"""Lossy links between hosts, where nftables loses the packets."""

import socket
from pathlib import Path

import pytest

import pushsa
from pushsa.storage.journal import Journal
from pushsa_agent.transport.addresses import reserved_port
from tests.support.commands import command, finish
from tests.support.experiments import linear, weight_in_system
from tests.support.namespaces import deploy, lan

AGENTS = ["agent-0", "agent-1", "agent-2"]


@pytest.mark.parametrize("lost", ["numgen random mod 100 < 30", "meta l4proto udp"])
def test_every_arc_keeps_carrying_weight(lost):
    # Parcels of three datagrams, and a deadline that a busy machine can keep.
    loss_free = linear(3, network={"kind": "complete"}, rounds=400, replicas=100)
    loss_free["step"] = {"size": 0.02}
    deploy(loss_free | {"links": "lossy", "cluster": {"deadline_s": 0.02}}, "services:7470")
    with lan("services", *AGENTS) as hosts:
        for name in AGENTS:
            hosts[name].drop("loss", f"ip saddr != {hosts['services'].address} {lost}")
        processes = [hosts[name].run_member(name) for name in AGENTS]
        processes += map(hosts["services"].run_member, ["coordinator", "oracle", "collector"])
        for process in processes:
            finish(process)
    checkpoint = Journal(Path("run")).saved().checkpoint
    assert weight_in_system(checkpoint) == pytest.approx(3, abs=1e-12)
    for agent in range(3):
        parcels = dict(checkpoint.snapshot(agent).links["taken"].tolist())
        assert len(parcels) == 2 and min(parcels.values()) > 80
    # Any one round's error depends on which of the last few packets were lost.
    results = pushsa.load("run"), pushsa.run(loss_free, "simulator")
    lossy, reliable = (each.metrics.query("round > 200")["mse"].median() for each in results)
    assert lossy < 3 * reliable


def test_a_port_that_is_taken_for_udp_is_named():
    experiment = linear(3, network={"kind": "complete"}, links="lossy", step={"size": 0.02})
    with (
        reserved_port() as nobody,
        reserved_port() as port,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        deploy(experiment, f"127.0.0.1:{nobody}")
        udp.bind(("127.0.0.1", port))
        refusal = command("agent", "cluster/agent-0.toml", "--listen", f":{port}", code=4)
    assert f"127.0.0.1:{port} (lossy links need this port for UDP too)" in refusal.stderr
