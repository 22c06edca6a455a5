"""A sweep's folder: sweep.json, which says what the cells are, and a run folder for each."""

import logging
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from pushsa.reporting.compared import Compared
from pushsa.reporting.result import read_run
from pushsa.storage import disk
from pushsa.storage.folder import claim_folder
from pushsa.storage.integrity import checked_round
from pushsa.storage.summary import read_summary
from pushsa.sweeps.grid import Cell
from pushsa_agent.errors import InputError
from pushsa_agent.protocol.messages import Outcome

log = logging.getLogger("pushsa")

MANIFEST = "sweep.json"
_MANIFEST_CURE = "Restore it from a copy, or run the sweep with another --out."


def cell_folder(folder: Path, name: str) -> Path:
    return folder / "cells" / name


def has_begun(folder: Path, name: str) -> bool:
    return (cell_folder(folder, name) / "summary.json").exists()


@disk.writing(disk.TRY_AGAIN)
def is_done(folder: Path, name: str) -> bool:
    """A damaged cell is moved to damaged/, so that it runs again and nothing of it is lost."""
    if not has_begun(folder, name):
        return False
    cell = cell_folder(folder, name)
    try:
        summary = read_summary(cell)
        has_ended = summary["status"] in ("finished", "diverged")
        if not has_ended or (cell / "journal.bin").exists():  # it may be deleted to save space
            checked_round(cell, summary)
        read_run(cell)
    except disk.DamageError as error:
        places = (folder / "damaged" / f"{name}-{number}" for number in count(1))
        place = next(each for each in places if not each.exists())
        place.parent.mkdir(exist_ok=True)
        cell.rename(place)
        error.cure = f"The cell runs again, and its old folder is now {place}."
        log.warning("%s", error)
        return False
    return has_ended


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    match manifest := disk.read_json(folder / MANIFEST, _MANIFEST_CURE):
        case None:
            return None
        case {"title": str(), "cells": list(cells), "fingerprints": dict()} if all(
            isinstance(cell, dict) and cell.keys() == {"name", "settings", "outcome"}
            for cell in cells
        ):
            return dict(manifest)
    raise disk.DamageError("it does not describe a sweep", folder / MANIFEST, _MANIFEST_CURE)


def claim(out: Path | None, stem: str, fingerprints: Mapping[str, str]) -> Path:
    """`out`; or the folder under runs/ that holds this sweep, or else a new one there."""
    if out is None:
        folders = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in count(1))
        out = next(each for each in folders if not _conflict(each, fingerprints))
    elif conflict := _conflict(out, fingerprints):
        raise InputError(f"{conflict} Choose another --out.", out)
    return out if (out / MANIFEST).exists() else claim_folder(out, stem)


def _conflict(folder: Path, fingerprints: Mapping[str, str]) -> str:
    manifest = _read_manifest(folder)
    if manifest is None:
        is_used = folder.is_dir() and any(path.name[0] != "." for path in folder.iterdir())
        return "this folder is not empty, and holds no sweep." if is_used else ""
    begun = {name: old for name, old in manifest["fingerprints"].items() if has_begun(folder, name)}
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


@disk.writing(disk.TRY_AGAIN)
def write_manifest(
    folder: Path,
    title: str,
    cells: Sequence[Cell],
    fingerprints: Mapping[str, str],
    outcomes: Mapping[str, Outcome],
) -> None:
    """Cells of an earlier, larger grid keep their fingerprints, as they keep their folders."""
    earlier = (_read_manifest(folder) or {}).get("fingerprints", {})
    listed = [
        {"name": cell.name, "settings": cell.settings, "outcome": outcomes.get(cell.name)}
        for cell in cells
    ]
    manifest = {"title": title, "cells": listed, "fingerprints": earlier | dict(fingerprints)}
    disk.write_json(folder / MANIFEST, manifest | {disk.CHECKSUM: None})


def read_sweep(folder: Path) -> tuple[str, list[Compared]]:
    """Its title and its cells, as far as they have come."""
    manifest = _read_manifest(folder)
    assert manifest
    try:
        cells = [_read_cell(folder, **cell) for cell in manifest["cells"]]
    except disk.DamageError as error:
        error.cure = "Run the same sweep again, which repeats this cell."
        raise
    return f"Sweep of {manifest['title']}", cells


def _read_cell(
    folder: Path, name: str, settings: dict[str, Any], outcome: list[str] | None
) -> Compared:
    if not has_begun(folder, name):
        status, reason = outcome or ("not begun", "")
        return Compared(settings, status, reason, None, "")
    result = read_run(cell_folder(folder, name), with_paths=False)
    status, reason = result.summary["status"], result.summary["reason"]
    if outcome and status not in ("finished", "diverged"):
        status, reason = outcome
    return Compared(settings, status, reason, result, str(cell_folder(Path(), name)))
