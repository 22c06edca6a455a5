"""What a run is doing now, read from its folder: for the live display and `pushsa status`."""

import logging
import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, Progress, TextColumn

from pushsa.console import errors
from pushsa.storage import disk
from pushsa.storage.integrity import checked_round
from pushsa.storage.summary import read_summary
from pushsa.storage.wording import headline
from pushsa_agent.protocol.messages import Overview

log = logging.getLogger("pushsa")

_LINE_EVERY_S = 5.0
_STALE_S = 2.0


def progress_of(folder: Path) -> dict[str, Any] | None:
    """status.json, with the latest errors; None unless a run has shown itself."""
    try:
        return _read_progress(folder)
    except (ValueError, FileNotFoundError):  # neither file is synced, and a run writes both anew
        return None


def _read_progress(folder: Path) -> dict[str, Any] | None:
    status = disk.read_json(folder / "status.json")
    if not isinstance(status, dict) or not status.keys() >= {*Overview._fields, "rounds", "time"}:
        return None
    status |= {"mse": None, "disagreement": None}
    if (folder / "metrics.csv").exists():
        with (folder / "metrics.csv").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 512))
            rows = file.read().split(b"\n")[1:-1]
        for name, cell in zip(
            ("mse", "disagreement"), rows[-1].split(b",")[1:] if rows else (), strict=False
        ):
            status[name] = float(cell) if cell else None
    return status


def describe(status: dict[str, Any]) -> str:
    parts = [
        f"round {status['round']:,}" + f" of {status['rounds'] or 0:,}" * bool(status["rounds"])
    ]
    if not status["rounds"]:
        most = status["most_samples"]
        parts.append(f"{status['samples']:,}{f' of {most:,}' if most else ''} samples")
    elif status["rate"] > 0.01:
        left = timedelta(seconds=round((status["rounds"] - status["round"]) / status["rate"]))
        parts += [f"{status['rate']:,.0f} a second", f"{left} left"]
    for name in ("mse", "disagreement"):
        if status[name] is not None:
            return ", ".join([*parts, f"{name} {status[name]:.3g}"])
    return ", ".join(parts)


def status_of(folder: Path) -> dict[str, Any]:
    """What `pushsa status` prints: figures, and the same as lines of `text`."""
    summary, progress = read_summary(folder), progress_of(folder)
    found = {"status": summary["status"], "round": summary["rounds"], "rate": 0.0, "waiting": []}
    found["estimate"] = summary["estimate"]
    found["recoveries"] = summary["recoveries"]
    resume = f"To go on: pushsa resume {shlex.quote(str(folder))}"
    if summary["private_data"]:  # which only the agents' own hosts can read
        resume = "To go on, start the deployment's processes again."
    if summary["status"] != "running":
        text = [headline(summary), summary["reason"]]
        text += [resume] if summary["status"] in ("failed", "interrupted") else []
    elif not disk.is_locked(folder):
        found |= {"status": "failed", "round": checked_round(folder, summary)}
        text = [
            f"No process is running it. Its last checkpoint is at round {found['round']:,}.",
            resume,
        ]
    elif progress is None:
        text = ["Starting."]
    else:
        found |= progress
        text = [f"Running: {describe(progress)}.", progress["notice"], *progress["waiting"]]
        if (age_s := time.time() - progress["time"]) > _STALE_S:
            text.append(f"That was {age_s:.0f} s ago: the collector or the coordinator is silent.")
    return found | {"text": [line for line in text if line]}


@contextmanager
def watching(folder: Path, show: bool) -> Iterator[Callable[[], None]]:
    """Gives a function to call now and then: a bar on a terminal, and lines elsewhere."""
    is_live = show and (errors.is_terminal or errors.is_jupyter)
    columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
    notice, line_at = "", time.monotonic() + _LINE_EVERY_S
    bar = Progress(*columns, console=errors, transient=True, auto_refresh=False)
    task = bar.add_task("starting", total=None)

    def on_tick() -> None:
        nonlocal notice, line_at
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
