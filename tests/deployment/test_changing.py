"""Agents that leave and join a deployment, on real processes."""

import json
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import pushsa
from pushsa_agent.learning import passes
from tests.deployment.test_sites import experiment, home, start_services, start_site, table, told
from tests.support.commands import invoke, wait_for
from tests.support.learning import pooled_fit

QUICK = {"liveness_s": 1.5, "timeout_s": 4, "checkpoint_s": 0.2}


def summary(cluster):
    with suppress(FileNotFoundError):
        return json.loads((cluster.results / "summary.json").read_text())
    return {}


def await_present(cluster, *names):
    wait_for(lambda: summary(cluster).get("present") == [*names] and summary(cluster)["rounds"])


@pytest.mark.parametrize(("links", "samples"), [("reliable", "independent"), ("lossy", "shared")])
def test_one_of_six_dies_a_seventh_is_added_and_the_first_comes_back(
    deployment, gated, links, samples
):
    step = {"size": 1, "power": 1, "gain": "newton", "estimator": "average"}
    keys = {
        "network.agents": 6,
        "rounds": 4000,
        "step": step,
        "links": links,
        "problem.samples": samples,
    }
    cluster = deployment(gated.experiment, keys | {"cluster": QUICK | {"min_agents": 4}})
    cluster.start_all()
    await_present(cluster, *"012345")
    for name in ("agent-0", "agent-4"):
        cluster.running.pop(name).kill()
    await_present(cluster, *"1235")
    assert "pushsa agent agent-6.toml" in cluster.change("--add", "late one")
    cluster.start("agent-6", "--out", "out")
    await_present(cluster, *"1235", "late one")
    cluster.start("agent-0")  # with the public folder that it had
    await_present(cluster, *"01235", "late one")
    gated.release()
    cluster.finish()

    result, limit = pushsa.load(cluster.results), np.mean([0, 1, 2, 3, 5, 6])
    assert result.limit == pytest.approx([limit])
    assert result.estimate == pytest.approx([limit], abs=0.08)
    assert np.delete(result.states["theta"][-1, 0], 4) == pytest.approx(limit, abs=0.08)
    assert np.isnan(result.states["theta"][0, 0, 6]) and np.isnan(result.states["theta"][-1, 0, 4])
    changes = [(each["left"], each["joined"]) for each in result.summary["changes"]]
    assert changes == [(["0", "4"], []), ([], ["late one"]), ([], ["0"])]
    assert told(cluster, 6)["present"] == result.summary["present"]
    invoke("report", cluster.results)
    assert "agents changed" in (cluster.results / "report.html").read_text()


def test_a_removed_agent_is_told_so_and_too_few_end_the_run(deployment, gated):
    cluster = deployment(gated.experiment, {"cluster": QUICK | {"min_agents": 3}})
    cluster.start_all()
    await_present(cluster, *"0123")
    cluster.change("--remove", "1")
    assert "was removed" in cluster.running.pop("agent-1").finish()
    await_present(cluster, *"023")
    assert (
        "`cluster.min_agents` is 3"
        in invoke("deploy", cluster.files, "--remove", "2", code=2).output
    )
    cluster.running.pop("agent-2").kill()
    assert "That leaves 2" in cluster.finish(code=4)["collector"]


def test_under_masks_what_a_feed_has_given_stays_counted(deployment):
    cluster = deployment(experiment(sites=[*"abcd"], cluster=QUICK | {"min_agents": 3}))
    tables = [table(200, seed).assign(y=lambda rows, n=seed: rows.y + n) for seed in range(5)]

    def grow(site, rows):
        tables[site][:rows].to_csv(home(cluster, site) / "whole.csv", index=False)
        with (file := home(cluster, site) / "mine.csv").open("ab") as feed:
            feed.write((home(cluster, site) / "whole.csv").read_bytes()[file.stat().st_size :])

    def await_fit(*counts):
        rows = pd.concat(each[:count] for each, count in zip(tables, counts, strict=False))
        estimate, errors = pooled_fit(rows, ["x"], "y")
        wait_for(lambda: np.allclose(told(cluster, 1).get("estimate") or 0, estimate, 1e-9))
        np.testing.assert_allclose(told(cluster, 1)["standard_error"], errors, 0.15)

    start_services(cluster)
    for site in range(4):
        grow(site, 100)
        start_site(cluster, site, "--follow")
    await_fit(100, 100, 100, 100)
    cluster.running.pop("agent-0").kill()
    for site in range(4):
        grow(site, 140)
    await_fit(100, 140, 140, 140)
    assert told(cluster, 1)["present"] == [*"abcd"]
    fingerprint = cluster.change("--add", "e").partition("fingerprint ")[2].partition(".")[0]
    grow(4, 60)
    start_site(cluster, 4, "--follow")
    start_site(cluster, 0, "--follow")
    await_fit(140, 140, 140, 140, 60)
    assert (told(cluster, 1)["present"], told(cluster, 1)["fingerprint"]) == (
        [*"abcde"],
        fingerprint,
    )


