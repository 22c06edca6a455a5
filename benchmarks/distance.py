"""Whole jobs between hosts that are 40 ms apart, as network namespaces. It needs root."""

import sys
import time
from contextlib import chdir
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import pushsa
from benchmarks.efficiency import STATIONS
from benchmarks.timing import heading, row
from tests.support.commands import finish
from tests.support.namespaces import deploy, lan

ROUND_TRIP_MS = 40
# A connection, and so one round trip, to a port where nothing listens.
_PING = """
import socket, statistics, time
def ping():
    began_at = time.monotonic()
    socket.socket().connect_ex(("collector", 9))
    return time.monotonic() - began_at
print(1e3 * statistics.median(ping() for _ in range(9)))
"""


def seconds(experiment, tables=()):
    """The measured round trip, the rounds, and the time from the first start to the last exit."""
    with TemporaryDirectory() as folder, chdir(folder):
        names, options = deploy(experiment), {}
        for site, table in enumerate(tables):
            table.to_csv(file := Path(f"site-{site}.csv"), index=False)
            options[f"agent-{site}"] = "--data", file
        with lan(*names, round_trip_ms=ROUND_TRIP_MS) as hosts:
            round_trip_ms = float(hosts["agent-0"].run(sys.executable, "-c", _PING).stdout)
            for name in options:
                hosts[name].drop("firewall", "tcp flags syn / syn,ack")
            began_at = time.monotonic()
            for process in [hosts[name].run_member(name, *options.get(name, ())) for name in names]:
                finish(process)
            took_s = time.monotonic() - began_at
        return round_trip_ms, pushsa.load("run").summary["rounds"], took_s


def main(data=None):
    if data is None:
        return
    heading("Between hosts", "job", "round trip, ms", "rounds", "seconds")
    air = pd.read_csv(data / "AirQualityUCI.csv", sep=";", decimal=",")
    tables = [air[first:end] for first, end in pairwise([0, 700, 2000, 4000, 6500, 9357])]
    features = ["T", "RH", "AH", "PT08.S2(NMHC)"]
    sites = pushsa.regression(None, features, "CO(GT)", sites=[*"abcde"], missing=[-200])
    sites.pop("files")
    row(
        "air quality, masked fit of 5 sites with no inbound port",
        *seconds({"problem": sites}, tables),
    )
    wind = pushsa.regression(str(data.resolve() / "wind.data"), ["Yr", "Mo"], STATIONS)
    experiment = {"problem": wind, "network": {"kind": "ring"}, "stop": {"samples": 10**6}}
    row("wind, a million samples, one-way ring of 12", *seconds(experiment))
