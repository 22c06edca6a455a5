"""Figures as inline SVG. Matplotlib would double the time of a short run."""

from collections.abc import Iterator
from html import escape

import numpy as np

from pushsa.reporting.charts import BLUE, GREY, Chart, Diagram, Figure, Series
from pushsa.reporting.scales import Scale, Tick, scales
from pushsa_agent.arrays import Floats

_WIDTH, _HEIGHT = 520, 330
_TOP, _RIGHT = 10, _WIDTH - 28
_LETTER_WIDTH = 7
_MARK_RADIUS = {"joined": 3.0, "points": 4.0}


def render(figure: Figure) -> str:
    """The page's style sheet gives each class its look."""
    if isinstance(figure, Chart):
        parts = _Plot(figure).parts()
    else:
        assert isinstance(figure, Diagram)
        parts = _diagram(figure)
    frame = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(figure.title)}"'
    return f"<svg {frame}>{''.join(parts)}</svg>"


class _Plot:
    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self._x, self._y = scales(chart)
        widest = max(len(tick.text + tick.exponent) for tick in self._y.ticks())
        self._left = 34 + _LETTER_WIDTH * max(4, widest)
        self._width = _RIGHT - self._left
        ticks = self._x.ticks()
        longest = _LETTER_WIDTH * max(len(tick.text) for tick in ticks)
        self._slanted = longest * len(ticks) > self._width
        self._bottom = _HEIGHT - 44 - (0.6 * longest if self._slanted else 0)

    def _x_pixels(self, values: Floats) -> Floats:
        return self._left + self._width * self._x.fractions(values)

    def _y_pixels(self, values: Floats) -> Floats:
        return np.interp(self._y.fractions(values), (0, 1), (self._bottom, _TOP))

    def parts(self) -> Iterator[str]:
        yield from self._axes()
        yield from map(self._band, self._chart.series)
        for series in self._chart.series:
            title = f"<title>{escape(series.label)}</title>" if series.label else ""
            pen = f'color="{series.colour}" stroke-dasharray="{series.dash_array}"'
            yield f'<g class="{series.style}" {pen}>{title}'
            yield from self._marks(series)
            yield "</g>"

    def _axes(self) -> Iterator[str]:
        left, bottom = self._left, self._bottom
        for tick, x in zip(self._x.ticks(), self._x_pixels(_values(self._x)), strict=True):
            top = bottom if self._x.axis.names else _TOP
            yield f'<path class="grid" d="M{x:.1f} {top:.1f}V{bottom + 4:.1f}"/>'
            if self._slanted:
                yield _text(_tick(tick), x + 4, bottom + 14, "end", -40)
            else:
                yield _text(_tick(tick), x, bottom + 19, "middle")
        for tick, y in zip(self._y.ticks(), self._y_pixels(_values(self._y)), strict=True):
            yield f'<path class="grid" d="M{left - 4} {y:.1f}H{_RIGHT}"/>'
            yield _text(_tick(tick), left - 8, y + 4, "end")
        yield f'<path class="axis" d="M{left} {_TOP}V{bottom:.1f}H{_RIGHT}"/>'
        yield _text(escape(self._x.axis.label), (left + _RIGHT) / 2, _HEIGHT - 5, "middle")
        yield _text(escape(self._y.axis.label), 13, (_TOP + bottom) / 2, "middle", -90)

    def _band(self, series: Series) -> str:
        if series.band is None:
            return ""
        # A lower edge of zero lies below any log axis.
        low = np.nan_to_num(self._y_pixels(series.band[0]), nan=self._bottom)
        edges = np.array([self._x_pixels(series.x), low, self._y_pixels(series.band[1])])
        x, low, high = edges[:, ~np.isnan(edges).any(axis=0)]
        outline = _path(np.column_stack([np.r_[x, x[::-1]], np.r_[low, high[::-1]]]))
        return f'<path class="band" fill="{series.colour}" d="{outline}"/>'

    def _marks(self, series: Series) -> Iterator[str]:
        points = np.column_stack([self._x_pixels(series.x), self._y_pixels(series.y)])
        shown = points[~np.isnan(points).any(axis=1)].tolist()
        if series.style == "bars":
            width = min(48, 0.7 * self._width / len(points))
            for x, y in shown:
                size = f'width="{width:.1f}" height="{self._bottom - y:.1f}"'
                yield f'<rect x="{x - width / 2:.1f}" y="{y:.1f}" {size}/>'
        elif series.style == "squares":
            yield f'<path d="{"".join(f"M{x:.1f} {y:.1f}h0" for x, y in shown)}"/>'
        elif series.style != "points":
            yield f'<path d="{_path(points)}"/>'
        if radius := _MARK_RADIUS.get(series.style, 3.0 if len(shown) == 1 else 0):
            yield from (f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}"/>' for x, y in shown)


def _diagram(diagram: Diagram) -> Iterator[str]:
    side, centre = _HEIGHT - 68, np.array([_WIDTH, _HEIGHT]) / 2

    def pixels(points: Floats) -> Floats:
        return np.asarray(centre + points * (side, -side))

    lines, heads = (map(_path, pixels(each)) for each in diagram.lines_and_arrowheads())
    yield f'<path class="arcs" stroke="{GREY}" d="{"".join(lines)}"/>'
    yield f'<path fill="{GREY}" d="{"".join(heads)}"/>'
    colours = diagram.colours or [BLUE] * len(diagram.names)
    nodes = zip(
        diagram.names, pixels(diagram.positions), side * diagram.radii, colours, strict=True
    )
    for name, (x, y), radius, colour in nodes:
        circle = f'class="node" fill="{colour}" cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}"'
        yield f"<circle {circle}><title>{escape(name)}</title></circle>"
    yield '<g class="names">'
    for name, place, anchor in diagram.labels():
        x, y = pixels(place)
        yield _text(escape(name), x, y + 4, anchor)
    yield "</g>"


def _values(scale: Scale) -> Floats:
    return np.array([tick.value for tick in scale.ticks()], float)


def _path(points: Floats) -> str:
    """A NaN breaks the line."""
    steps, pen = [], "M"
    for x, y in points.tolist():
        if is_shown := x == x and y == y:
            steps.append(f"{pen}{x:.1f} {y:.1f}")
        pen = "L" if is_shown else "M"
    return "".join(steps)


def _tick(tick: Tick) -> str:
    raised = f'<tspan dy="-5" font-size="10">{tick.exponent}</tspan>' if tick.exponent else ""
    return escape(tick.text) + raised


def _text(markup: str, x: float, y: float, anchor: str, turn: int = 0) -> str:
    place = f"translate({x:.1f} {y:.1f})" + (f" rotate({turn})" if turn else "")
    return f'<text transform="{place}" text-anchor="{anchor}">{markup}</text>'
