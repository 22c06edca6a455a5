"""The guides work as written, and every link leads somewhere."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import pushsa
from pushsa_agent.transport.addresses import reserved_port
from tests.support.commands import ROOT
from tests.support.docs import follow

pytestmark = pytest.mark.usefixtures("no_orphans")

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture
def guide(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    with reserved_port() as port:
        yield lambda name: follow(
            (ROOT / f"docs/guides/{name}.md").read_text().replace("7470", str(port)), "."
        )


def test_study_an_algorithm(guide):
    assert "The error settles at a floor" in guide("study").stdout
    assert pd.read_csv("runs/compare/table.csv")["status"].tolist() == ["finished"] * 4
    assert list(Path("runs/compare/figures").glob("*.pdf"))


def test_evaluate_a_policy(guide):
    guide("evaluate")
    lake = pushsa.load("runs/lake")
    assert np.diff(lake.interval).max() <= 0.02
    assert lake.estimate == pytest.approx(lake.limit, abs=0.02)
    walk = (np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0)) / 2
    values = np.linalg.solve(np.eye(5) - 0.9 * walk, np.arange(5))
    assert pushsa.load("runs/log").estimate == pytest.approx(values, abs=0.5)
    assert np.diff(pushsa.load("runs/live").interval).max() <= 1


def test_fit_across_sites(guide):
    guide("sites")
    rows = pd.concat(pd.read_csv(f"{site}.csv") for site in ("north", "south", "west"))
    fit = sm.Logit(rows["recovered"], sm.add_constant(rows[["age", "dose"]])).fit(disp=False)
    told = json.loads(Path("west/result.json").read_text())
    assert told["masked"]
    assert told["estimate"] == pytest.approx(fit.params.tolist(), rel=1e-6)
    assert Path("results/report.html").exists()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^#)]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
