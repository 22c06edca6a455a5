"""A sweep's progress: a bar on a terminal or in a notebook, and lines elsewhere."""

import logging
import time
from collections import Counter
from contextlib import nullcontext

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from pushsa.console import errors
from pushsa.storage.wording import tally
from pushsa.sweeps.pool import Outcomes
from pushsa_agent.protocol.messages import Outcome

log = logging.getLogger("pushsa")

_LINE_EVERY_S = 5.0


def follow(running: Outcomes, cells: int, signals: list[int], show: bool) -> dict[str, Outcome]:
    """The outcomes by cell name, once all cells have ended or a signal has come."""
    is_live = show and (errors.is_terminal or errors.is_jupyter)
    columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
    clocks = TimeElapsedColumn(), TimeRemainingColumn()
    bar = Progress(*columns, *clocks, console=errors, transient=True)
    task, line_at = bar.add_task("starting", total=cells), time.monotonic()
    outcomes: dict[str, Outcome] = {}
    statuses: Counter[str] = Counter()
    with bar if is_live else nullcontext():
        for ended in running:
            outcomes |= {folder.name: outcome for folder, outcome in ended.items()}
            statuses.update(outcome.status for outcome in ended.values())
            text = f"{len(outcomes):,} of {cells:,} cells"
            text += f": {tally(statuses)}" if statuses else ""
            bar.update(task, completed=len(outcomes), description=text)
            if show and not is_live and statuses and time.monotonic() > line_at:
                line_at = time.monotonic() + _LINE_EVERY_S
                log.info("%s", text)
            if signals:
                break
    return outcomes
