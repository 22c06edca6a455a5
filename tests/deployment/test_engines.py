"""MPI, Slurm and Ray, for real. Each runs in namespaces with no route out."""

import os
import socket
import sys
from pathlib import Path

import pandas as pd
import pytest

import pushsa
from tests.support.clusters import await_round, read
from tests.support.commands import PUSHSA, finish, invoke, program, wait_for
from tests.support.experiments import assert_same_bits, linear, write
from tests.support.namespaces import deploy, lan

EXPERIMENT = linear(2, rounds=1000)
LONG = linear(4, rounds=20_000, cluster={"liveness_s": 2, "checkpoint_rounds": 1000})
BIN = Path(sys.executable).parent

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
MpiDefault=none
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/control.pid
SlurmdPidFile={folder}/node.pid
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=16
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def test_under_mpirun():
    deploy(EXPERIMENT, "node:7470")
    mpirun = program("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", 5
    with lan("node") as hosts:
        finish(hosts["node"].start(*mpirun, *PUSHSA, "rank", "cluster", "--out", "run"))
    assert_same_bits(pushsa.load("run"), pushsa.run(EXPERIMENT))


def test_ranks_on_two_nodes_of_which_the_first_takes_its_own_name_for_loopback():
    deploy(EXPERIMENT, "first:7470")
    with lan("first", "second") as hosts:
        Path("/etc/netns", hosts["first"].namespace, "hosts").write_text("127.0.1.1 first\n")
        ranks = [
            hosts["first" if rank < 4 else "second"].pushsa(
                "rank", "cluster", "--out", "run", env=os.environ | {"PMI_RANK": str(rank)}
            )
            for rank in range(5)
        ]
        for process in ranks:
            finish(process)
    assert_same_bits(pushsa.load("run"), pushsa.run(EXPERIMENT))


def test_the_wrong_number_of_ranks_is_explained(monkeypatch):
    invoke("deploy", write(EXPERIMENT), "--to", "slurm", "--out", "cluster")
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("SLURM_NTASKS", "2")
    assert "srun -n 5" in invoke("rank", "cluster", "--out", "run", code=2).stderr


@pytest.fixture
def slurm(monkeypatch, tmp_path):
    """A cluster of one node."""
    host = socket.gethostname().partition(".")[0]
    Path("slurm").mkdir()
    Path("slurm.conf").write_text(SLURM_CONF.format(host=host, folder=tmp_path / "slurm"))
    Path("cgroup.conf").write_text("CgroupPlugin=cgroup/v1")  # which needs none mounted
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    with lan(host) as hosts:
        for daemon in ("slurmctld", "slurmd"):
            hosts[host].start(program(daemon), "-D", stdout=None, stderr=None)
        wait_for(lambda: "idle" in hosts[host].start("sinfo").communicate()[0], 20)
        yield hosts[host]


@pytest.mark.thorough
def test_scancel_leaves_a_fresh_checkpoint(slurm):
    endless = linear(4, rounds=10**9, cluster={"checkpoint_s": 1e6, "checkpoint_rounds": 10**9})
    invoke("deploy", write(endless), "--to", "slurm", "--out", "cluster")
    job = slurm.run("sbatch", "--parsable", "cluster/run.sbatch").stdout.strip()
    await_round("cluster/results", 2000)
    slurm.run("scancel", job)
    wait_for(lambda: not slurm.run("squeue", "--noheader").stdout)
    summary = read("cluster/results", "summary.json")
    assert summary["status"] == "interrupted", Path(f"slurm-{job}.out").read_text()
    assert pushsa.load("cluster/results").summary["rounds"] > 2000


@pytest.mark.thorough
def test_under_slurm_with_a_task_killed(slurm):
    invoke("deploy", write(LONG), "--to", "slurm", "--out", "cluster")
    job = slurm.start("sbatch", "--wait", "cluster/run.sbatch")
    os.kill(await_round("cluster/results", 2000)["1"], 9)
    finish(job)
    result = pushsa.load("cluster/results")
    assert result.summary["recoveries"] >= 1
    assert_same_bits(result, pushsa.run(LONG))


@pytest.fixture
def ray_head(monkeypatch, tmp_path_factory):
    """The head of a cluster of two nodes."""
    home = tmp_path_factory.mktemp("r")
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # else Ray asks which cloud it is in
    for key, value in {
        "HOME": home,
        "RAY_USAGE_STATS_ENABLED": 0,
        "RAY_ADDRESS": "head:6379",
    }.items():
        monkeypatch.setenv(key, str(value))
    with lan("head", "worker") as hosts:
        hosts["head"].run(BIN / "ray", "get-auth-token", "--generate")
        roles = {"head": ["--head", "--include-dashboard=false"], "worker": ["--address=head:6379"]}
        for name, host in hosts.items():
            common = "--block", "--num-cpus=1", "--object-store-memory=100000000"
            host.start(
                BIN / "ray",
                "start",
                *roles[name],
                f"--node-ip-address={host.address}",
                *common,
                stdout=None,
                stderr=None,
            )
        count = "import ray, time\nray.init()\nwhile len(ray.nodes()) < 2: time.sleep(0.2)"
        wait_for(lambda: hosts["head"].start(sys.executable, "-c", count).wait(60) == 0, 40)
        yield hosts["head"]


@pytest.mark.thorough
@pytest.mark.timeout(400)
def test_a_run_with_an_actor_killed_and_a_sweep_on_two_ray_nodes(ray_head):
    run = ray_head.pushsa("run", write(LONG), "--on", "ray", "--out", "run")
    pids = await_round("run", 2000)
    assert len({each["address"].partition(":")[0] for each in read("run", "processes.json")}) == 2
    os.kill(pids["1"], 9)
    assert "Restarting it" in finish(run).stderr
    assert_same_bits(pushsa.load("run"), pushsa.run(LONG))

    finish(ray_head.pushsa("sweep", "exp.toml", "seed=0..3", "--on", "ray", "--out", "sweep"))
    here = pushsa.sweep("exp.toml", {"seed": range(4)}).table
    assert pd.read_csv("sweep/table.csv")["mse"].tolist() == pytest.approx(here["mse"].tolist())
