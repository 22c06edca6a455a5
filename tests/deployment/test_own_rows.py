"""A regression on `files`: each site's rows go to that site alone."""

import shutil
import tomllib
from base64 import b64decode
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pushsa
from pushsa.deployment.writing import deploy
from tests.deployment.by_hand import assert_same_bits
from tests.deployment.test_private_data import MARKER, SITES, holds_marker

FILES = [f"{site}.csv" for site in SITES]


@pytest.fixture(autouse=True)
def tables():
    rng = np.random.default_rng(0)
    for n, file in enumerate(FILES):
        x = rng.normal(n, size=60 * (n + 1)).round(4)
        table = pd.DataFrame({"x": x, "y": (1 + 2 * x + rng.normal(size=len(x))).round(4)})
        table.loc[17, "y"] = MARKER if n == 1 else np.nan
        table.to_csv(file, index=False)


def experiment(rounds=4000):
    problem = {"kind": "regression", "files": FILES, "features": ["x"], "target": "y"}
    return pushsa.experiment(problem, "ring", rounds)


def test_rows_reach_their_own_site_and_no_other(deployment):
    cluster = deployment(experiment())
    shutil.copy("pisa.csv", cluster.folder / "agent-2")
    cluster.start_all(but=["agent-2"])
    cluster.start("agent-2", "--data", "pisa.csv", "--unmasked")
    cluster.finish()

    assert not [file for file in cluster.folder.rglob("*") if file.is_file() and holds_marker(file)]
    rows = {
        name: tomllib.loads(cluster.file(name).read_text()).get("rows") for name in cluster.names
    }
    assert [name for name in rows if MARKER in np.frombuffer(b64decode(rows[name] or ""))] == [
        "agent-1"
    ]
    found, pooled = pushsa.load(cluster.results), pushsa.run(experiment())
    assert_same_bits(cluster.results, pooled)
    assert found.interval is not None
    for key in ("limit", "interval", "standard_error", "mse", "agent_names", "influence"):
        assert found.summary[key] == pooled.summary[key]
    assert "lyon" in pushsa.report(cluster.results)[0].read_text()
    with pytest.raises(pushsa.InputError, match="rows are at that site"):
        pushsa.resume(cluster.results, overrides={"rounds": 5000})


def test_a_longer_deployment_goes_on_unless_the_rows_changed(deployment):
    first = deployment(experiment())
    first.start_all()
    first.finish()
    longer = deployment(experiment(5000))
    shutil.copytree(first.results, longer.results)
    longer.start_all()
    longer.finish()
    assert pushsa.load(longer.results).summary["rounds"] == 5000

    Path("oslo.csv").write_text(Path("oslo.csv").read_text().replace(str(MARKER), "7"))
    refusal = deployment(experiment()).extra("collector", "--out", str(first.results)).finish(2)
    assert "has changed since this run began" in refusal


def test_with_a_pattern_no_row_is_written_and_other_rows_are_refused():
    deploy(experiment(), "hosts", Path("out"), address="127.0.0.1:1", data="{name}.csv")
    assert not any("rows" in tomllib.loads(file.read_text()) for file in Path("out").glob("*.toml"))
    with pytest.raises(pushsa.InputError, match=r"pisa\.csv: these are not the rows"):
        pushsa.run_agent("out/agent-0.toml", data="pisa.csv")


def test_rows_that_were_damaged_on_the_way_are_refused(deployment):
    file = deployment(experiment()).file("agent-0")
    file.write_text(file.read_text().replace("rows = '", "rows = 'AAAA"))
    with pytest.raises(pushsa.InputError, match="damaged"):
        pushsa.run_agent(file)
