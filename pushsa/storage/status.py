"""What a run is doing now, read from its folder."""

import os
import shlex
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from pushsa.columns import table
from pushsa.storage import disk
from pushsa.storage.integrity import checked_round
from pushsa.storage.summary import read_summary
from pushsa.storage.wording import Summary, answer_table, headline

_STALE_S = 2.0
_KEYS = frozenset({"round", "rate", "waiting", "notice", "rounds", "time"})


def progress_of(folder: Path) -> dict[str, Any] | None:
    """status.json, with the latest errors; None unless a run has shown itself."""
    try:
        return _read_progress(folder)
    except (ValueError, FileNotFoundError):  # neither file is synced, and a run writes both anew
        return None


def _read_progress(folder: Path) -> dict[str, Any] | None:
    status = disk.read_json(folder / "status.json")
    if not isinstance(status, dict) or not status.keys() >= _KEYS:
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


def with_running_estimate(summary: Summary, progress: dict[str, Any] | None) -> Summary:
    """A tuner's answer is in the summary. Any other is newer in the progress."""
    is_own = summary.get("method", "steps") == "steps" and not summary["interval"]
    is_own &= not (summary.get("changes") or summary.get("liars"))
    if progress and is_own and progress.get("estimate"):
        return summary | {key: progress[key] for key in ("estimate", "interval")}
    return summary


def status_of(folder: Path) -> dict[str, Any]:
    """What `pushsa status` prints: figures, and the same as lines of `text`."""
    summary, progress = read_summary(folder), progress_of(folder)
    found = {"status": summary["status"], "round": summary["rounds"], "rate": 0.0, "waiting": []}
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
        usual = "Some waiting is part of every round. Just now:" * bool(progress["waiting"])
        text = [f"Running: {describe(progress)}.", progress["notice"] or usual]
        text += [f"  {line}" for line in progress["waiting"]]
        if summary.get("method") == "online" and summary["no_interval"]:
            text.append(f"No 95% interval yet: {summary['no_interval']}.")
        if (age_s := time.time() - progress["time"]) > _STALE_S:
            text.append(f"That was {age_s:.0f} s ago: the collector or the coordinator is silent.")
        summary = with_running_estimate(summary, progress)
    if summary["estimate"] and None not in summary["estimate"]:
        text += table(answer_table(summary))
    found |= {key: summary[key] for key in ("estimate", "interval")}
    return found | {"text": [line for line in text if line]}
