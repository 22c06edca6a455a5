"""A sweep's progress: a bar on a terminal or in a notebook, and lines elsewhere."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from pushsa.console import errors
from pushsa.storage.wording import tally

log = logging.getLogger("pushsa")

_LINE_EVERY_S = 5.0


@contextmanager
def counting(cells: int, show: bool) -> Iterator[Callable[[Counter[str]], None]]:
    """Gives a function to call now and then, with the statuses of the cells that have ended."""
    is_live = show and (errors.is_terminal or errors.is_jupyter)
    columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
    clocks = TimeElapsedColumn(), TimeRemainingColumn()
    bar = Progress(*columns, *clocks, console=errors, transient=True)
    task, line_at = bar.add_task("starting", total=cells), time.monotonic()

    def on_tick(statuses: Counter[str]) -> None:
        nonlocal line_at
        text = f"{statuses.total():,} of {cells:,} cells" + (
            f": {tally(statuses)}" if statuses else ""
        )
        bar.update(task, completed=statuses.total(), description=text)
        if show and not is_live and statuses and time.monotonic() > line_at:
            line_at = time.monotonic() + _LINE_EVERY_S
            log.info("%s", text)

    if not is_live:
        yield on_tick
        return
    with bar:
        yield on_tick
