"""Opening a run folder, and its format's version."""

from pathlib import Path
from typing import Any

from pushsa.errors import InputError
from pushsa.results import disk

FORMAT = 1


def read_summary(folder: Path) -> dict[str, Any]:
    summary = disk.read_json(folder / "summary.json")
    if not isinstance(summary, dict) or "format" not in summary:
        raise InputError("this is not a run folder: it has no summary.json of pushsa's.", folder)
    if summary["format"] != FORMAT:
        raise InputError(f"this run has format {summary['format']}. Upgrade pushsa.", folder)
    return summary
