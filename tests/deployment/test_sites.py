"""Sites that the experiment only names: each with its own table, log or live readings."""

import json
import os
import random
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pushsa
from tests.deployment.test_private_data import MARKER, holds_marker
from tests.support.commands import shared_data, wait_for
from tests.support.learning import cut, lstd, pooled_fit, random_log

SITES = ["lyon", "oslo", "pisa"]
CLUSTER = {"liveness_s": 0.5}


def experiment(features=("x",), target="y", sites=SITES, family=None, **keys):
    problem = pushsa.regression(None, features, target, sites=sites, family=family, missing=[-200])
    return pushsa.experiment(problem, **{"cluster": {"liveness_s": 2}} | keys)


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows).round(5)
    return pd.DataFrame({"x": x, "y": (1 + 2 * x + rng.normal(size=rows)).round(5)})


def start_services(cluster):
    assert "oracle" not in cluster.names
    for name in ("coordinator", "collector"):
        cluster.start(name)


def start_site(cluster, site, *options, file="mine.csv", prepare=None):
    return cluster.start(f"agent-{site}", "--data", file, "--out", "out", *options, prepare=prepare)


def home(cluster, site):
    return cluster.folder / f"agent-{site}"


def told(cluster, site):
    file = home(cluster, site) / "out/result.json"
    return json.loads(file.read_text()) if file.exists() else {}


def run_on_tables(cluster, tables, code=0, **csv):
    start_services(cluster)
    for site, own in enumerate(tables):
        own.to_csv(home(cluster, site) / "mine.csv", index=False, **csv)
        start_site(cluster, site)
    return cluster.finish(code)


def test_five_sites_of_air_quality_get_the_pooled_fit_and_keep_their_rows(deployment):
    air = pd.read_csv(shared_data("AirQualityUCI.csv"), sep=";", decimal=",")
    features, target = ["T", "RH", "AH", "PT08.S2(NMHC)", "NOx(GT)"], "CO(GT)"
    air.loc[3000, "T"] = MARKER
    cluster = deployment(experiment(features, target, [*"abcde"]))
    run_on_tables(cluster, cut(air, 5), sep=";", decimal=",")

    expected = pooled_fit(air.replace(-200, np.nan), features, target)
    for found in (pushsa.load(cluster.results).summary, *(told(cluster, n) for n in range(5))):
        np.testing.assert_allclose([found["estimate"], found["standard_error"]], expected, 1e-8)
    assert sum(told(cluster, n)["rows"] + told(cluster, n)["gaps"] for n in range(5)) == 9357
    assert not [file for file in cluster.folder.rglob("*") if file.is_file() and holds_marker(file)]


def test_a_logistic_fit_with_an_empty_site_and_then_one_with_separation(deployment):
    rows = table(300).assign(y=lambda t: t.y > 1)
    cluster = deployment(experiment(family="binomial"))
    printed = run_on_tables(cluster, [*cut(rows, 2), rows[:0]])
    found = told(cluster, 2)
    expected = pooled_fit(rows, ["x"], "y", "binomial")
    np.testing.assert_allclose([found["estimate"], found["standard_error"]], expected, 1e-7)
    assert (found["status"], found["theta"]) == ("finished", found["estimate"])
    assert "robust s.e." in printed["agent-0"] and "95% from" in printed["agent-0"]
    assert told(cluster, 0)["interval_kind"] == "solver's error"

    cluster = deployment(experiment(family="binomial"))
    printed = run_on_tables(cluster, cut(rows.assign(y=rows.x > 0), 3), code=2)
    assert all("perfect separation: `x`" in text for text in printed.values())


def test_with_a_step_sites_draw_and_weight_their_rows_as_files_do(deployment):
    tables, keys = cut(table(90), 3), {"rounds": 200, "batch": 3, "step": {"size": 0.05}}
    cluster = deployment(experiment(**keys), unmasked=True)
    run_on_tables(cluster, tables)
    pooled = pushsa.experiment(pushsa.regression(tables, ["x"], "y"), "ring", **keys)
    expected = pushsa.run(pooled, "simulator").states["theta"]
    np.testing.assert_allclose(pushsa.load(cluster.results).states["theta"], expected, atol=1e-10)
    np.testing.assert_allclose(told(cluster, 1)["theta"], expected[-1, 0, 1], atol=1e-10)


def test_sites_that_sample_are_tuned_to_the_fit_of_all_rows(deployment):
    tables = [own.assign(y=own.y + 3 * n) for n, own in enumerate(cut(table(300), 3))]
    cluster = deployment(experiment(rounds=600, batch=64), unmasked=True)
    run_on_tables(cluster, tables)
    low, high = np.transpose(told(cluster, 0)["interval"])
    expected = pooled_fit(pd.concat(tables), ["x"], "y")[0]
    assert (abs((low + high) / 2 - expected) < high - low).all() and (high - low < 0.05).all()


def test_each_site_has_a_log_of_its_own(deployment):
    logs = [random_log(np.random.default_rng(n), 700 * (n + 1)) for n in range(3)]
    problem = {"kind": "td", "sites": SITES, "features": 3, "discount": 0.9, "trace_decay": 0.5}
    cluster = deployment(pushsa.experiment(problem))
    start_services(cluster)
    for site, log in enumerate(logs):
        np.savez(home(cluster, site) / "mine.npz", **log)
        start_site(cluster, site, file="mine.npz")
    cluster.finish()
    np.testing.assert_allclose(told(cluster, 0)["estimate"], lstd(logs, 0.9, 0.5), 1e-9)


