"""Finding a run's files again after a folder that holds both them and the run has moved.

A run names its files by absolute path, so that the run's folder can move alone. If they moved
together, some folder above the run still holds each file, under a tail of its old path. The
SHA-256 in summary.json tells which.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pushsa.inputs.slots import code_slots, file_slots
from pushsa_agent.errors import InputError
from pushsa_agent.readers.files import file_digest
from pushsa_agent.users_code import source_file

Digests = dict[str, str]  # by the key that names the file


def follow_moves(values: dict[str, Any], folder: Path) -> None:
    """Mend the paths in the `values` of experiment.toml, if its folder is a run's."""
    if (digests := _digests(folder)) is None:
        return
    for key, table, place in file_slots(values):
        if key in digests and isinstance(table[place], str) and Path(table[place]).is_absolute():
            places = _places(old := Path(table[place]), folder)
            table[place] = str(next((p for p in places if _has_digest(p, digests[key])), old))
    with suppress(LookupError, TypeError, AttributeError):  # validation will say what is wrong
        if (old := Path(values["code"])).is_absolute():
            found = (each for each in _places(old, folder) if _holds_code(each, values, digests))
            values["code"] = str(next(found, old))


def _digests(folder: Path) -> Digests | None:
    """With no look at the checksum, so that a run whose summary is damaged can be repeated."""
    with suppress(OSError, ValueError, RecursionError):
        match json.loads((folder / "summary.json").read_bytes()):
            case {"inputs": dict(digests)}:
                return digests
    return None


def _places(old: Path, folder: Path) -> Iterator[Path]:
    yield old
    # The run may be reached through a link, as when runs/ leads to a larger disk.
    homes = dict.fromkeys(
        [*folder.resolve().parents, *Path(os.path.normpath(folder.absolute())).parents]
    )
    for start in range(1, len(old.parts) + 1):
        yield from (home.joinpath(*old.parts[start:]) for home in homes)


def _has_digest(path: Path, digest: str) -> bool:
    with suppress(OSError, InputError):
        return path.is_file() and file_digest(path) == digest
    return False


def _holds_code(place: Path, values: dict[str, Any], digests: Digests) -> bool:
    """A package has no digest, so its name has to do. An installed module is in no such place."""
    references = {key: table[slot] for key, table, slot in code_slots(values)}
    with suppress(OSError):
        if known := references.keys() & digests.keys():
            files = {key: source_file(references[key], place) for key in known}
            return all(file and _has_digest(file, digests[key]) for key, file in files.items())
        packages = (each.partition(":")[0] + ".__init__" for each in references.values())
        return any(source_file(package, place) for package in packages)
    return False
