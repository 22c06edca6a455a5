"""pushsa from Python: in a notebook's cells, and in a bare script."""

import inspect
import signal
import subprocess
import sys
import threading
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes

import pushsa
from tests.support.commands import finish, wait_for
from tests.support.experiments import linear

CELLS = [
    "import numpy as np, pushsa",
    """
class Noisy(pushsa.CustomProblem):
    names = ["level"]
    def sample(self, previous, rng):
        return rng.normal(size=1)
    def drift(self, agent, samples, theta):
        return reading(agent) + samples - theta
""",
    "reading = lambda agent: 2.0 * agent",
    "network = lambda t: [(i, (i + 1 + t % 2) % 3) for i in range(3)]",
    "experiment = pushsa.experiment(Noisy, network, 500, step={'size': 1, 'power': 1})",
    "results = [pushsa.run(experiment, on) for on in ('simulator', 'processes')]",
    "print(*(result.estimate[0] for result in results))",
]


def python(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *arguments], **pipes)


@pytest.mark.parametrize("home", ["cells", "script"])
def test_functions_defined_there_run_on_processes(home, no_orphans):
    Path("agent.py").write_text("raise SystemExit('the wrong agent')")
    script = "\n".join(CELLS)
    if home == "cells":
        script = "from IPython import InteractiveShell\nshell = InteractiveShell.instance()\n"
        script += f"for cell in {CELLS!r}: shell.run_cell(cell).raise_error()"
    Path("script.py").write_text(script)
    simulated, on_processes = map(float, finish(python("script.py")).stdout.split())
    assert on_processes == pytest.approx(simulated, abs=1e-10)
    assert simulated == pytest.approx(2, abs=0.2)


def test_an_interrupt_leaves_nothing_behind(no_orphans, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = python("-c", "import pushsa; pushsa.run('average', overrides={'rounds': 10**8})")
    wait_for(lambda: list(tmp_path.glob("*/processes.json")))
    script.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in finish(script, -signal.SIGINT).stderr
    assert not no_orphans()
    assert not list(tmp_path.iterdir())


def test_a_result_from_a_data_frame_and_a_graph():
    table = pd.DataFrame({"<b>": np.arange(20.0)})
    table = table.assign(
        oslo=1 + 2 * table["<b>"], lyon=3 + 4 * table["<b>"] + np.cos(table["<b>"])
    )
    problem = pushsa.regression(table, ["<b>"], ["oslo", "lyon"])
    result = pushsa.run(pushsa.experiment(problem, nx.Graph([("lyon", "oslo")]), 5000), "simulator")
    expected = np.polyfit(table["<b>"], (table["oslo"] + table["lyon"]) / 2, 1)[::-1]
    np.testing.assert_allclose(result.table["θ*"], expected)
    assert "intercept" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    ax = result.plot()
    assert isinstance(ax, Axes)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.metrics["mse"])
    assert not list(Path().iterdir())


def test_code_from_a_notebook_resumes_when_it_is_given_again():
    class Halfway(pushsa.Rule):
        def combine(self, state, messages, weights, drift, step):
            return (state + messages.mean(axis=0)) / 2 + step * drift(state)

    experiment = linear(algorithm={"name": Halfway}, step={"size": 0.1})
    pushsa.run(experiment, "simulator", out="run", overrides={"rounds": 100})
    with pytest.raises(pushsa.InputError, match=r"pushsa\.resume\(folder, experiment="):
        pushsa.resume("run", overrides={"rounds": 300})
    resumed = pushsa.resume("run", experiment=experiment, overrides={"rounds": 300})
    np.testing.assert_array_equal(resumed.estimate, pushsa.run(experiment, "simulator").estimate)


def test_code_that_cannot_be_sent_is_refused_before_anything_is_made():
    lock = threading.Lock()

    class Locked(pushsa.Rule):
        def combine(self, state, *_):
            with lock:
                return state

    with pytest.raises(pushsa.InputError, match="cannot be sent to another process"):
        pushsa.run(linear(algorithm={"name": Locked}), out="run")
    assert not Path("run").exists()


def test_every_public_name_is_documented():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    for name in pushsa.__all__:
        assert inspect.getdoc(getattr(pushsa, name))
        assert f"`{name}" in page
