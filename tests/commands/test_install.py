"""pushsa installed outside the checkout. Its dependencies are those of the tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import ROOT, program
from tests.support.docs import follow

pytestmark = pytest.mark.usefixtures("no_orphans")

SOURCES = ["pyproject.toml", "README.md", "LICENSE", "pushsa", "agent", "coordinator"]


def install(what, monkeypatch):
    site = Path("site").resolve()
    options = "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site
    subprocess.run([sys.executable, "-m", "pip", "install", *options, what], check=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", f"{site / 'bin'}:{os.environ['PATH']}")
    packages = "pushsa", "pushsa_agent", "pushsa_coordinator"
    where = f"for name in {packages}: print(*__import__(name).__path__)"
    for package in subprocess.check_output([sys.executable, "-c", where], text=True).split():
        assert (Path(package).parent, Path(package, "py.typed").exists()) == (site, True)


def test_the_example_runs_from_a_git_url(monkeypatch):
    git = program("git"), "-C", "source", "-c", "user.name=test", "-c", "user.email=test@localhost"
    Path("source").mkdir()
    subprocess.run(
        ["cp", "-r", *(ROOT / name for name in [*SOURCES, ".gitignore"]), "source"], check=True
    )
    for words in (["init"], ["add", "."], ["commit", "--message", "test"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    install(f"git+{Path('source').resolve().as_uri()}", monkeypatch)
    printed = subprocess.check_output(
        ["pushsa", "run", "frozenlake", "rounds=8000", "network.agents=2"], text=True
    )
    assert printed.startswith("Finished 8,000 rounds with 2 agents")


def test_the_tutorial_runs_from_a_wheel(monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", ROOT],
        check=True,
    )
    install(next(Path().glob("*.whl")).resolve(), monkeypatch)
    Path("week").mkdir()
    done = follow((ROOT / "docs/tutorial.md").read_text(), "week")
    assert "8 runs: 4 diverged, 4 finished" in done.stdout
    assert "Used 500 of the 500 rows of weather.csv" in done.stderr
