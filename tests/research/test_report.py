"""The report: its figures' numbers, and the page in a browser."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import pushsa
from pushsa.reporting.references import FAULT, kept_references
from tests.support import dense
from tests.support.clusters import await_round
from tests.support.commands import CHROMIUM_OPTIONS, finish, invoke, invoke_json, program, start
from tests.support.experiments import linear, write

SCRIPT = "<script>document.title='run'</script>"


def figures(folder):
    page = Path(folder, "report.html").read_text()
    assert FAULT not in page
    return re.findall(r'<figure id="([a-z-]*[a-z])', page)


def in_chromium(page, *options):
    command = [program("chromium"), "--headless", *CHROMIUM_OPTIONS, "--user-data-dir=profile"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    return subprocess.run(
        [*command, *options, Path(page).resolve().as_uri()],
        capture_output=True,
        text=True,
        check=True,
    ).stdout


def test_the_page_draws_in_chromium_and_names_stay_text():
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(50, 4)), columns=[SCRIPT, "=1+1", "a", "<i>"]
    )
    problem = pushsa.regression(table, [SCRIPT], ["=1+1", "a", "<i>"])
    pushsa.run(pushsa.experiment(problem, "star", 3000, replicas=20), "simulator", out="run")
    document = in_chromium(
        "run/report.html", "--dump-dom", "--screenshot=page.png", "--window-size=1100,1400"
    )
    assert "<title>regression · pushsa</title>" in document
    assert "&lt;script&gt;" in document
    assert not re.search(r"<script|<i>|<link rel=\"stylesheet|src=|https?://", document)
    blue = abs(imread("page.png")[..., :3] - np.array([0x00, 0x72, 0xB2]) / 255).max(axis=2) < 0.05
    assert blue.sum() > 300  # the curves


def test_every_figure_is_there_and_can_be_saved():
    step = {"size": 1e-6}
    arcs = {"arcs": [[0, 1], [1, 2], [2, 0], [0, 2]]}
    pushsa.run(
        linear(3, network=arcs, step=step, algorithm={"name": "consensus"}), "simulator", out="a"
    )
    pushsa.run(linear(3, network=arcs, step=step), "simulator", out="b")
    common = {"error", "baselines", "disagreement", "paths", "network", "traffic"}
    assert {*figures("a")} == common | {"bound", "influence"}
    assert {*figures("b")} == common | {"push-weights"}
    saved = invoke_json("report", "a", "b", "--figures", "svg,pdf,png")["figures"]
    starts = {Path(file).suffix: Path(file).read_bytes()[:4] for file in saved}
    assert starts == {".svg": b"<?xm", ".pdf": b"%PDF", ".png": b"\x89PNG"}


def test_the_baselines_follow_the_runs_own_samples():
    arrays = dense.random_arrays(np.random.default_rng(0), 3, rounds=100)
    result = pushsa.run(
        pushsa.experiment(pushsa.linear(**arrays), "ring", 100, step={"size": 0.1}),
        "simulator",
        out="run",
    )
    pushsa.report("run")
    a, b = arrays["A"][arrays["replay"]], arrays["b"][:, arrays["replay"]]
    for name, weights in {
        "centralised": np.full((3, 3), 1 / 3),
        "no communication": np.eye(3),
    }.items():
        run = [weights] * 100, lambda t, i, v: a[t] @ v + b[i, t], [0.1] * 100, np.zeros((3, 2))
        expected = (
            ((dense.trajectory("push-sa", *run)[0] - result.limit) ** 2).sum(axis=2).mean(axis=1)
        )
        np.testing.assert_allclose(kept_references(Path("run"))[name].y, expected, rtol=1e-10)


def test_the_page_stays_small_at_1000_agents():
    pushsa.run(
        linear(1000, network={"kind": "grid"}, algorithm={"name": "consensus"}),
        "simulator",
        out="run",
    )
    assert {"network", "influence", "paths"} <= {*figures("run")}
    assert Path("run/report.html").stat().st_size < 300_000


def test_a_report_while_the_run_goes_on(no_orphans):
    run = start("run", write(linear(2, rounds=10**8)), "--out", "run")
    await_round("run", 100)
    invoke("report", "run", "--budget", 0.2)
    page = Path("run/report.html").read_text()
    run.terminate()
    finish(run, 130)
    assert "Still running" in page
    assert 'id="error"' in page


def test_a_format_that_is_not_offered_is_refused():
    with pytest.raises(pushsa.InputError, match="Choose from svg, pdf, png"):
        pushsa.report("run", figures="jpg")
