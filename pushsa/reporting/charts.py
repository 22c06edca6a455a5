"""Figures as plain data. `svg` draws them for the page, and `drawing` with Matplotlib."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pushsa_agent.arrays import Floats, Integers

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#555555")
BLUE, RED, GREEN, PINK, ORANGE = PALETTE[:5]
INK, GREY = "#1a1a1a", "#8c8c8c"

# One for each colour, so that lines differ in grey too.
DASHES = (
    (),
    (4, 2),
    (1, 1.5),
    (6, 2, 1, 2),
    (10, 2),
    (4, 2, 1, 1.5, 1, 1.5),
    (2, 3.5),
    (10, 2, 4, 2),
)

MAX_POINTS = 400
DIAGRAM_WIDTH = 1.4
_MAX_LABEL = 60

Style = Literal["solid", "thin", "dashed", "dotted", "joined", "points", "squares", "bars"]


@dataclass(frozen=True)
class Series:
    label: str  # empty: not in the legend
    x: Floats
    y: Floats
    colour: str = BLUE
    style: Style = "solid"
    band: Floats | None = None  # (2, points): its lower and upper edge
    dashes: tuple[float, ...] = ()  # in place of the style's, in line widths

    @property
    def dash_array(self) -> str:
        return " ".join(f"{1.8 * length:g}" for length in self.dashes) or "none"


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    from_zero: bool = False
    names: Sequence[str] = ()  # of the categories at 0, 1, 2, …

    def masked(self, values: Floats) -> Floats:
        """With NaN for the values that cannot be drawn on this kind of axis."""
        return np.where(np.isfinite(values) & ((values > 0) | (not self.log)), values, np.nan)


@dataclass(frozen=True)
class Figure:
    name: str  # of its file, and its id in the page
    title: str
    caption: str


@dataclass(frozen=True)
class Chart(Figure):
    x: Axis
    y: Axis
    series: Sequence[Series]


@dataclass(frozen=True)
class Diagram(Figure):
    """A network, with its nodes around the origin, in a box of height 1 and width DIAGRAM_WIDTH."""

    names: Sequence[str]
    positions: Floats  # (nodes, 2)
    radii: Floats
    source: Integers
    target: Integers
    is_labelled: bool
    colours: Sequence[str] = ()  # of the nodes; empty for blue

    def lines_and_arrowheads(self) -> tuple[Floats, Floats]:
        """A line for each arc, from rim to rim, and a triangle for its head if it is one-way."""
        nodes, tail, tip = len(self.names), self.positions[self.source], self.positions[self.target]
        along = (tip - tail) / np.linalg.norm(tip - tail, axis=1, keepdims=True).clip(1e-9)
        tail = tail + along * self.radii[self.source, None]
        tip = tip - along * self.radii[self.target, None]
        one_way = ~np.isin(self.target * nodes + self.source, self.source * nodes + self.target)
        size = 0.032 if len(tip) < 60 else 0.018
        base, across = tip - size * along, 0.35 * size * along[:, ::-1] * (1, -1)
        lines = np.stack([tail, tip], axis=1)[one_way | (self.source < self.target)]
        return lines, np.stack([tip, base + across, base - across], axis=1)[one_way]

    def labels(self) -> Iterator[tuple[str, Floats, str]]:
        """Each name, its position in the widest gap between the node's arcs, and its anchor."""
        for node, name in enumerate(self.names if self.is_labelled else ()):
            near = np.r_[self.target[self.source == node], self.source[self.target == node]]
            across, up = (self.positions[near] - self.positions[node]).T
            angles = np.sort(np.arctan2(up, across)) if len(near) else np.array([-np.pi / 2])
            gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
            angle = (angles + gaps / 2)[gaps.argmax()]
            away = np.array([np.cos(angle), np.sin(angle)])
            anchor = "start" if away[0] > 0.7 else "end" if away[0] < -0.7 else "middle"
            position = self.positions[node] + (self.radii[node] + 0.03) * away
            yield shortened(name, 16), position, anchor


def spread(count: int, most: int = MAX_POINTS) -> Integers:
    """Evenly spaced indices among `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def log_spread(rounds: Floats) -> Integers:
    """Enough indices among ascending rounds to draw them on a log axis."""
    if len(rounds) <= MAX_POINTS:
        return np.arange(len(rounds))
    wanted = np.geomspace(rounds[0], rounds[-1], MAX_POINTS)
    return np.unique(np.searchsorted(rounds, wanted))


def shortened(text: str, most: int = _MAX_LABEL) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
