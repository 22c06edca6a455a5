"""Writing a large record while the next rounds run."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context

from pushsa_agent.learning.learner import Reading
from pushsa_coordinator.services.interfaces import Progress, Store
from pushsa_coordinator.tuning.group import Group

_WORTH_A_THREAD = 2**14  # numbers


class Recorder:
    def __init__(self, store: Store, stack: ExitStack) -> None:
        self._store, self._thread = store, stack.enter_context(ThreadPoolExecutor(1))
        self._pending: Future[None] | None = None

    def record(self, progress: Progress, reading: Reading, group: Group | None) -> None:
        self.finish()
        if reading.theta.size < _WORTH_A_THREAD:
            self._store.record(progress, reading, group)
            return
        context = copy_context()  # which holds NumPy's handling of errors
        self._pending = self._thread.submit(
            context.run, self._store.record, progress, reading, group
        )

    def finish(self) -> None:
        """Call it before any other use of the store. It raises what the record did."""
        pending, self._pending = self._pending, None
        if pending:
            pending.result()
