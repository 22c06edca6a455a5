"""Masked runs on real processes: under kills, and behind firewalls."""

from pathlib import Path

import numpy as np
import pandas as pd

import pushsa
from tests.deployment import test_sites as sites
from tests.support.commands import finish, wait_for
from tests.support.learning import cut, pooled_fit
from tests.support.namespaces import deploy, lan


def test_killing_any_process_gives_the_same_answer(deployment):
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(300, 4)), columns=["x", *sites.SITES]).to_csv("all.csv")
    network = {"kind": "random", "probability": 0.03}

    def experiment(**keys):
        problem = pushsa.regression("all.csv", ["x"], sites.SITES, **keys)
        return pushsa.experiment(problem, network, 20_000, cluster={"liveness_s": 2})

    cluster = deployment(experiment(private=True))
    data = "--data", str(Path("all.csv").resolve()), "--out", "out"

    def start(name):
        cluster.start(name, *data * name.startswith("agent"))

    for name in cluster.names:
        start(name)
    for step, name in enumerate(["agent-1", "oracle", "collector", "coordinator"], 1):
        wait_for(lambda step=step: sites.told(cluster, 0).get("samples", 0) >= 2500 * step)
        cluster.running[name].kill()
        assert sites.told(cluster, 0)["status"] == "running"
        start(name)
    cluster.finish()

    found = pushsa.load(cluster.results)
    pooled = pushsa.run(experiment(), "simulator", overrides={"tuning": "online"})
    assert found.summary["masked"] and found.summary["recoveries"] >= 3
    np.testing.assert_allclose(found.estimate, pooled.estimate, 0, 1e-9)
    for site in range(3):
        off = abs(sites.told(cluster, site)["theta"] - found.estimate)
        assert (off < np.diff(found.interval).ravel() / 4).all()


def test_sites_need_no_inbound_port():
    rows = sites.table(300)
    problem = {"kind": "regression", "sites": sites.SITES, "features": ["x"], "target": "y"}
    names, options = deploy({"problem": problem}), {}
    for site, own in enumerate(cut(rows, 3)):
        own.to_csv(f"{site}.csv", index=False)
        options[f"agent-{site}"] = "--data", f"{site}.csv"
    with lan(*names) as hosts:
        for name in options:
            hosts[name].drop("firewall", "tcp flags syn / syn,ack")
        for process in [hosts[name].run_member(name, *options.get(name, ())) for name in names]:
            finish(process)
    found = pushsa.load("run")
    assert found.summary["masked"]
    np.testing.assert_allclose(found.estimate, pooled_fit(rows, ["x"], "y")[0], 1e-10)
