"""Getting at a file's bytes and text, through zip or compression, within the size limit."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pushsa_agent import limits
from pushsa_agent.errors import InputError, blaming, listing

_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class AmbiguityError(InputError):
    """What the file leaves open, and either it or a key of the experiment can settle."""

    def __init__(self, problem: str, cure_by_key: str) -> None:
        super().__init__(f"{problem}, or {cure_by_key}.")
        self.problem = problem


@contextmanager
def without_keys() -> Iterator[None]:
    """For a file that keys such as `decimal` do not reach, so that no message offers them."""
    try:
        yield
    except AmbiguityError as error:
        raise InputError(f"{error.problem}.", error.file) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong inside is reported as a fault of this file."""
    with blaming(path):
        try:
            limits.require_at_most("bytes", path.stat().st_size, limits.FILE_BYTES)
            yield
        except FileNotFoundError:
            raise InputError("there is no such file. Paths start from the experiment.") from None
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"the file cannot be read ({cause}).") from None


def unpack(path: Path) -> tuple[str, bytes]:
    """The suffix and content of the file, or of the one file that it packs."""
    with reading(path):
        match path.suffix.lower():
            case suffix if suffix in _OPENERS:
                with _OPENERS[suffix](path) as packed:
                    name, content = path.stem, packed.read(limits.FILE_BYTES + 1)
            case ".zip":
                with zipfile.ZipFile(path) as archive, archive.open(_only_file(archive)) as member:
                    name, content = member.name, member.read(limits.FILE_BYTES + 1)
            case _:
                name, content = path.name, path.read_bytes()
        limits.require_at_most("unpacked bytes or more", len(content), limits.FILE_BYTES)
    return Path(name).suffix.lower(), content


def _only_file(archive: zipfile.ZipFile) -> str:
    # macOS adds hidden twins, and folders are entries too.
    names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) != 1:
        raise InputError(f"the archive must hold one file, and holds: {listing(names)}. Unzip it.")
    if archive.getinfo(names[0]).flag_bits & 1:
        raise InputError("the archive has a password. Unzip it.")
    return names[0]


def require_small_archive(file: Path | IO[bytes]) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.require_at_most("unpacked bytes", unpacked, limits.FILE_BYTES)


def decode(content: bytes, encoding: str | None = None) -> str:
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"`encoding` = {encoding!r} is not a known encoding.") from None
    except UnicodeDecodeError as error:
        line, expected = content.count(b"\n", 0, error.start) + 1, encoding or "UTF-8"
        raise AmbiguityError(
            f"line {line} is not {expected} text. Save the file as {expected}",
            'name its `encoding`, such as "cp1252" or "utf-16"',
        ) from None


def read_text(path: Path) -> str:
    with reading(path), without_keys():
        return decode(path.read_bytes())


def file_digest(path: Path) -> str:
    """SHA-256, for the planner."""
    import hashlib

    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around imports that the light package leaves to an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"reading this needs {error.name}. Save it as CSV or, in a clone of pushsa: "
            f'pip install "./agent[{extra}]"'
        ) from None
