"""What a site is told: the run's answer, beside its own θ, in result.json."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pushsa_agent.arrays import NORMAL_QUANTILE, Floats
from pushsa_agent.errors import InputError
from pushsa_agent.program import Program
from pushsa_agent.protocol.messages import Answer, Outcome
from pushsa_agent.protocol.reporter import Reporter
from pushsa_agent.site.node import raise_unless_finished

log = logging.getLogger("pushsa")

Result = dict[str, Any]


class SiteResult:
    def __init__(self, folder: Path | None, program: Program, facts: Callable[[], Result]) -> None:
        """`facts` are the site's own, which no other process gets."""
        self.agent: Reporter | None = None
        self._folder, self._names, self._facts = folder, program.names, facts
        self._is_regression, self._is_fit = program.is_regression, bool(program.fit)
        self._written: Answer | None = None
        self._written_facts = facts()
        self._has_old_answer = bool(folder and (folder / _RESULT).exists())
        if folder:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / _DRAFT).touch()
                (folder / _DRAFT).unlink()
            except OSError as error:
                raise InputError(
                    f"cannot write here ({error.strerror}). Check --out.", folder
                ) from None

    def update(self) -> None:
        if not (self._folder and self.agent):
            return
        if self.agent.answer is not self._written or self._facts() != self._written_facts:
            self.write("running")

    def write(self, status: str) -> Result:
        self._written = answer = self.agent.answer if self.agent else None
        self._written_facts = self._facts()
        result = {
            "status": status,
            "names": self._names,
            "estimate": _listed(answer and answer.estimate),
            "interval": _listed(answer and answer.interval),
            "interval_kind": self._interval_kind(answer and answer.interval),
            "standard_error": _listed(answer and answer.standard_error),
            "theta": _listed(self.agent.theta() if self.agent else None),
            "samples": answer.samples if answer else 0,
            "settled": answer and answer.is_settled,
            "no_interval": answer.no_interval if answer else "there is no estimate yet",
            "notes": list(answer.notes) if answer else [],
            "present": list(answer.present) if answer else [],
            "suspects": list(answer.suspects) if answer else [],
            **self._written_facts,
        }
        # One that was stopped before it heard anything leaves the last answer in place.
        if self._folder and (answer or not self._has_old_answer):
            try:
                (self._folder / _DRAFT).write_text(json.dumps(result, indent=2))
                (self._folder / _DRAFT).replace(self._folder / _RESULT)
            except OSError as error:  # the other sites should not wait for this one's disk
                log.warning("Cannot write %s: %s.", self._folder / _RESULT, error.strerror)
        return result

    def _interval_kind(self, interval: Floats | None) -> str:
        """A fit's interval has a width only with live readings."""
        is_live = self._is_fit and (interval is None or np.diff(interval).any())
        return "solver's error" if self._is_regression and not is_live else "statistical"


_RESULT, _DRAFT = "result.json", ".result.json.tmp"


def _listed(values: Floats | None) -> Any:
    """JSON has no infinity."""
    return None if values is None else np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]


def print_and_exit(outcome: Outcome, result: Result) -> None:
    """A followed run ends only by a signal, and has its answer all the same."""
    if result["estimate"] and outcome.stored_status in ("finished", "interrupted"):
        print(_in_words(result))
    if outcome.status == "removed":
        print(outcome.reason)
    raise_unless_finished(outcome)


def _in_words(result: Result) -> str:
    columns = {"": result["names"], "estimate": result["estimate"]}
    if result["standard_error"]:
        columns["robust s.e."] = result["standard_error"]
    if result["interval"]:
        low, high = map(list, zip(*result["interval"], strict=True))
        if result["interval_kind"] == "statistical":
            columns["95% from"], columns["95% to"] = low, high
        elif low != high:
            columns["solver's error"] = ((np.array(high) - low) / 2).tolist()
        elif result["standard_error"]:
            half = NORMAL_QUANTILE * np.array(result["standard_error"], float)
            columns["95% from"], columns["95% to"] = np.add(low, [-half, half]).tolist()
    cells = [
        [heading, *(f"{v:.6g}" if isinstance(v, float) else v or "" for v in values)]
        for heading, values in columns.items()
    ]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    reason = [f"No 95% interval: {result['no_interval']}."] * bool(result["no_interval"])
    return "\n".join([*map("   ".join, zip(*padded, strict=True)), *result["notes"], *reason])
