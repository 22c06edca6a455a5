"""A host for each process, as network namespaces."""

import stat
import time
import tomllib
from pathlib import Path

import pytest

import pushsa
from tests.support.clusters import await_round, read
from tests.support.commands import finish
from tests.support.experiments import assert_same_bits, linear
from tests.support.namespaces import deploy, lan

SERVICES = ["coordinator", "oracle", "collector"]


def test_each_file_is_private_and_holds_one_key():
    names = deploy(linear(2))
    assert sorted(names) == sorted([*SERVICES, "agent-0", "agent-1"])
    for name in names:
        own = Path(f"cluster/{name}.toml")
        key = tomllib.loads(own.read_text())["secret_key"].encode()
        files = (path for path in Path("cluster").rglob("*") if path.is_file())
        assert [file for file in files if key in file.read_bytes()] == [own]
        assert stat.S_IMODE(own.stat().st_mode) == 0o600


def test_eight_agents_behind_firewalls_and_a_reset_give_the_localhost_bits():
    cluster = {"first_port": 7500, "liveness_s": 2, "checkpoint_rounds": 500}
    experiment = linear(8, network={"kind": "exponential"}, rounds=2000, cluster=cluster)
    with lan(*deploy(experiment)) as hosts:
        for host in hosts.values():
            host.drop("firewall", "tcp flags syn / syn,ack tcp dport != { 7470, 7500-7510 }")
        processes = [host.run_member(name) for name, host in hosts.items()]
        await_round("run", 600)
        addresses = {each["address"].partition(":")[0] for each in read("run", "processes.json")}
        hosts["agent-3"].drop("cut", "tcp dport 7506", "reject with tcp reset")
        time.sleep(0.3)
        hosts["agent-3"].run("nft", "delete", "table", "ip", "cut")
        for process in processes:
            finish(process)
    assert pushsa.load("run").summary["recoveries"] >= 1
    assert addresses == {host.address for host in hosts.values()}
    assert_same_bits(pushsa.load("run"), pushsa.run(experiment))


@pytest.mark.parametrize(
    ("advertised", "complaint"),
    [
        ("127.0.0.1:7600", "Nothing gets from agent 0 to agent 1 at 127.0.0.1:7600"),
        ("nowhere:7600", "No link from agent 0 to agent 1 at nowhere:7600"),
    ],
)
def test_a_link_that_cannot_be_made_is_named(advertised, complaint):
    deploy(linear(2, cluster={"liveness_s": 1}))
    with lan("coordinator", "far") as hosts:
        hosts["far"].run_member("agent-1", "--advertise", advertised)
        *_, collector = map(hosts["coordinator"].run_member, ["agent-0", *SERVICES])
        assert complaint in finish(collector, 4).stderr


def test_a_site_that_takes_no_inbound_connection_is_told_what_it_needs():
    deploy(linear(2, cluster={"liveness_s": 1}))
    with lan("coordinator", "far") as hosts:
        hosts["far"].drop("firewall", "tcp flags syn / syn,ack")
        site = hosts["far"].run_member("agent-1", "--listen", ":7600")
        for name in ("agent-0", *SERVICES):
            hosts["coordinator"].run_member(name)
        told = finish(site, 4).stderr
    assert "The host of agent 1 must accept inbound TCP connections on port 7600" in told
