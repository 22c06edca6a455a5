"""All that is served, picked from the run folder key by key.

Paths, hosts' names, notes on inputs and the reason of a failure can quote private data, and so are
left out, as is any one agent's θ.
"""

import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from pushsa.reporting.charts import MAX_POINTS, spread
from pushsa.storage import wording
from pushsa.storage.status import describe, progress_of, with_running_estimate
from pushsa.storage.summary import read_summary
from pushsa_agent.limits import PROCESSES

Status = dict[str, Any]

AGENT_STATES = ("running", "waiting", "starting", "silent", "absent", "ended")
ENDINGS = ("finished", "interrupted", "diverged", "failed")
STATES = ("starting", "running", "waiting", "silent", *ENDINGS)

_FRESH_S = 0.5
_SILENT_S, _UNHEALTHY_S = 5.0, 60.0
_MAX_LISTED_AGENTS = 4 * PROCESSES


class Watcher:
    def __init__(self, folder: Path) -> None:
        self._folder, self._began_at, self._has_ended = folder, time.time(), False
        self._status: Status = {}
        self._read_at = -_FRESH_S
        self._progress: dict[str, Any] = {}  # the last, as it leaves the folder at the end
        self._widths: dict[int, float] = {}  # by samples

    def note_end(self) -> None:
        self._has_ended, self._read_at = True, -_FRESH_S

    def status(self) -> Status:
        if time.monotonic() > self._read_at + _FRESH_S:
            self._status, self._read_at = self._read(), time.monotonic()
        return self._status

    def _read(self) -> Status:
        summary, found = read_summary(self._folder), progress_of(self._folder)
        if found and found["time"] > self._began_at:  # and not left by an earlier start
            self._progress = found
        progress, age_s = self._progress, time.time() - self._progress.get("time", time.time())
        state = self._state(summary, age_s)
        current = {key: summary.get(key) for key in ("samples", "mse", "disagreement")}
        current |= {"round": summary["rounds"], "rate": 0.0, "notice": "", "agents": None}
        if is_over := state in ENDINGS:
            text = wording.headline(summary)
        else:
            summary = with_running_estimate(summary, progress)
            current = {key: progress.get(key, value) for key, value in current.items()}
            current |= {} if state == "running" else {"rate": 0.0}
            text = f"{describe(progress | current).capitalize()}." if progress else ""
        has_answer = summary["estimate"] and None not in summary["estimate"]
        agents = _agents(summary, current["agents"], state)
        return {
            "name": summary["name"],
            "state": state,
            "healthy": state not in ("diverged", "failed") and (is_over or age_s < _UNHEALTHY_S),
            "age_s": 0.0 if is_over else age_s,
            "text": text,
            **current,
            "rounds": progress.get("rounds"),
            **{key: summary[key] for key in ("names", "estimate", "interval", "recoveries")},
            "standard_error": summary["standard_error"],
            "table": wording.answer_table(summary) if has_answer else {},
            "recovered": summary.get("recovered", []),
            "changes": summary["changes"],
            "agent_counts": Counter(agent["state"] for agent in agents),
            "agent_total": len(summary["agent_names"]),
            "agents": agents,
            "arcs": progress.get("arcs"),
            "history": self._history(summary),
        }

    def _state(self, summary: wording.Summary, age_s: float) -> str:
        # A folder that is resumed tells of its last ending until the first epoch opens.
        if summary["status"] != "running" and (self._has_ended or self._progress):
            is_old = (self._folder / "status.json").exists() and not self._has_ended
            return "starting" if is_old else str(summary["status"])
        if not self._progress:
            return "running" if summary["status"] == "running" and summary["epoch"] else "starting"
        if age_s > _SILENT_S:
            return "silent"
        if not summary["epoch"]:
            return "starting"
        states = {state for state, _, _ in self._progress["agents"]}
        return "waiting" if "silent" in states or self._progress["notice"] else "running"

    def _history(self, summary: wording.Summary) -> dict[str, Any]:
        """The best measure of error that this run has."""
        path = self._folder / "metrics.csv"
        rows = path.read_bytes().split(b"\n")[1:-1] if path.exists() else []
        cells = [rows[at].split(b",") for at in spread(len(rows))]
        for column, name in (1, "mse"), (2, "disagreement"):
            points = [(int(row[0]), float(row[column] or 0)) for row in cells]
            if points := [point for point in points if 0 < point[1] < np.inf]:
                return {"x": "round", "y": name, "points": points}
        if (
            summary["interval"]
            and (width := np.diff(np.array(summary["interval"], float)).max()) > 0
        ):
            self._widths[summary["samples"]] = float(width) / 2
            self._widths = dict([*self._widths.items()][:: 1 + len(self._widths) // MAX_POINTS])
        return {"x": "samples", "y": "half_width", "points": [*self._widths.items()]}


def _agents(summary: wording.Summary, states: list[Any] | None, state: str) -> list[Status]:
    """The simulator has no state for each, and may have too many to list."""
    names, present = summary["agent_names"], {*summary["present"]}
    if len(names) > _MAX_LISTED_AGENTS and not states:
        return []
    alike = "ended" if state in ENDINGS else "starting" if state == "starting" else "running"
    states = states or [(alike if name in present else "absent", None, ()) for name in names]
    return [
        {"name": name, "state": own, "round": round, "waiting_for": waiting_for}
        for name, (own, round, waiting_for) in zip(names, states, strict=False)
    ]
