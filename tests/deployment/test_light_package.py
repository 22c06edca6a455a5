"""`pip install ./agent`, with no other part of pushsa in reach."""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import pushsa
from tests.support.commands import ROOT, wait_for

LIGHT = tomllib.loads((ROOT / "agent/pyproject.toml").read_text())["project"]
SITES = ["lyon", "oslo", "pisa"]


def needed(requirements):
    """With all that they need in turn."""
    for each in map(Requirement, requirements):
        if not each.marker or each.marker.evaluate({"extra": ""}):
            yield distribution(each.name)
            yield from needed(distribution(each.name).requires or ())


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """The command, in a Python that sees the package and what it declares. No index is needed."""
    site = tmp_path_factory.mktemp("light")
    options = "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site
    subprocess.run([sys.executable, "-m", "pip", "install", *options, ROOT / "agent"], check=True)
    for each in needed(LIGHT["dependencies"]):
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(each.locate_file(top))

    def start(*words, cwd="."):
        python = sys.executable, "-S", site / "bin/pushsa-agent"
        with Path(cwd, "light.log").open("w") as log:
            environment = os.environ | {"PYTHONPATH": str(site)}
            return psutil.Popen([*python, *words], cwd=cwd, env=environment, stderr=log)

    return start


def experiment(**keys):
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(300, 4)), columns=["x", *SITES]).to_csv("all.csv", index=False)
    problem = pushsa.regression("all.csv", ["x"], SITES, **keys)
    return pushsa.experiment(problem, "ring", 3000)


def test_it_joins_a_deployment_with_its_own_table_and_stays_small(light, deployment):
    cluster = deployment(experiment(private=True))
    home, table = cluster.folder / "agent-0", str(Path("all.csv").resolve())
    cluster.start_all(but=["agent-0", "agent-1", "agent-2"])
    cluster.start("agent-2", "--data", table)
    agent = light("agent-0.toml", "--data", table, cwd=home)
    try:
        wait_for(lambda: "is at 127.0.0.1" in (home / "light.log").read_text())
        cluster.start("agent-1", "--data", table)
        cluster.wait_for_checkpoint()
        assert 20e6 < agent.memory_info().rss < 45e6
        cluster.finish()
        assert agent.wait(60) == 0
    finally:
        if agent.is_running():
            agent.kill()
    pooled = pushsa.run(experiment(), "simulator", overrides={"tuning": "online"})
    np.testing.assert_allclose(pushsa.load(cluster.results).estimate, pooled.estimate, atol=1e-9)


def test_the_full_package_runs_an_agent_on_no_more_than_the_light_one_has(deployment):
    cluster = deployment(experiment())
    cluster.start_all(but=["agent-0"])
    code = (
        "import sys; before = {*sys.modules}; import pushsa; pushsa.run_agent(sys.argv[1]); "
        "print(*sys.modules.keys() - before)"
    )
    command = sys.executable, "-c", code, cluster.file("agent-0")
    loaded = subprocess.check_output(command, text=True, timeout=90).split()
    cluster.finish()
    ours = {name for name in loaded if name.startswith(("pushsa.", "pushsa_coordinator"))}
    assert ours == {"pushsa.deployment", "pushsa.deployment.agents"}
    owners = packages_distributions()
    used = {canonicalize_name(owner) for name in loaded for owner in owners.get(name, ())}
    assert used - {"pushsa"} == {"cffi", "msgpack", "numpy", "pynacl", "pyzmq"}


@pytest.mark.parametrize(("file", "extra"), [("mine.xlsx", "excel"), ("mine.parquet", "parquet")])
def test_a_format_that_needs_an_extra_names_it(light, deployment, file, extra):
    deployed = deployment(experiment(private=True)).file("agent-0")
    getattr(pd.read_csv("all.csv"), f"to_{extra}")(file)
    assert light(deployed, "--data", file).wait(60) == 2
    assert f'pip install "./agent[{extra}]"' in Path("light.log").read_text()
    assert extra in LIGHT["optional-dependencies"]


def test_it_refuses_a_public_folder_that_was_edited(light, deployment):
    deployed = deployment(experiment()).file("agent-0")
    edited = deployed.parent / "public/experiment.toml"
    edited.write_text(edited.read_text().replace("seed = 0", "seed = 1"))
    assert light(deployed).wait(60) == 2
    assert "experiment.toml is missing or changed" in Path("light.log").read_text()


def test_the_full_package_has_the_same_version_and_all_of_its_needs():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (full["version"], full["requires-python"]) == (
        LIGHT["version"],
        LIGHT["requires-python"],
    )
    wanted = sum(LIGHT["optional-dependencies"].values(), LIGHT["dependencies"])
    assert {each.partition(",")[0] for each in wanted} <= {*full["dependencies"]}
