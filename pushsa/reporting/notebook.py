"""What `.plot()` draws."""

from dataclasses import replace

from matplotlib import pyplot
from matplotlib.axes import Axes

from pushsa.reporting.charts import Chart
from pushsa.reporting.convergence import progress_chart
from pushsa.reporting.drawing import draw
from pushsa.reporting.result import Result


def plot_error(result: Result, ax: Axes | None, label: str | None) -> Axes:
    chart = progress_chart(result)
    series = [replace(each, label=label or "") for each in chart.series]
    return plot(replace(chart, series=series), ax)


def plot(chart: Chart, ax: Axes | None) -> Axes:
    ax = ax or pyplot.subplots(layout="constrained")[1]
    draw(chart, ax, own_colours=False)
    if any(series.label for series in chart.series):
        ax.legend()
    return ax
