"""A run's progress on the terminal."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import BarColumn, Progress, TextColumn

from pushsa.console import errors
from pushsa.storage.status import describe, progress_of

log = logging.getLogger("pushsa")

_LINE_EVERY_S = 5.0
_LOOK_EVERY_S = 0.1


@contextmanager
def watching(folder: Path, show: bool) -> Iterator[Callable[[], None]]:
    """Gives a function to call now and then: a bar on a terminal, and lines elsewhere."""
    is_live = show and (errors.is_terminal or errors.is_jupyter)
    columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
    notice, look_at, line_at = "", 0.0, time.monotonic() + _LINE_EVERY_S
    bar = Progress(*columns, console=errors, transient=True, auto_refresh=False)
    task = bar.add_task("starting", total=None)

    def on_tick() -> None:
        nonlocal notice, line_at, look_at
        if time.monotonic() < look_at:  # a collector calls this after every message
            return
        look_at = time.monotonic() + _LOOK_EVERY_S
        if (status := progress_of(folder)) is None:
            return
        if status["notice"] and status["notice"] != notice and status["round"]:
            log.warning("%s", status["notice"])
        notice = status["notice"]
        if is_live:
            done, total = ("round", "rounds") if status["rounds"] else ("samples", "most_samples")
            bar.update(
                task,
                completed=status[done],
                total=status[total],
                description=describe(status),
                refresh=True,
            )
        elif show and time.monotonic() > line_at:
            line_at = time.monotonic() + _LINE_EVERY_S
            log.info("%s", describe(status))

    if not is_live:
        yield on_tick
        return
    with bar:
        yield on_tick
