"""A five-site logistic regression, against Flower's FedAvg. It needs root.

Each process has a network namespace with no route out. Flower needs other versions of our
packages, and so an environment of its own, which `make benchmark` makes.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import chdir
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

from benchmarks import inputs
from benchmarks.timing import heading, medians, row
from pushsa_coordinator.launch.children import ONE_THREAD
from tests.support.namespaces import deploy, lan

_PYTHON = Path(sys.prefix, "flower/bin/python")
_RIVAL = Path(__file__).parent / "rivals/fedavg.py"
_OFFLINE = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_SITES = [f"agent-{site}" for site in range(5)]
_CLOSE, _MAX_ROUNDS = 0.1, 3000  # standard errors, in every coefficient
_LOCAL_STEPS, _RATES = (1, 2, 3, 5, 10, 30), np.geomspace(0.25, 64, 25)


class Job:
    """Each table's last column is the target."""

    def __init__(self, tables):
        self.tables, pooled = tables, pd.concat(tables).to_numpy(float)
        self._mean, self._deviation = pooled[:, :-1].mean(axis=0), pooled[:, :-1].std(axis=0)
        self._fit = sm.Logit(pooled[:, -1], sm.add_constant(pooled[:, :-1])).fit(disp=0)

    def is_close(self, theta):
        return (abs(theta - self._fit.params) <= _CLOSE * self._fit.bse).all(axis=-1)

    def unscaled(self, theta):
        slopes = theta[..., 1:] / self._deviation
        return np.concatenate([theta[..., :1] - (slopes @ self._mean)[..., None], slopes], axis=-1)

    def best_setting(self):
        """With the fewest rounds. Flower is handed it, and the pooled means and deviations."""
        values = [table.to_numpy(float) for table in self.tables]
        sites = [
            (sm.add_constant((each[:, :-1] - self._mean) / self._deviation), each[:, -1])
            for each in values
        ]
        thetas = dict.fromkeys(_LOCAL_STEPS, np.zeros((len(_RATES), values[0].shape[1])))
        for rounds, steps in product(range(1, _MAX_ROUNDS), _LOCAL_STEPS):
            ends = [_descend(thetas[steps], steps, *site) for site in sites]
            thetas[steps] = np.average(ends, axis=0, weights=[*map(len, values)])
            for rate in _RATES[self.is_close(self.unscaled(thetas[steps]))]:
                scaling = {"mean": self._mean.tolist(), "deviation": self._deviation.tolist()}
                return {"rounds": rounds, "local_steps": steps, "rate": rate, "sites": 5} | scaling
        raise AssertionError("FedAvg never came close")


def _descend(thetas, steps, features, target):
    for _ in range(steps):
        residuals = target - expit(thetas @ features.T)
        thetas = thetas + _RATES[:, None] * (residuals @ features) / len(target)
    return thetas


def _seconds(start):
    """From the first start until every site has ended."""
    began_at = time.monotonic()
    services, sites = start()
    assert not any(site.wait() for site in sites)
    took_s = time.monotonic() - began_at
    assert not any(service.wait() for service in services)
    return took_s


def by_pushsa(job, hosts):
    *features, target = job.tables[0].columns
    problem = {"kind": "regression", "sites": _SITES, "features": features, "target": target}
    data, light = Path.cwd(), Path(sys.executable).with_name("pushsa-agent")

    def start():
        services = [hosts[name].run_member(name, **_QUIET) for name in ("coordinator", "collector")]
        return services, [
            hosts[n].start(light, f"cluster/{n}.toml", "--data", data / f"{n}.csv", "--out", n)
            for n in _SITES
        ]

    with TemporaryDirectory() as folder, chdir(folder):
        deploy({"problem": problem | {"family": "binomial"}})
        took_s = _seconds(start)
        assert job.is_close(json.loads(Path(_SITES[0], "result.json").read_text())["estimate"])
    return took_s


def by_flower(job, hosts):
    def run(name, role, *table):
        environment = os.environ | ONE_THREAD | _OFFLINE
        command = _PYTHON, _RIVAL, role, "setting.json", *table
        return hosts[name].start(*command, env=environment, **_QUIET)

    took_s = _seconds(
        lambda: ([run("coordinator", "server")], [run(n, "client", f"{n}.csv") for n in _SITES])
    )
    assert job.is_close(job.unscaled(np.load("flower.npy")))
    return took_s


def only_starting(_, hosts):
    """The floor: on each host, an interpreter imports what an agent must, and exits at once."""
    code = "import os, numpy, zmq, msgpack, typer, nacl.bindings; os._exit(0)"
    command, environment = (sys.executable, "-c", code), os.environ | ONE_THREAD
    return _seconds(
        lambda: ([], [host.start(*command, env=environment) for host in hosts.values()])
    )


def compare(name, tables):
    job = Job(tables)
    setting = job.best_setting()
    with TemporaryDirectory() as folder, chdir(folder):
        Path("setting.json").write_text(json.dumps(setting))
        for site, table in zip(_SITES, tables, strict=True):
            table.astype(float).to_csv(f"{site}.csv", index=False)
        for round_trip_ms in (0, 40):
            with lan("coordinator", "collector", *_SITES, round_trip_ms=round_trip_ms) as hosts:
                ways = by_pushsa, by_flower, only_starting
                own, flower, floor = medians(
                    {way: partial(way, job, hosts) for way in ways}
                ).values()
            best = "{rounds}, {local_steps}, {rate:.2g}".format(**setting)
            row(name, round_trip_ms, best, own, flower, flower / own, floor)


def main(data=None):
    columns = "data", "round trip, ms", "FedAvg's rounds, local steps, rate"
    heading("Against Flower", *columns, "seconds", "Flower's", "ratio", "only starting")
    alike = [inputs.table(2000, 10, seed)[0].drop(columns="y") for seed in range(5)]
    compare("made up, sites alike", alike)
    if data:
        air = pd.read_csv(data / "AirQualityUCI.csv", sep=";", decimal=",", na_values=-200)
        air = air[["T", "RH", "AH", "PT08.S2(NMHC)", "CO(GT)"]].dropna()
        air["CO(GT)"] = air["CO(GT)"] > air["CO(GT)"].median()
        cuts = pairwise([0, 700, 2000, 4000, 6000, len(air)])
        compare(
            "air quality, a stretch of the year at each site",
            [air[first:end] for first, end in cuts],
        )
