"""Keeping each reward with its transition, when the user's function reads them one after another.

An agent that goes back to a checkpoint reuses the rewards that it was given. One that restarts has
lost them. If its function then begins its recording again, the run must stop.
"""

import zlib
from array import array
from collections import deque
from collections.abc import Callable

import numpy as np

from pushsa_agent.arrays import Floats, Integers

Pay = Callable[[int, Floats], float]  # from the agent and the sample

_CHECKPOINTS_KEPT = 4  # the collector may lag by this many, less one
# The first rewards stand for a recording once they have changed so often, or are so many.
_TELLING_CHANGES, _MAX_OPENING = 8, 100_000
_REPLAYED = (
    "`reward` has gone back to the first rewards of its recording, but the transitions go on, so "
    "they no longer belong together. Start a new run, with a `reward` that finds its reading from "
    "the transition's `info`"
)


class RewardLog:
    def __init__(self, agent: int) -> None:
        self.agent = agent
        self._first = 0  # the number of the first that is kept
        self._values, self._hashes = array("d"), array("q")
        self._saved_at: deque[int] = deque(maxlen=_CHECKPOINTS_KEPT)
        self._opening = _Opening()  # of what this process has asked for
        self._count = self._run_opening = 0

    def rewards(self, samples: Floats, pay: Pay) -> list[float]:
        values, hashes, found = self._values, self._hashes, []
        if not 0 <= self._count - self._first <= len(values):  # this process never had those
            del values[:], hashes[:]
            self._first = self._count
        for place, sample in enumerate(samples, self._count - self._first):
            key = hash(sample.tobytes())
            if place < len(values) and hashes[place] != key:  # a live source has moved on
                del values[place:], hashes[place:]
            if place == len(values):
                values.append(pay(self.agent, sample))
                hashes.append(key)
                if not self._opening.is_whole:
                    self._note_opening(values[-1], sample, pay)
            found.append(values[place])
        self._count += len(samples)
        return found

    def _note_opening(self, value: float, sample: Floats, pay: Pay) -> None:
        self._opening.add(value)
        # A function of the transition alone can begin alike by chance, but never varies for one.
        is_same = self._opening.is_whole and self._opening.digest == self._run_opening
        if is_same and any(pay(self.agent, sample) != value for _ in range(self._opening.count)):
            raise ValueError(_REPLAYED)

    def save(self) -> Integers:
        self._saved_at.append(self._count)
        if (
            len(self._saved_at) == _CHECKPOINTS_KEPT
            and (old := self._saved_at[0] - self._first) > 0
        ):
            del self._values[:old], self._hashes[:old]
            self._first += old
        digest = self._run_opening or self._opening.digest * self._opening.is_whole
        return np.array([self._count, digest])

    def restore(self, saved: Integers | None) -> None:
        self._count, self._run_opening = (0, 0) if saved is None else saved.tolist()
        self._saved_at.clear()


class _Opening:
    def __init__(self) -> None:
        self.count = self.digest = self._changes = 0
        self.is_whole = False
        self._last = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self._changes += value != self._last
        self._last, self.digest = value, zlib.crc32(array("d", [value]), self.digest)
        self.is_whole = self._changes >= _TELLING_CHANGES or self.count >= _MAX_OPENING
