"""A run folder's files: written whole or not at all, checked when read, and locked."""

import fcntl
import json
import math
import os
import shlex
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pushsa_agent.arrays import State
from pushsa_agent.errors import ClusterError, InputError
from pushsa_coordinator.services.collector import StoreError

CHECKSUM = "checksum"
TRY_AGAIN = "Make room or allow writing, and give the same command again."
_SCRATCH = "pushsa-scratch-"
_IN_USE = "a run or a sweep is using this folder now. Wait for it to end, or stop it."


class DamageError(InputError, StoreError):
    """A stored file is not as it was written. A caller that knows a better `cure` may set it."""

    def __init__(self, cause: str, file: Path | None = None, cure: str = "") -> None:
        super().__init__(cause, file)
        self.cure = cure or repeat_cure(file.parent if file else Path())

    def __str__(self) -> str:
        return f"{self.file}: the file is damaged ({self.args[0]}). {self.cure}"


def repeat_cure(folder: Path) -> str:
    command = f"pushsa run {shlex.quote(str(folder))}"
    return f"Restore it from a copy, or repeat the run in a new folder: {command}"


class WriteError(ClusterError, StoreError):
    pass


@contextmanager
def writing(cure: str = "") -> Iterator[None]:
    """Around pushsa's own writes alone: an OSError in the user's code is another matter."""
    try:
        yield
    except OSError as error:
        raise WriteError(f"Cannot write the run folder: {error}. {cure}".rstrip()) from None


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
        if durable:
            sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        sync(path.parent)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For a run that keeps nothing, and so need not wait for the disk."""
    with tempfile.TemporaryDirectory(prefix=_SCRATCH) as name:
        yield Path(name)


def sync(path: Path) -> None:
    if path.name.startswith(_SCRATCH) or path.parent.name.startswith(_SCRATCH):
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def plain(value: Any) -> Any:
    """As JSON can hold it: lists for arrays, and null for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        kinds = {*map(type, value)}  # a list may have an item for each of 100,000 agents
        is_plain = kinds <= {str, int} or (kinds == {float} and math.isfinite(sum(value)))
        return list(value if is_plain else map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    """A dictionary that has the key CHECKSUM gets it renewed."""
    value = plain(value)
    if isinstance(value, dict) and CHECKSUM in value:
        value[CHECKSUM] = _checksum(value)
    with replacing(path, durable=durable) as file:
        file.write(f"{_by_lines(value)}\n".encode())


def _by_lines(value: Any) -> str:
    """A line for each key. Python's own `indent` is ten times slower."""
    text = json.JSONEncoder(ensure_ascii=False).encode
    if not isinstance(value, dict):
        return text(value)
    return "{\n" + ",\n".join(f"  {text({key: value[key]})[1:-1]}" for key in value) + "\n}"


def read_json(path: Path, cure: str = "Restore it from a copy.") -> Any:
    """None if there is no such file."""
    try:
        value = json.loads(path.read_bytes())
        if isinstance(value, dict) and CHECKSUM in value and value[CHECKSUM] != _checksum(value):
            raise ValueError("its checksum is wrong")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InputError(f"the file cannot be read ({error.strerror}).", path) from None
    except (ValueError, RecursionError) as error:
        cause = str(error) if isinstance(error, ValueError) else "it is nested too deeply"
        raise DamageError(cause, path, cure) from None
    return value


def _checksum(value: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(value | {CHECKSUM: 0}).encode())


def read_arrays(path: Path, is_wanted: Callable[[str], bool] = lambda name: True) -> State:
    """As `np.load`, which alone would trust a damaged header and skip the zip's checksum."""
    arrays = {}
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    if member.comment:  # a damaged length has swallowed the members after it
                        raise ValueError("its list of arrays is broken")
                    with archive.open(member) as stream:
                        if is_wanted(name := member.filename.removesuffix(".npy")):
                            arrays[name] = np.lib.format.read_array(stream)
                            stream.read()  # the checksum is compared at the end
                if not archive.infolist():
                    raise ValueError("it lists no array")
        except Exception as error:  # zipfile and NumPy raise a dozen kinds on bad bytes
            raise DamageError(f"{error!s:.80}", path) from None
    return arrays


@contextmanager
def locked(folder: Path, patience_s: float = 3.0) -> Iterator[int]:
    """Own a run folder. The lock ends with the last process that holds the descriptor."""
    give_up_at = time.monotonic() + patience_s
    with writing(TRY_AGAIN):
        file = (folder / ".lock").open("a")
    with file:
        try:
            while not _try_lock(file.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > give_up_at:
                    raise InputError(_IN_USE, folder)
                time.sleep(0.05)
        except OSError as error:
            raise InputError(
                f"this file system cannot lock a file ({error.strerror}), so two runs could mix "
                "their results. Use a folder on another, such as a local disk: give it as --out "
                "or, to resume, copy the run there.",
                folder,
            ) from None
        yield file.fileno()


def is_locked(folder: Path) -> bool:
    try:
        with (folder / ".lock").open() as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except OSError:  # no lock file, or no locks here: either way, no run holds one
        return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
