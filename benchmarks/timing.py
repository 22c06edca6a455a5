"""Measuring side by side, and printing tables for the docs."""

import statistics
from collections import defaultdict
from typing import NamedTuple

import numpy as np

REPEATS = 5


class Lap(NamedTuple):
    rate: float  # rounds a second
    theta: np.ndarray  # (agent, K), of the first replica

    def rate_if_it_reached(self, theta):
        np.testing.assert_allclose(self.theta, theta, rtol=0, atol=1e-10)
        return self.rate


def medians(contestants, repeats=REPEATS):
    """Each one's median figure. They take turns, so that a slow spell hits all alike."""
    figures = defaultdict(list)
    for _ in range(repeats):
        for name, measure in contestants.items():
            figures[name].append(measure())
    return {name: statistics.median(found) for name, found in figures.items()}


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    print("|---|" + "--:|" * (len(columns) - 1), flush=True)


def row(*cells):
    print(f"| {' | '.join(map(_shown, cells))} |", flush=True)


def _shown(cell):
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if cell >= 100 or isinstance(cell, int) else f"{cell:.3g}"
