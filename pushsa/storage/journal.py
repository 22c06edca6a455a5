"""The durable state of a run: an append-only journal of records, and the last checkpoint.

The checkpoint holds the journal's length, so replacing that one file commits both. What lies
past that length is the tail, which a crash may have torn. Before it, a bad entry is damage.

An entry is little-endian doubles: five field sizes, and then the fields, flat. The first size is a
small whole number, so its four low bytes are spare, and hold the CRC-32 of the rest of the entry.
Format 1 left them zero. Adding checksums moves no entry, so a checkpoint fits before and after.
"""

import os
import struct
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32  # several times quicker than zlib's

from pushsa.storage import disk
from pushsa_agent.arrays import Floats, State
from pushsa_agent.protocol.messages import Answer
from pushsa_coordinator.services.interfaces import BEGINNING, Checkpoint

METRICS = (
    "round",
    "mse",
    "disagreement",
    "min_push_weight",
    "seconds",
    "samples",
    "messages",
    "bytes",
)
FORMAT_1_METRICS = 5  # the first so many

_ROWS = "rows_of_"
_CRC_BYTES = 4
_SIZES = struct.Struct("<5d")


class Entry(NamedTuple):
    metrics: Floats  # in the order of METRICS, and then the run's further errors
    replica_mse: Floats
    total: Floats  # the running sum, (replicas, K); empty where the estimate does not need it
    theta: Floats  # (replicas, agents, K); this and the next are empty where thinned out
    push_weight: Floats

    @property
    def round(self) -> int:
        return int(self.metrics[0])

    @property
    def samples(self) -> int:
        return (
            int(self.metrics[FORMAT_1_METRICS])
            if len(self.metrics) > FORMAT_1_METRICS
            else self.round
        )


class Saved(NamedTuple):
    checkpoint: Checkpoint
    journal_bytes: int
    seconds: float


class Journal:
    def __init__(self, folder: Path) -> None:
        self._entries = folder / "journal.bin"
        self._checkpoint = folder / "checkpoint.npz"

    def append(self, entry: Entry) -> None:
        with self._entries.open("ab") as file:
            _write(file, entry)

    def entries(self, *, with_tail: bool = True) -> Iterator[Entry]:
        """Every entry up to the checkpoint, and then the tail for as long as it is sound."""
        committed = self._committed_bytes()
        if not self._entries.exists():
            return
        with self._entries.open("rb") as file:
            size = os.fstat(file.fileno()).st_size if with_tail else committed
            while (start := file.tell()) < size:
                if entry := _read(file, size - start):
                    yield entry
                elif start < committed:
                    raise disk.DamageError(f"in the entry at byte {start:,}", self._entries)
                else:
                    return

    def _committed_bytes(self) -> int:
        if not self._checkpoint.exists():
            return 0
        arrays = disk.read_arrays(self._checkpoint, lambda name: name == "journal_bytes")
        if not arrays:
            raise disk.DamageError("it is not a checkpoint", self._checkpoint)
        length = int(arrays["journal_bytes"])
        if not self._entries.exists() or self._entries.stat().st_size < length:
            raise disk.DamageError("it is missing or cut short", self._entries)
        return length

    def add_checksums(self) -> None:
        """Bring a journal of format 1 up to date."""
        with disk.replacing(self._entries) as file:
            for entry in self.entries():
                _write(file, entry)

    def save(self, checkpoint: Checkpoint, seconds: float) -> None:
        self._entries.touch()
        disk.sync(self._entries)
        arrays: State = {
            "round": np.array(checkpoint.round),
            "journal_bytes": np.array(self._entries.stat().st_size),
            "seconds": np.array(seconds),
        }
        groups = {"learners": checkpoint.learners, "source": checkpoint.source}
        groups |= {"tuner": checkpoint.tuner, "answer": _as_arrays(checkpoint.answer)}
        groups |= {"membership": checkpoint.membership, "links": _joined(checkpoint.links)}
        if checkpoint.missing:
            arrays["missing"] = np.array(checkpoint.missing)
        arrays |= {
            f"{group}.{key}": v for group, state in groups.items() for key, v in state.items()
        }
        with disk.replacing(self._checkpoint) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def saved(self) -> Saved:
        if not self._checkpoint.exists():
            return Saved(BEGINNING, 0, 0.0)
        length, arrays = self._committed_bytes(), disk.read_arrays(self._checkpoint)
        groups: dict[str, State] = {}
        for name, array in arrays.items():
            group, _, key = name.rpartition(".")
            groups.setdefault(group, {})[key] = array
        named = "", "learners", "source", "tuner", "answer", "membership"
        top, learners, source, tuner, answer, membership = (
            groups.pop(group, {}) for group in named
        )
        links = _split(groups.pop("links", {})) or [groups[str(n)] for n in range(len(groups))]
        missing = tuple(top["missing"].tolist()) if "missing" in top else ()
        checkpoint = Checkpoint(
            int(top["round"]),
            learners,
            links,
            source,
            tuner,
            _as_answer(answer),
            membership,
            missing,
        )
        return Saved(checkpoint, length, float(top["seconds"]))

    def roll_back(self) -> Saved:
        """Drop the entries after the last checkpoint."""
        saved = self.saved()
        with self._entries.open("ab") as file:
            file.truncate(saved.journal_bytes)
        return saved