def append(cluster, site, text):
    with (home(cluster, site) / "mine.csv").open("a") as file:
        file.write(text)


def follow_all(cluster):
    start_services(cluster)
    for site in range(3):
        append(cluster, site, "")
        start_site(cluster, site, "--follow")


def wait_until_used(cluster, rows):
    wait_for(lambda: f"Used {rows:,} rows" in str(told(cluster, 2).get("notes")))
    return told(cluster, 2)


def test_a_silent_feed_holds_nobody_up_and_a_wild_reading_is_named(deployment):
    cluster, rows = deployment(experiment(), unmasked=True), table(1500)  # each reading at once
    follow_all(cluster)
    append(cluster, 0, rows[:1000].to_csv(index=False) + "3,nan\n4,oops\n5,6,7\n")
    append(cluster, 1, rows[1000:].to_csv(index=False) + "0.5,1")  # not yet a whole line
    found = wait_until_used(cluster, 1500)
    np.testing.assert_allclose(
        [found["estimate"], found["standard_error"]], pooled_fit(rows, ["x"], "y"), 1e-9
    )
    assert (found["status"], found["rows"]) == ("running", 0) and np.diff(found["interval"]).all()
    assert found["interval_kind"] == "statistical"
    wait_for(lambda: told(cluster, 0).get("gaps") == 3)
    assert "line 1003: in `y`, 'oops' is not a number" in cluster.running["agent-0"].output
    assert pushsa.load(cluster.results).summary["estimate"] == found["estimate"]

    append(cluster, 1, "e9\n")
    assert wait_until_used(cluster, 1501)["interval"] is None
    cluster.running["agent-1"].says("the reading in line 502 dominates the fit")
    cluster.running["coordinator"].signal(signal.SIGINT)
    cluster.finish(130)
    assert [told(cluster, site)["dominant_lines"] for site in range(3)] == [[], [502], []]
    assert pushsa.load(cluster.results).summary["recoveries"] == 0


def reading_from(fifo):
    os.dup2(os.open(fifo, os.O_RDONLY), 0)


def test_twenty_kills_lose_and_repeat_no_reading(deployment):
    rng, tables = random.Random(0), [table(400, seed) for seed in range(3)]
    texts = [own.to_csv(index=False) for own in tables]
    cluster = deployment(experiment(stop={"samples": 400}, cluster=CLUSTER))
    os.mkfifo(fifo := cluster.folder / "fifo")
    pipe = os.open(fifo, os.O_RDWR)

    def start(name):
        if name == "agent-2":
            start_site(cluster, 2, file="-", prepare=partial(reading_from, fifo))
        elif name.startswith("agent"):
            start_site(cluster, int(name[-1]), "--follow")
        else:
            cluster.start(name)

    def feed(part):
        """Its pieces end within a line."""
        for site, text in enumerate(texts):
            piece = text[len(text) * part // 21 : len(text) * (part + 1) // 21]
            os.write(pipe, piece.encode()) if site == 2 else append(cluster, site, piece)

    feed(0)
    for name in cluster.names:
        start(name)
    for part in range(1, 21):
        if part % 3 == 1:  # the other kills fall within a recovery
            wait_for(lambda: told(cluster, 0).get("samples", 0) >= 400 * part // 21 - 45)  # noqa: B023
        cluster.running[victim := rng.choice([*cluster.names, "agent-2"])].kill()
        start(victim)
        feed(part)
    cluster.finish()
    os.close(pipe)
    expected = pooled_fit(pd.concat(tables), ["x"], "y")
    for found in (told(cluster, site) for site in range(3)):
        assert (found["rows"], found["gaps"], found["samples"]) == (400, 0, 400)
        np.testing.assert_allclose([found["estimate"], found["standard_error"]], expected, 1e-10)


def test_a_feed_stops_on_its_interval_and_a_changed_file_is_refused(deployment):
    cluster = deployment(experiment(stop={"half_width": 0.05}, cluster=CLUSTER))
    follow_all(cluster)
    append(cluster, 0, table(600).to_csv(index=False))
    wait_until_used(cluster, 600)
    cluster.running["agent-0"].kill()
    table(600, seed=1).to_csv(home(cluster, 0) / "other.csv", index=False)
    refusal = start_site(cluster, 0, "--follow", file="other.csv").finish(2)
    assert "no longer begins with the 600 readings" in refusal

    start_site(cluster, 0, "--follow")
    append(cluster, 1, table(4000, seed=2).to_csv(index=False))
    cluster.finish()
    assert np.diff(told(cluster, 2)["interval"]).max() <= 0.1


def test_every_site_of_a_run_with_a_step_is_told_the_answer(deployment):
    cluster = deployment("boyan", {"rounds": 3000})
    cluster.start_all(but=["agent-1"])
    result = pushsa.run_agent(cluster.file("agent-1"), out="out")
    cluster.finish()
    run = pushsa.load(cluster.results)
    assert result == json.loads(Path("out/result.json").read_text())
    assert (result["estimate"], result["interval"]) == (
        run.summary["estimate"],
        run.summary["interval"],
    )
    assert result["theta"] == run.states["theta"][-1, 0, 1].tolist()


def test_sites_run_only_as_a_deployment_and_feeds_only_at_sites(deployment):
    with pytest.raises(pushsa.InputError, match="runs only as a deployment"):
        pushsa.run(experiment())
    table(5).to_csv("mine.csv", index=False)
    with pytest.raises(pushsa.InputError, match="live readings are for"):
        pushsa.run_agent(
            deployment(experiment(rounds=9), unmasked=True).file("agent-0"),
            data="mine.csv",
            follow=True,
            unmasked=True,
        )
