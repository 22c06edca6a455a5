"""Writing a large record while the next rounds run."""

from functools import partial

from pushsa.engines.threads import Job, ThreadPool
from pushsa_agent.learning.learner import Reading
from pushsa_coordinator.services.interfaces import Progress, Store
from pushsa_coordinator.tuning.group import Group

_WORTH_A_THREAD = 2**14  # numbers


class Recorder:
    def __init__(self, store: Store, threads: ThreadPool) -> None:
        self._store, self._threads = store, threads
        self._pending: Job[None] | None = None

    def record(self, progress: Progress, reading: Reading, group: Group | None) -> None:
        self.finish()
        write = partial(self._store.record, progress, reading, group)
        if reading.theta.size < _WORTH_A_THREAD:
            write()
        else:
            self._pending = Job(self._threads, write)

    def finish(self) -> None:
        """Call it before any other use of the store. It raises what the record did."""
        pending, self._pending = self._pending, None
        if pending:
            pending.result()
