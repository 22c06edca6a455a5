"""Default steps on random problems: each ends near θ*, or is refused with advice that works."""

import re
from typing import NamedTuple

import numpy as np

import pushsa
from benchmarks.efficiency import coverage_of
from benchmarks.families import FAMILIES, random_experiment
from benchmarks.timing import heading, row
from pushsa.analysis.setup import Setup

PROBLEMS = 60  # of each family
REPLICAS = 16


class Trial(NamedTuple):
    rounds_asked: int | None  # if it was refused
    distance: float  # of the worst entry and replica from θ*, in standard errors
    coverage: float | None


def trial(family, seed, replicas=REPLICAS):
    """A problem that is refused is run for the rounds that the refusal asks for."""
    experiment, asked = random_experiment(family, seed, replicas=replicas), None
    try:
        result = pushsa.run(experiment, on="simulator")
    except pushsa.InputError as refusal:
        if not (advice := re.search(r"Set rounds = (\d+)", str(refusal))):
            raise
        asked = int(advice[1])
        result = pushsa.run(experiment, on="simulator", overrides={"rounds": asked})
    setup = Setup.of(experiment)
    variances = setup.equation.efficient_covariance(setup.influence).diagonal()
    errors = abs(result.states["estimate"] - result.limit)
    distance = (errors / np.sqrt(variances / result.summary["rounds"])).max()
    return Trial(asked, distance, coverage_of(result))


def main():
    columns = "refused", "most rounds asked", "with an interval", "coverage", "worst distance"
    heading(f"{PROBLEMS} random problems of each family", "family", *columns, "past 6")
    for family in FAMILIES:
        trials = [trial(family, seed) for seed in range(PROBLEMS)]
        asked = [each.rounds_asked for each in trials if each.rounds_asked]
        covered = [each.coverage for each in trials if each.coverage is not None]
        misses = [f"seed {seed}" for seed, each in enumerate(trials) if each.distance > 6]
        worst = max(each.distance for each in trials)
        figures = len(asked), max(asked, default=0), len(covered), f"{np.mean(covered):.1%}", worst
        row(family, *figures, ", ".join(misses) or "none")
