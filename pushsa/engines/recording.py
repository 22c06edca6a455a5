"""Writing large records while the next rounds run."""

from collections import deque

from pushsa.engines.threads import Job, ThreadPool
from pushsa_agent.learning.learner import Reading
from pushsa_coordinator.services.interfaces import Progress, Store
from pushsa_coordinator.tuning.group import Group

# In numbers. Rounds that are not compiled would have to share the interpreter with the thread.
_WORTH_A_THREAD, _WORTH_SHARING = 2**12, 2**14
_MAX_WAITING = 2**20  # numbers. Records come thick at first, and the thread catches up later.


class Recorder:
    def __init__(self, store: Store, threads: ThreadPool, *, is_compiled: bool = True) -> None:
        self._store, self._threads = store, threads
        self._least = _WORTH_A_THREAD if is_compiled else _WORTH_SHARING
        self._waiting: deque[tuple[Progress, Reading, Group | None]] = deque()
        self._job: Job[None] | None = None

    def record(self, progress: Progress, reading: Reading, group: Group | None) -> None:
        size = reading.theta.size
        if self._job and (self._job.is_done or len(self._waiting) * size > _MAX_WAITING):
            self.finish()
        self._waiting.append((progress, reading, group))
        if size < self._least:
            self.finish()
        elif self._job is None:
            self._job = Job(self._threads, self._write)

    def _write(self) -> None:
        try:
            while self._waiting:
                self._store.record(*self._waiting[0])
                self._waiting.popleft()
        except BaseException:
            self._waiting.clear()
            raise

    def finish(self) -> None:
        """Call it before any other use of the store. It raises what a record did."""
        job, self._job = self._job, None
        if job:
            job.result()
        self._write()
