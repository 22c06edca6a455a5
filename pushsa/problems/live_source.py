"""The samples of a stream. The oracle loads this, so it needs only NumPy.

Each counts once. The latest are kept, for going back to a checkpoint. After a restart, a source
that begins as it did before is a recording, or seeded, and is wound forward. Any other is live,
and goes on as a new episode.
"""

import logging
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.stream import OPENS_EPISODE, Transition

log = logging.getLogger("pushsa")

MAX_INFO_VALUES = 4_096
_BLOCK_S = 0.1  # a slow environment must not keep the oracle from its heartbeat
_OPENING = 32  # the first samples, by which a recording is known again
_CHECKPOINTS_KEPT = 4  # the collector may lag by this many, less one
_MAX_KEPT_BYTES = 2**28

Opener = Callable[[], Iterable[Transition]]


class LiveSource:
    def __init__(self, openers: list[Opener], shape: tuple[int, ...], size: int) -> None:
        """One opener for each path."""
        self._paths = [_Path(opener, size) for opener in openers]
        self._shape = shape
        self._count = 0
        self._opening: list[int] = []  # a running digest of the first samples
        self._kept: deque[Samples] = deque()  # blocks that were given out, up to the count
        self._kept_bytes = 0
        self._ahead: deque[Samples] = deque()  # to give out before any that are new
        self._saved_at: deque[int] = deque(maxlen=_CHECKPOINTS_KEPT)
        self._first_kept = 0
        self._winding: Iterator[None] = iter(())

    def take(self, count: int) -> Samples:
        for _ in self._winding:
            return np.empty(0)
        block = self._ahead.popleft() if self._ahead else self._read(count)
        if len(block) > count:
            self._ahead.appendleft(block[count:])
        block = block[:count]
        for sample in block[len(self._opening) - self._count :][: _OPENING - len(self._opening)]:
            self._opening.append(zlib.crc32(sample.tobytes(), *self._opening[-1:]))
        self._count += len(block)
        self._kept.append(block)
        self._kept_bytes += block.nbytes
        while self._kept_bytes > _MAX_KEPT_BYTES:
            self._forget_block()
        return block

    def _read(self, count: int) -> Samples:
        rows, stop_at = [[path.next() for path in self._paths]], time.monotonic() + _BLOCK_S
        while len(rows) < count and time.monotonic() < stop_at:
            rows.append([path.next() for path in self._paths])
        return np.array(rows).reshape(len(rows), *self._shape, -1)

    def _forget_block(self) -> None:
        block = self._kept.popleft()
        self._first_kept += len(block)
        self._kept_bytes -= block.nbytes

    def save(self) -> State:
        self._saved_at.append(self._count)
        is_full = len(self._saved_at) == _CHECKPOINTS_KEPT
        while is_full and self._first_kept < self._saved_at[0]:
            self._forget_block()
        return {"count": np.array(self._count), "opening": np.array(self._opening, np.int64)}

    def restore(self, state: State) -> None:
        count = int(state.get("count", 0))
        self._saved_at.clear()
        while self._kept and self._count > count:  # a block ends at every checkpoint
            self._ahead.appendleft(block := self._kept.pop())
            self._count -= len(block)
            self._kept_bytes -= block.nbytes
        if self._count > count:
            log.warning(
                "%d transitions were too many to keep, and are left out.", self._count - count
            )
            self._ahead[0][0, ..., OPENS_EPISODE] = 1
        elif self._count < count:
            self._opening = state["opening"].tolist()
            self._winding = self._wind_forward(count)
        self._count = count
        self._first_kept = count - sum(map(len, self._kept))

    def _wind_forward(self, count: int) -> Iterator[None]:
        digest = 0
        for expected in self._opening:
            self._ahead.append(block := self._read(1))
            if (digest := zlib.crc32(block.tobytes(), digest)) != expected:
                return
            yield
        self._ahead.clear()
        left = count - len(self._opening)
        while left:
            left -= len(self._read(left))
            yield


class _Path:
    def __init__(self, opener: Opener, size: int) -> None:
        self._open, self._size = opener, size
        self._steps: Iterator[Transition] | None = None
        self._between_episodes = True
        self._sizes: tuple[int, int, int] | None = None  # of φ, φ′ and the info, once checked

    def next(self) -> Floats:
        if self._steps is None:
            self._steps = iter(self._open())
        try:
            step = next(self._steps)
        except StopIteration:
            raise ValueError("the samples ran out before the last round") from None
        step = step if type(step) is Transition else Transition(*step)
        head = self._between_episodes, bool(step.terminated), bool(step.truncated), step.ratio
        self._between_episodes = bool(step.terminated or step.truncated)
        if isinstance(step.info, dict):  # as Gymnasium's is
            raise ValueError("a transition's `info` must be numbers, and is a dictionary")
        vectors = step.features, step.next_features, step.info
        arrays = [*map(np.asarray, vectors)]
        sizes = arrays[0].size, arrays[1].size, arrays[2].size
        if sizes != self._sizes or not step.ratio >= 0:
            self._check(step.ratio, *sizes)
        return np.concatenate((head, *arrays), axis=None, dtype=float)

    def _check(self, ratio: float, features: int, next_features: int, info: int) -> None:
        if {features, next_features} != {self._size}:
            raise ValueError(
                f"a transition has {features} and {next_features} features, and "
                f"`problem.features` is {self._size}"
            )
        if info > MAX_INFO_VALUES or (self._sizes and self._sizes[2] != info):
            raise ValueError(
                f"a transition's `info` has {info:,} numbers; it must have the same count at "
                f"every step, and at most {MAX_INFO_VALUES:,}"
            )
        if not ratio >= 0:
            raise ValueError(f"a transition's `ratio` is {ratio}, and must be 0 or more")
        self._sizes = features, next_features, info