def test_under_masks_a_table_cannot_join_or_leave_once_summing_has_begun(deployment):
    cluster = deployment(experiment(sites=[*"abcd"], cluster=QUICK | {"min_agents": 3}))
    start_services(cluster)
    for site in range(4):
        table(50, site).to_csv(home(cluster, site) / "mine.csv", index=False)
        start_site(cluster, site, prepare=_die_when_asked_for_sums if site == 3 else None)
    cluster.running.pop("agent-3").finish(code=9)
    assert "would expose a site" in cluster.finish(code=4)["collector"]
    assert summary(cluster)["estimate"] is None


def _die_when_asked_for_sums():
    passes._sums = lambda *_: os._exit(9)


def test_an_unmasked_fit_is_of_the_sites_that_came(deployment):
    cluster = deployment(experiment(cluster=QUICK | {"min_agents": 2}), unmasked=True)
    start_services(cluster)
    for site in (0, 2):
        table(50, site).to_csv(home(cluster, site) / "mine.csv", index=False)
        start_site(cluster, site)
    assert "The answer is for lyon, pisa." in cluster.finish()["collector"]
    expected = pooled_fit(pd.concat([table(50, 0), table(50, 2)]), ["x"], "y")
    np.testing.assert_allclose(
        [told(cluster, 0)[k] for k in ("estimate", "standard_error")], expected
    )


@pytest.mark.parametrize("to", ["compose", "kubernetes", "slurm"])
def test_an_engine_gets_the_added_agent_and_keeps_the_rest(to):
    Path("sites.toml").write_text(
        '[problem]\nkind = "regression"\nsites = ["a", "b", "c"]\nfeatures = ["x"]\ntarget = "y"\n'
    )
    for name in ("a", "b", "c", "new $site"):
        Path(f"{name}.csv").touch()
    invoke(
        "deploy",
        "sites.toml",
        "cluster.min_agents=3",
        "--to",
        to,
        "--data",
        "{name}.csv",
        "--out",
        "d",
    )
    before = Path("d/agent-0.toml").read_text()
    invoke("deploy", "--add", "new $site", "--out", "d")
    assert Path("d/agent-0.toml").read_text() == before
    if to == "compose":
        service = yaml.safe_load(Path("d/compose.yaml").read_text())["services"]["agent-3"]
        assert service["command"][-1].endswith("/new $$site.csv")
    elif to == "kubernetes":
        assert "pushsa-sites-agent-3" in Path("d/kubernetes.yaml").read_text()
    else:
        assert "--ntasks=6" in Path("d/run.sbatch").read_text()
        assert "new $site.csv" in Path("d/agent-3.toml").read_text()


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ([], ["--remove", "1"], "deployed with `cluster.min_agents`"),
        (["cluster.min_agents=2"], ["--add", "9"], "has none for 9"),
        (["cluster.min_agents=2"], ["--add", "1"], "there is an agent `1` already"),
        (["cluster.min_agents=2"], ["--remove", "x"], "there is no agent `x`"),
    ],
)
def test_a_change_that_cannot_be_made_leaves_the_deployment_as_it_was(keys, options, message):
    invoke("deploy", "boyan", *keys, "--to", "hosts", "--address", "localhost:7470", "--out", "d")
    before = {path: path.read_bytes() for path in Path("d").rglob("*") if path.is_file()}
    assert message in " ".join(invoke("deploy", *options, "--out", "d", code=2).output.split())
    assert before == {path: path.read_bytes() for path in Path("d").rglob("*") if path.is_file()}