def _joined(links: list[State]) -> State:
    """One array for each name, as thousands are slow. Format 1 has a group for each agent."""
    joined = State()
    for name in links[0] if links else ():
        arrays = [each[name] for each in links]
        joined[name] = np.concatenate([array for array in arrays if len(array)] or arrays[:1])
        joined[_ROWS + name] = np.array([len(array) for array in arrays])
    return joined


def _split(joined: State) -> list[State]:
    names = [name for name in joined if not name.startswith(_ROWS)]
    parts = [np.split(joined[name], joined[_ROWS + name].cumsum()[:-1]) for name in names]
    return [dict(zip(names, arrays, strict=True)) for arrays in zip(*parts, strict=True)]


def _as_arrays(answer: Answer | None) -> State:
    fields = answer._asdict() if answer else {}
    return {name: np.array(value) for name, value in fields.items() if value is not None}


def _as_answer(arrays: State) -> Answer | None:
    if not arrays:
        return None
    samples, reason, notes = (arrays[name].tolist() for name in ("samples", "no_interval", "notes"))
    is_settled = bool(arrays["is_settled"]) if "is_settled" in arrays else None
    estimate, interval, errors = map(arrays.get, ("estimate", "interval", "standard_error"))
    return Answer(samples, estimate, interval, errors, reason, is_settled, tuple(notes))


def _write(file: BinaryIO, entry: Entry) -> None:
    head = _SIZES.pack(*(field.size for field in entry))[_CRC_BYTES:]
    fields, crc = [np.ascontiguousarray(field, "<f8").data for field in entry], crc32(head)
    for field in fields:
        crc = crc32(field, crc)
    file.writelines([crc.to_bytes(_CRC_BYTES, "little"), head, *fields])


def _read(file: BinaryIO, bytes_left: int) -> Entry | None:
    """None unless a whole and sound entry comes next."""
    crc = int.from_bytes(file.read(_CRC_BYTES), "little")
    head = file.read(_SIZES.size - _CRC_BYTES)
    try:
        sizes = _SIZES.unpack(bytes(_CRC_BYTES) + head)
        if not all(size.is_integer() and 0 <= 8 * size < bytes_left for size in sizes):
            return None
        ends = [0, *accumulate(map(int, sizes))]
        body = file.read(8 * ends[-1])
        if crc not in (0, crc32(body, crc32(head))):
            return None
        values = np.frombuffer(body, "<f8", ends[-1])
        metrics, replica_mse, total, theta, weight = (values[a:b] for a, b in pairwise(ends))
        replicas = len(replica_mse)
        total = total.reshape(replicas, len(total) // replicas)
        theta = theta.reshape(replicas, len(weight), -1) if len(weight) else theta.reshape(0)
    except (ValueError, ZeroDivisionError, struct.error):  # cut short, or the sizes fit no entry
        return None
    is_entry = len(metrics) >= FORMAT_1_METRICS and metrics[0].is_integer()
    return Entry(metrics, replica_mse, total, theta, weight) if is_entry else None
