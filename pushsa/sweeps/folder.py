"""A sweep's folder: sweep.json, which says what the cells are, and a run folder for each."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from pushsa.errors import InputError
from pushsa.reporting.compared import Compared
from pushsa.results import disk
from pushsa.results.folder import claim_folder
from pushsa.results.result import read_run
from pushsa.sweeps.grid import Cell
from pushsa_agent.messages import Outcome

MANIFEST = "sweep.json"


def cell_folder(folder: Path, name: str) -> Path:
    return folder / "cells" / name


def status_of_cell(folder: Path, name: str) -> str | None:
    """None if it has not begun."""
    summary = disk.read_json(cell_folder(folder, name) / "summary.json")
    return summary and str(summary["status"])


def claim(out: Path | None, stem: str, fingerprints: Mapping[str, str]) -> Path:
    """`out`; or the folder under runs/ that holds this sweep, or else a new one there."""
    if out is None:
        folders = (Path("runs", stem if twin == 1 else f"{stem}-{twin}") for twin in count(1))
        out = next(each for each in folders if not _conflict(each, fingerprints))
    elif conflict := _conflict(out, fingerprints):
        raise InputError(f"{conflict} Choose another --out.", out)
    return out if (out / MANIFEST).exists() else claim_folder(out, stem)


def _conflict(folder: Path, fingerprints: Mapping[str, str]) -> str:
    manifest = disk.read_json(folder / MANIFEST)
    if manifest is None:
        is_used = folder.is_dir() and any(path.name[0] != "." for path in folder.iterdir())
        return "this folder is not empty, and holds no sweep." if is_used else ""
    begun = {
        name: old for name, old in manifest["fingerprints"].items() if status_of_cell(folder, name)
    }
    if begun and not begun.keys() & fingerprints.keys():
        return (
            f"this folder holds another sweep's cells, such as {next(iter(begun))}. To add to that "
            "one, give its keys, and its values beside the new ones."
        )
    if changed := [name for name, old in begun.items() if fingerprints.get(name, old) != old]:
        return (
            f"this folder holds another sweep's cells: since {changed[0]} was run, the experiment, "
            "its data or its code has changed."
        )
    return ""


def write_manifest(
    folder: Path,
    title: str,
    cells: Sequence[Cell],
    fingerprints: Mapping[str, str],
    outcomes: Mapping[str, Outcome],
) -> None:
    """Cells of an earlier, larger grid keep their fingerprints, as they keep their folders."""
    earlier = (disk.read_json(folder / MANIFEST) or {}).get("fingerprints", {})
    listed = [
        {"name": cell.name, "settings": cell.settings, "outcome": outcomes.get(cell.name)}
        for cell in cells
    ]
    manifest = {"title": title, "cells": listed, "fingerprints": earlier | dict(fingerprints)}
    disk.write_json(folder / MANIFEST, manifest)


def read_sweep(folder: Path) -> tuple[str, list[Compared]]:
    """Its title and its cells, as far as they have come."""
    manifest = disk.read_json(folder / MANIFEST)
    cells = [_read_cell(folder, **cell) for cell in manifest["cells"]]
    return f"Sweep of {manifest['title']}", cells


def _read_cell(
    folder: Path, name: str, settings: dict[str, Any], outcome: list[str] | None
) -> Compared:
    if not status_of_cell(folder, name):
        status, reason = outcome or ("not begun", "")
        return Compared(settings, status, reason, None, "")
    result = read_run(cell_folder(folder, name), with_paths=False)
    status, reason = result.summary["status"], result.summary["reason"]
    if outcome and status not in ("finished", "diverged"):
        status, reason = outcome
    return Compared(settings, status, reason, result, str(cell_folder(Path(), name)))
