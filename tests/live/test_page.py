"""`--serve`, as a browser, Prometheus and a rude client meet it."""

import json
import os
import re
import signal
import socket
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

import pushsa
from pushsa.storage.writer import RunWriter
from tests.support.clusters import await_round
from tests.support.commands import CHROMIUM_OPTIONS, finish, invoke, program, start, wait_for
from tests.support.experiments import linear, write

pytestmark = pytest.mark.usefixtures("no_orphans")

SCRIPT = '<script>document.title="x"</script>'
NAMES = [SCRIPT, 'say "\\n"', "oslo"]


def served(*arguments):
    """A run, and the address of its page."""
    run = start("run", *arguments, "--out", "run", "--serve", 0)
    found = next(filter(None, (re.search(r"http://\S+", line) for line in run.stderr)))
    return run, found[0]


def get(url, **headers):
    try:
        with build_opener(ProxyHandler({})).open(
            Request(url, headers=headers), timeout=60
        ) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        with closing(error):
            return error.code, error.read().decode()


def status(url):
    return json.loads(get(f"{url}status.json")[1])


def endless():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)), columns=["x", *NAMES])
    table.to_csv("secret-name.csv", index=False)
    problem = {"kind": "regression", "file": "secret-name.csv", "features": ["x"], "targets": NAMES}
    keys = {"rounds": 10**9, "cluster": {"checkpoint_s": 0.5}}
    return write({"problem": problem, "network": {"kind": "exponential"}, **keys})


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        path = program("chromium")
        with closing(playwright.chromium.launch(executable_path=path, args=CHROMIUM_OPTIONS)) as it:
            expect.set_options(timeout=60_000)
            yield it.new_page()


def test_the_page_follows_a_kill_a_recovery_and_the_end(page):
    run, url = served(endless())
    fetched, faults = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("pageerror", faults.append)
    page.goto(url)
    state = page.locator("#state")
    expect(state).to_have_text("running")
    expect(page.locator("#answer")).to_contain_text("coefficient")
    expect(page.locator("#error svg")).to_be_visible()
    arcs = page.locator("#network > svg")
    first = arcs.inner_html()
    wait_for(lambda: arcs.inner_html() != first)

    pid = await_round("run", 1)["oslo"]
    os.kill(pid, signal.SIGSTOP)
    expect(page.locator("#agents")).to_contain_text("No heartbeat from oslo")
    expect(page.locator("#agents")).to_contain_text("waits for oslo")
    expect(state).to_have_text("waiting")
    os.kill(pid, signal.SIGKILL)
    expect(page.locator("#recoveries")).to_contain_text("after a restart of oslo")
    expect(state).to_have_text("running")

    page.route(url, lambda route: route.abort())
    expect(page.locator("#lost")).to_contain_text("cannot be reached")
    page.unroute(url)
    expect(page.locator("#lost")).to_be_hidden()

    run.send_signal(signal.SIGINT)
    expect(page.locator("#head")).to_contain_text("The run has ended. Interrupted after")
    finish(run, 130)
    expect(page.locator("#agents")).to_contain_text(SCRIPT)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert (page.title(), faults) == ("interrupted · exp · pushsa", [])
    assert {*fetched} == {url, f"{url}page.js"}


def test_metrics_status_and_health_beside_idle_and_rude_clients():
    run, url = served(endless(), "--on", "simulator")
    port = int(url.rstrip("/").rpartition(":")[2])
    with ExitStack() as stack:
        stack.callback(run.kill)
        for sent in [b""] * 50 + [
            b"GET / HT",
            bytes(999),
            b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 99,
        ]:
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(sent)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", port))
        first = wait_for(lambda: (found := status(url))["estimate"] and found["arcs"] and found)
        assert [agent["name"] for agent in first["agents"]] == NAMES
        wait_for(lambda: status(url)["round"] > first["round"])

        families = text_string_to_metric_families(get(f"{url}metrics")[1])
        values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
        assert values["pushsa_round",] > first["round"]
        assert (values["pushsa_state", "running"], values["pushsa_agents", "running"]) == (1, 3)
        assert values["pushsa_recoveries_total",] == 0
        limit = json.loads(Path("run/summary.json").read_text())["limit"]
        assert values["pushsa_estimate", "x"] == pytest.approx(limit[-1], abs=0.2)
        assert "coefficient" in invoke("status", "run").stdout

        assert get(f"{url}healthz") == (200, "running\n")
        assert get(f"{url}summary.json")[0] == 404
        assert get(url, Host="rebound.example")[0] == 403
        for path in ("", "status.json", "metrics"):
            assert not re.search(f"secret-name|{re.escape(str(Path.cwd()))}", get(url + path)[1])
    run.communicate()


@pytest.mark.parametrize("address", ["taken", "70000", "nowhere", "127.0.0.1:"])
def test_an_address_that_cannot_be_served_is_refused_before_the_run(address):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = other.getsockname()[1] if address == "taken" else address
        refused = invoke("run", write(linear()), "--out", "run", "--serve", address, code=2)
    assert "--serve" in refused.stderr
    assert not Path("run").exists()


def test_the_interval_of_a_run_that_is_half_done_covers(monkeypatch):
    found, record = [], RunWriter.record

    def record_and_look(writer, progress, *rest):
        record(writer, progress, *rest)
        found.append(writer._running.interval(writer.interval_steps, writer.interval_from))

    monkeypatch.setattr(RunWriter, "record", record_and_look)
    covered = []
    for seed in range(25):
        found.clear()
        keys = {"rounds": 20_000, "seed": seed, "record.points": 1}
        limit = pushsa.run("boyan", "simulator", overrides=keys).limit
        low, high = next(each for each in found[:-1] if each is not None).T
        covered.append((low <= limit) & (limit <= high))
    assert 0.88 <= np.mean(covered) < 1
