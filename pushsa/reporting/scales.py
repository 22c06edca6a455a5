"""The range of an axis, and its ticks."""

import math
from typing import NamedTuple

import numpy as np

from pushsa.reporting.charts import Axis, Chart, shortened
from pushsa_agent.arrays import Floats

_MAX_TICKS = 7
# Below this share of the largest value, a squared quantity is rounding error.
_LOG_FLOOR = 1e-34


class Tick(NamedTuple):
    value: float
    text: str
    exponent: str = ""


class Scale(NamedTuple):
    axis: Axis
    low: float
    high: float

    def fractions(self, values: Floats) -> Floats:
        """0 at the low end, and 1 at the high end."""
        warp = np.log if self.axis.log else np.asarray
        low, high = warp(self.low), warp(self.high)
        fractions: Floats = (warp(self.axis.masked(values)) - low) / (high - low)
        return fractions

    def ticks(self) -> list[Tick]:
        if self.axis.names:
            return [Tick(at, shortened(name, 12)) for at, name in enumerate(self.axis.names)]
        if self.axis.log and len(decades := self._decades()) > 1:
            return decades
        if self.axis.log and self.high > 5 * self.low:
            unit = 10.0 ** math.floor(math.log10(self.low))
            values = (unit * factor for factor in (1, 2, 5, 10, 20, 50))
            return [_decimal_tick(value) for value in values if self.low <= value <= self.high]
        step = _round_step((self.high - self.low) / _MAX_TICKS)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [_decimal_tick(count * step) for count in counts]

    def _decades(self) -> list[Tick]:
        first, last = math.ceil(math.log10(self.low)), math.floor(math.log10(self.high))
        step = max(1, int(_round_step(max(1, last - first) / _MAX_TICKS)))
        powers = (power for power in range(first, last + 1) if power % step == 0)
        return [Tick(10.0**power, "10", str(power).replace("-", "−")) for power in powers]


def scales(chart: Chart) -> tuple[Scale, Scale]:
    xs = [series.x for series in chart.series]
    ys = [series.y for series in chart.series]
    ys += [series.band.ravel() for series in chart.series if series.band is not None]
    ys += [np.zeros(1)] * chart.y.from_zero
    has_marks = any(series.style in ("joined", "points", "squares") for series in chart.series)
    return _fit(chart.x, xs, 0.03 if has_marks else 0.0), _fit(chart.y, ys, 0.05)


def _fit(axis: Axis, columns: list[Floats], margin: float) -> Scale:
    if axis.names:
        return Scale(axis, -0.6, len(axis.names) - 0.4)
    values = axis.masked(np.concatenate([[], *columns]))
    values = values[~np.isnan(values)]
    low, high = (values.min(), values.max()) if len(values) else (1.0, 1.0)
    if axis.log:
        low = max(low, _LOG_FLOOR * min(high, 1.0))
        pad = (high / low) ** margin if high > 1.01 * low else 4
        return Scale(axis, low / pad, high * pad)
    pad = (high - low) * margin if high - low > 1e-9 * abs(high) else abs(high) / 10 or 1
    return Scale(axis, low and low - pad, high + pad)


def _decimal_tick(value: float) -> Tick:
    return Tick(value, f"{value:,.10g}".replace("-", "−"))


def _round_step(least: float) -> float:
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= least)
