"""Any error against any cost, with the user's labels."""

from pathlib import Path

import numpy as np
import pytest

import pushsa
from pushsa.reporting.page import run_document
from tests.support.commands import invoke
from tests.support.experiments import linear

SWEEP = "sweep", "tdc", "problem.method=td,tdc", "rounds=100", "--skip-checks", "--out", "sweep"


def test_a_sweep_shows_the_chosen_axes_and_keeps_labels_as_text():
    labels = "--label", "<b>plain", "--label", "corrected"
    assert "same θ*" not in invoke(*SWEEP, "--x", "bytes", "--y", "mspbe", *labels).stdout
    page = Path("sweep/report.html").read_text()
    assert "bytes sent" in page and "&lt;b&gt;plain" in page and "<b>plain" not in page


def test_a_wrong_count_of_labels_is_refused_before_any_cell_runs():
    assert "one label for each line" in invoke(*SWEEP, "--label", "a", code=2).stderr
    assert not list(Path("sweep").rglob("summary.json"))


def test_lines_follow_the_records_and_differ_in_grey():
    sweep = pushsa.sweep("tdc", {"problem.step_ratio": [1, 10], "rounds": [100]})
    lines = sweep.plot(x="messages", y="value_error", labels=["slow", "quick"]).lines
    assert [line.get_label() for line in lines] == ["slow", "quick"]
    assert lines[0].get_linestyle() != lines[1].get_linestyle()
    last = pushsa.run("tdc", "simulator", overrides={"rounds": 100}).metrics.iloc[-1]
    np.testing.assert_allclose(lines[1].get_xydata()[-1], [4 * 100, last["value_error"]])


def test_an_error_that_was_not_recorded_is_refused():
    with pytest.raises(pushsa.InputError, match="Choose from mse, value_error"):
        pushsa.run("tdc", "simulator", overrides={"rounds": 10}).plot(y="reference_error")


def test_an_early_spike_does_not_flatten_the_paths():
    pushsa.run(linear(rounds=5000, step={"size": 8, "power": 1}), "simulator", out="run")
    theta = pushsa.load("run").states["theta"]
    assert abs(theta).max() > 20 * abs(theta[len(theta) // 2 :]).max()
    figures = run_document(Path("run"), 0.1).figures
    paths = next(figure for figure in figures if figure.name == "paths-0")
    assert max(np.nanmax(abs(series.y)) for series in paths.series) < abs(theta).max() / 5
    assert "cut off" in paths.caption
