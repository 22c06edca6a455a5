"""Getting at a file's bytes and text, through zip or gzip, within the size limit."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pushsa import limits
from pushsa.errors import InputError, blaming, listing


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong inside is reported as a fault of this file."""
    with blaming(path):
        try:
            limits.require_at_most("bytes", path.stat().st_size, limits.FILE_BYTES)
            yield
        except FileNotFoundError:
            raise InputError("there is no such file. Paths start from the experiment.") from None
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"the file cannot be read ({cause}).") from None


def unpack(path: Path) -> tuple[str, bytes]:
    """The suffix and content of the file, or of the one file that it packs."""
    with reading(path):
        match path.suffix.lower():
            case ".gz":
                with gzip.open(path) as packed:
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
    return names[0]


def decode(content: bytes, encoding: str | None = None) -> str:
    try:
        return content.decode(encoding or "utf-8-sig")
    except LookupError:
        raise InputError(f"`encoding` = {encoding!r} is not a known encoding.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not {encoding or 'UTF-8'} text. Save the file as UTF-8 or, for a "
            'table, name its `encoding`, such as "cp1252" or "utf-16".'
        ) from None


def read_text(path: Path) -> str:
    with reading(path):
        return decode(path.read_bytes())
