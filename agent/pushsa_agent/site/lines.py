"""The lines of a feed: of a file that grows, or of standard input.

Each source yields the whole lines that have come, which may be none, and ends when its input does.
"""

import codecs
import os
import stat
import sys
import threading
import time
from array import array
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from pushsa_agent.errors import InputError

Lines = Iterator[list[str]]

_CHUNK_BYTES = 2**20
# Input that repeats more lines than this, from the header on, is a replay of what came before.
_LINES_BY_CHANCE = 10


def followed(file: Path, encoding: str | None) -> Lines:
    first = file.stat()

    def has_ended(position: int) -> bool:
        now = file.stat() if file.exists() else None
        if now is None or now.st_ino != first.st_ino or now.st_size < position:
            raise InputError(
                "it was replaced or cut short while it was followed. Put back all of its readings, "
                "and start this agent again. Give a log that is rotated on standard input.",
                file,
            )
        return False

    yield from _Reader(file, encoding).lines(has_ended)


class _Reader:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.rest = ""  # after the last line end
        self._path = path
        self._decode = codecs.getincrementaldecoder(encoding or "utf-8")("replace").decode

    def lines(self, has_ended: Callable[[int], bool]) -> Lines:
        with self._path.open("rb") as file:
            while True:
                is_last = has_ended(file.tell())
                if not (chunk := file.read(_CHUNK_BYTES)) and is_last:
                    return
                *lines, self.rest = (self.rest + self._decode(chunk)).split("\n")
                yield lines


class StandardInput:
    """It cannot be read twice, so each start of the agent copies it to a new file of a folder."""

    def __init__(self, folder: Path, encoding: str | None) -> None:
        self._folder, self._encoding = folder, encoding
        self._history = _History()
        self._rest = ""
        self._failure: OSError | None = None

    def lines(self, is_new_run: bool) -> Lines:
        folder = self._folder
        if is_new_run and folder.exists():
            folder.rename(folder.with_name(f"{folder.name}-until-{time.time_ns()}"))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        newest = next(number for number in count() if not (folder / f"{number}.txt").exists())
        target = os.open(folder / f"{newest}.txt", os.O_WRONLY | os.O_CREAT, 0o600)
        copying = threading.Thread(target=self._copy, args=[target], daemon=True)
        copying.start()

        def has_ended(position: int) -> bool:
            is_over = not copying.is_alive()
            if self._failure:
                raise InputError(f"cannot keep standard input ({self._failure.strerror}).", folder)
            os.fsync(target)  # so that no reading is counted that a power cut could lose
            return is_over

        for number in range(newest):
            yield from filter(None, self._new_lines(folder / f"{number}.txt", lambda _: True))
        yield from self._new_lines(folder / f"{newest}.txt", has_ended)
        if last := self._history.without_repeats([self._rest], folder):
            yield last

    def _copy(self, target: int) -> None:
        try:
            # A kill can fall between a read and a write, but not within a splice.
            if sys.platform == "linux" and stat.S_ISFIFO(os.fstat(0).st_mode):
                while os.splice(0, target, _CHUNK_BYTES):
                    pass
            else:
                with os.fdopen(target, "wb", closefd=False) as file:
                    while file.write(os.read(0, _CHUNK_BYTES)):
                        file.flush()
        except OSError as error:
            self._failure = error

    def _new_lines(self, file: Path, has_ended: Callable[[int], bool]) -> Lines:
        """Input either goes on where it broke off, or begins again with the header."""
        reader, is_first = _Reader(file, self._encoding), True
        for lines in reader.lines(has_ended):
            if lines and is_first:
                if self._history.is_first_line(lines[0], self._rest):
                    self._history.begin_again()
                else:
                    lines[0] = self._rest + lines[0]
                self._rest, is_first = "", False
            if not lines or (lines := self._history.without_repeats(lines, file)):
                yield lines
        self._rest += reader.rest


class _History:
    """Input that begins again may replay what came before, or bring new readings."""

    def __init__(self) -> None:
        self._hashes = array("q")
        self._repeats: int | None = None  # so far; None unless this may be a replay
        self._opening: list[str] = []

    def is_first_line(self, line: str, torn: str) -> bool:
        return hash(line) == self._hashes[0] if self._hashes else line.startswith(torn)

    def begin_again(self) -> None:
        self._repeats = 0

    def without_repeats(self, lines: list[str], file: Path) -> list[str]:
        if (first := self._repeats) is not None:
            known = self._hashes[first : first + len(lines)]
            same = next((n for n, key in enumerate(known) if key != hash(lines[n])), len(known))
            self._repeats, lines = (repeats := first + same), lines[same:]
            if not lines:
                return []
            self._repeats = None
            if _LINES_BY_CHANCE < repeats < len(self._hashes):
                raise InputError(
                    f"standard input repeats the first {repeats:,} lines of what came before, and "
                    "then differs. Delete this copy of it. Then give all the earlier lines again, "
                    "or only new ones.",
                    file,
                )
            if repeats < len(self._hashes):
                lines = self._opening[1:repeats] + lines
        self._hashes.extend(map(hash, lines))
        self._opening += lines[: _LINES_BY_CHANCE - len(self._opening)]
        return lines
