"""Opening a run folder, and its format's version."""

import re
from pathlib import Path
from typing import Any

from pushsa.storage import disk
from pushsa_agent.errors import InputError

FORMAT = 2
BEGINNING_MARK = ".beginning"  # there from before a run's first file until its summary.json

# Format 1 has no checksum to vouch for its keys.
_FIRST_KEYS = frozenset(
    re.split(
        r"\s+",
        """format status reason rounds estimate interval mse disagreement name names limit
        average_limit no_interval algorithm weights step gain estimator replicas agent_names
        influence notes on seconds recoveries epoch versions inputs experiment_digest
        private_data""",
    )
)


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / "summary.json"
    summary = disk.read_json(path, disk.repeat_cure(folder))
    if not isinstance(summary, dict) or not summary.keys() & {"format", "experiment_digest"}:
        raise InputError(_why_no_run(folder), folder)
    found = summary.get("format", FORMAT)
    if isinstance(found, int) and found > FORMAT:
        raise InputError(f"this run has format {found}. Upgrade pushsa.", folder)
    if missing := (_FIRST_KEYS if found == 1 else {disk.CHECKSUM}) - summary.keys():
        raise disk.DamageError(f"`{min(missing)}` is missing", path)
    return summary


def _why_no_run(folder: Path) -> str:
    if (folder / "sweep.json").exists():
        return "this is a sweep's folder. Name one of its cells or, to go on, run the sweep again."
    if (folder / BEGINNING_MARK).exists():
        return "this run stopped before its first round. Give the command that began it again."
    return "this is not a run folder: it has no summary.json of pushsa's."


def has_finished(summary: dict[str, Any], length: dict[str, Any]) -> bool:
    """Whether the run has come to this end, and not only to an earlier one."""
    reached = summary.get("length", {"rounds": summary["rounds"]})
    return bool(summary["status"] == "finished" and reached == length)
