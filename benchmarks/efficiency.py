"""How near the default estimate comes to the efficient error, and how often intervals cover."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import pushsa
from benchmarks.timing import heading, row
from pushsa.analysis.setup import Setup
from pushsa.inputs.loading import load_experiment

REPLICAS = 1_000
ROUNDS = 200_000
STATIONS = ["RPT", "VAL", "ROS", "KIL", "SHA", "BIR", "DUB", "CLA", "MUL", "CLO", "BEL", "MAL"]
ONE_WAY = {"arcs": [[0, 1], [1, 2], [2, 3], [3, 0], [3, 1], [3, 2]]}


class Measured(NamedTuple):
    efficient_mse: float  # tr Σ / t
    mse: float  # of the estimate
    agents_mse: float
    coverage: float | None

    @property
    def ratio(self):
        return self.mse / self.efficient_mse


def coverage_of(result):
    """The share of intervals that hold θ*, or None if the run gives none."""
    if result.summary["no_interval"]:
        return None
    low, high = np.moveaxis(result.states["interval"], -1, 0)
    return ((low <= result.limit) & (result.limit <= high)).mean()


def measure(experiment, **overrides):
    experiment = load_experiment(experiment, {"record.max_megabytes": 1, **overrides})
    result, setup = pushsa.run(experiment, on="simulator"), Setup.of(experiment)
    efficient = np.trace(setup.equation.efficient_covariance(setup.influence)) / experiment.rounds
    mse = ((result.states["estimate"] - result.limit) ** 2).sum(axis=1).mean()
    return Measured(efficient, mse, result.summary["mse"], coverage_of(result))


def pair(problem, network, algorithm="push-sa", **keys):
    return pushsa.experiment(problem, network, **{"rounds": ROUNDS} | keys, algorithm=algorithm)


def bundled(name, **keys):
    return {"kind": "td", "arrays": f"pushsa.examples.models:{name}", **keys}


def gymnasium(name, **keys):
    return {"kind": "td", "environment": name, "discount": 0.9, **keys}


def far_sighted():
    """Values near 500, which θ must climb to from 0."""
    rng = np.random.default_rng(0)
    return pushsa.td(rng.dirichlet(np.ones(10), 10), rng.uniform(0, 10, (30, 10)), 0.99)


def alternating_stars(agents, rounds_each=10):
    """All send to agent 0 for a while, and then agent 0 sends to all."""

    def arcs(round):
        inward = [(leaf, 0) for leaf in range(1, agents)]
        return inward if round < rounds_each else [arc[::-1] for arc in inward]

    return {"function": arcs, "period": 2 * rounds_each}


def random_arcs(probability):
    return {"kind": "random", "probability": probability}


def pairs():
    lake, cliff = gymnasium("FrozenLake-v1"), gymnasium("CliffWalking-v1")
    boyan, grid = bundled("boyan", discount=1), bundled("gridworld", discount=0.9)
    sensors = {"kind": "linear", "arrays": "pushsa.examples.models:sensors"}
    noiseless = pushsa.linear([[1]], [[[-1]]], np.reshape([1, 2, 3, 10], (4, 1, 1)))
    lossy = {"links": "lossy", "faults": {"loss": 0.3}, "rounds": 20_000}
    return {
        "FrozenLake, one-way ring of 8": pair(lake, "ring", agents=8),
        "FrozenLake, funnel of 16": pair(lake, "funnel", agents=16),
        "FrozenLake, independent samples, ring of 4": pair(
            lake | {"samples": "independent"}, "ring", agents=4
        ),
        "FrozenLake λ = 0.8, gossip of 4": pair(lake | {"trace_decay": 0.8}, "gossip", agents=4),
        "FrozenLake, random one-way arcs among 16, 0.1": pair(lake, random_arcs(0.1), agents=16),
        "FrozenLake, alternating stars of 16": pair(lake, alternating_stars(16)),
        "γ = 0.99, one-way ring of 30": pair(far_sighted(), "ring", rounds=100_000),
        **{
            f"gridworld, random one-way arcs, {p}": pair(grid, random_arcs(p))
            for p in (0.1, 0.5, 0.7)
        },
        "gridworld, alternating stars": pair(grid, alternating_stars(5)),
        "gridworld, star, consensus": pair(grid, "star", "consensus"),
        "Boyan, exponential": pair(boyan, "exponential"),
        "Boyan λ = 0.5, unbalanced, consensus": pair(
            boyan | {"trace_decay": 0.5}, ONE_WAY, "consensus"
        ),
        "Boyan, unbalanced, Kushner–Yin": pair(boyan, ONE_WAY, "kushner-yin"),
        "Boyan, ring, 30% loss": pair(boyan, "ring", **lossy),
        "CliffWalking, ring of 4": pair(cliff, "ring", agents=4),
        "noiseless readings, unbalanced": pair(noiseless, ONE_WAY),
        "sensors, unbalanced, every 10th round": pair(sensors, ONE_WAY | {"every": 10}),
    }


def pairs_on_data(folder):
    wind = pushsa.regression(folder / "wind.data", ["Yr", "Mo"], STATIONS)
    days = pd.read_csv(folder / "wind.data", sep=r"\s+")
    sites = [days[days.Mo.between(first, first + 2)] for first in (1, 4, 7, 10)]
    seasons = pushsa.regression(sites, ["Yr", "VAL"], "DUB")
    sensors = ["PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)"]
    air = pushsa.regression(folder / "AirQualityUCI.csv", ["T", "RH"], sensors, missing=[-200])
    contacts = {"file": folder / "workplace_InVS_tij.dat.zip", "bin": 3600, "directed": False}
    contacts["columns"] = ["time", "source", "target"]
    return {
        "wind, one-way ring of 12": pair(wind, "ring"),
        "wind, funnel of 12": pair(wind, "funnel"),
        "wind, random one-way arcs, 0.1": pair(wind, random_arcs(0.1)),
        "wind by season (`files`), ring of 4": pair(seasons, "ring"),
        "air quality, line of 5": pair(air, "line"),
        "FrozenLake, workplace trace of 92": pair(
            gymnasium("FrozenLake-v1"), contacts, rounds=100_000
        ),
    }


def figures(experiment):
    try:
        found = measure(experiment, replicas=REPLICAS)
    except pushsa.InputError as refusal:
        return [f"refused: {refusal}"]
    if found.efficient_mse == 0:
        return 0, f"error {found.mse:.1g}", "no noise", f"error {found.agents_mse:.1g}"
    coverage = "none given" if found.coverage is None else f"{found.coverage:.1%}"
    return found.efficient_mse, found.ratio, coverage, found.agents_mse / found.efficient_mse


def main(data=None):
    columns = "rounds", "tr Σ / t", "estimate's error, to that", "coverage", "agents' own, to that"
    heading(f"The default step, over {REPLICAS} replicas", "pair", *columns)
    for name, experiment in (pairs() | (pairs_on_data(data) if data else {})).items():
        row(name, experiment.rounds, *figures(experiment))
