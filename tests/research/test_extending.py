"""A built-in rule, or a kind of problem, is one file and one line, as architecture.md says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import pushsa
from tests.support.commands import ROOT

EXPERIMENT = """
rounds = 300
problem = {kind = "mean", values = [[1, 2], [3, 0], [8, 1]]}
network = {kind = "ring"}
algorithm = {name = "momentum"}
step = {size = 0.02}
"""
ON_EVERY_BACK_END = """
import threading
from pathlib import Path

import pushsa
from pushsa.cli.app import app
from pushsa_agent.transport.addresses import reserved_port

pushsa.run("mean.toml", "simulator", out="simulator")
pushsa.run("mean.toml", overrides={"rounds": 100}, out="processes")
pushsa.resume("processes", overrides={"rounds": 300})
with reserved_port() as port:
    deploy = f"deploy mean.toml --to hosts --address 127.0.0.1:{port} --out d"
    app(deploy.split(), standalone_mode=False)
    commands = [[file.stem.partition("-")[0], str(file)] for file in Path("d").glob("*.toml")]
    for words in commands:
        words += ["--out", "deployed"] * (words[0] == "collector")
        threading.Thread(target=app, args=[words], kwargs={"standalone_mode": False}).start()
    for thread in {*threading.enumerate()} - {threading.current_thread()}:
        thread.join()
"""


def test_the_documented_rule_and_problem_run_on_every_back_end(no_orphans):
    for package in ("pushsa", "agent", "coordinator"):
        shutil.copytree(ROOT / package, Path("source", package))
    guide = (ROOT / "docs/architecture.md").read_text()
    files = re.findall(r"```python\n# (\S+\.py)\n(.*?)```", guide, re.S)
    lines = re.findall(r'Add `(".*?,)` to `(\w+)` in\s+`(\S+\.py)`', guide)
    assert (len(files), len(lines)) == (2, 2)
    for name, code in files:
        Path("source", name).write_text(code)
    for line, table, name in lines:
        file = Path("source", name)
        file.write_text(re.sub(rf"(?m)^({table}\b.*{{)$", rf"\1\n    {line}", file.read_text()))
    Path("mean.toml").write_text(EXPERIMENT)
    paths = (str(Path("source", each).resolve()) for each in ("", "agent", "coordinator"))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    subprocess.run([sys.executable, "-c", ON_EVERY_BACK_END], env=environment, check=True)

    values = np.array([[1.0, 2], [3, 0], [8, 1]])
    theta, velocity = np.zeros((2, 3, 2))
    for _ in range(300):
        mixed = (theta + np.roll(theta, 1, axis=0)) / 2
        velocity = 0.9 * velocity + 0.1 * (values - mixed)
        theta = mixed + 0.02 * velocity
    for folder in ("simulator", "processes", "deployed"):
        result = pushsa.load(folder)
        np.testing.assert_allclose(result.states["theta"][-1, 0], theta, atol=1e-10)
        np.testing.assert_allclose(result.limit, values.mean(axis=0))
