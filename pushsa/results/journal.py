"""The durable state of a run: an append-only journal of records, and the last checkpoint.

The checkpoint holds the journal's length, so replacing that one file commits both.
"""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pushsa.errors import InputError
from pushsa.results import disk
from pushsa_agent.arrays import Floats, State
from pushsa_coordinator.interfaces import BEGINNING, Checkpoint

METRICS = ("round", "mse", "disagreement", "min_push_weight", "seconds")


class Entry(NamedTuple):
    metrics: Floats  # in the order of METRICS
    replica_mse: Floats
    total: Floats  # the running sum, (replicas, K); empty where the estimate does not need it
    theta: Floats  # (replicas, agents, K); this and the next are empty where thinned out
    push_weight: Floats

    @property
    def round(self) -> int:
        return int(self.metrics[0])


class Saved(NamedTuple):
    checkpoint: Checkpoint
    journal_bytes: int
    seconds: float


class Journal:
    def __init__(self, folder: Path) -> None:
        self._entries = folder / "journal.bin"
        self._checkpoint = folder / "checkpoint.npz"

    def append(self, entry: Entry) -> None:
        """An entry is little-endian doubles: five field sizes, and then the fields, flat."""
        with self._entries.open("ab") as file:
            for part in ([field.size for field in entry], *entry):
                file.write(np.ascontiguousarray(part, "<f8").data)

    def entries(self) -> Iterator[Entry]:
        """Every whole entry; one that a crash cut short is passed over."""
        if not self._entries.exists():
            return
        with self._entries.open("rb") as file:
            while len(sizes := _doubles(file, len(Entry._fields))) == len(Entry._fields):
                counts = sizes.astype(int)
                if len(values := _doubles(file, counts.sum())) < counts.sum():
                    return
                metrics, replica_mse, total, theta, weight = np.split(values, counts.cumsum()[:-1])
                replicas = len(replica_mse)
                total = total.reshape(replicas, len(total) // replicas)
                theta = theta.reshape(replicas, len(weight), -1) if len(weight) else theta
                yield Entry(metrics, replica_mse, total, theta, weight)

    def save(self, checkpoint: Checkpoint, seconds: float) -> None:
        self._entries.touch()
        disk.sync(self._entries)
        arrays: State = {
            "round": np.array(checkpoint.round),
            "journal_bytes": np.array(self._entries.stat().st_size),
            "seconds": np.array(seconds),
        }
        groups = {"learners": checkpoint.learners, "source": checkpoint.source}
        groups |= {str(agent): links for agent, links in enumerate(checkpoint.links)}
        arrays |= {
            f"{group}.{key}": v for group, state in groups.items() for key, v in state.items()
        }
        with disk.replacing(self._checkpoint) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def saved(self) -> Saved:
        if not self._checkpoint.exists():
            return Saved(BEGINNING, 0, 0.0)
        try:
            with self._checkpoint.open("rb") as file:
                arrays = dict(np.load(file))
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"the checkpoint is damaged ({error}).", self._checkpoint) from None
        groups: dict[str, State] = {}
        for name, array in arrays.items():
            group, _, key = name.rpartition(".")
            groups.setdefault(group, {})[key] = array
        top, learners, source = (groups.pop(group, {}) for group in ("", "learners", "source"))
        links = [groups[str(agent)] for agent in range(len(groups))]
        checkpoint = Checkpoint(int(top["round"]), learners, links, source)
        length = int(top["journal_bytes"])
        if not self._entries.exists() or self._entries.stat().st_size < length:
            raise InputError("the journal is missing or cut short. Restore it.", self._entries)
        return Saved(checkpoint, length, float(top["seconds"]))

    def roll_back(self) -> Saved:
        """Drop the entries after the last checkpoint."""
        saved = self.saved()
        with self._entries.open("ab") as file:
            file.truncate(saved.journal_bytes)
        return saved


def _doubles(file: io.BufferedReader, count: int) -> Floats:
    content = file.read(8 * count)
    return np.frombuffer(content, "<f8", len(content) // 8)
