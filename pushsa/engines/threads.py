"""Helper threads, one for each core beside the caller's."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import islice, pairwise
from typing import Generic, TypeVar

from pushsa_agent.limits import cores

_Result = TypeVar("_Result")

# Handing work to another thread costs about as much as this many agent-rounds.
_WORTH_A_THREAD = 20_000
_AHEAD = 4  # jobs for each core


class Job(Generic[_Result]):
    """Work for a helper. If none has begun it, whoever wants the result does it."""

    def __init__(self, threads: "ThreadPool", work: Callable[[], _Result]) -> None:
        # The context holds NumPy's handling of errors.
        self._work, self._future = work, threads.submit(copy_context().run, work)

    @property
    def is_done(self) -> bool:
        return self._future.done()

    def do_unless_begun(self) -> None:
        if self._future.cancel():
            self._future = Future()
            self._future.set_result(self._work())

    def result(self) -> _Result:
        self.do_unless_begun()
        return self._future.result()


class ThreadPool(ThreadPoolExecutor):
    def __init__(self) -> None:
        self.cores = cores()
        super().__init__(max(1, self.cores - 1))

    def share(self, work: Callable[[int, int], None], paths: int, cost_each: int) -> None:
        """Split a range of paths over the cores."""
        parts = max(1, min(self.cores, paths, paths * cost_each // _WORTH_A_THREAD))
        own, *others = pairwise(paths * part // parts for part in range(parts + 1))
        jobs = [Job(self, partial(work, *ends)) for ends in others]
        work(*own)
        for job in jobs:
            job.result()

    def ahead(self, works: Iterable[Callable[[], _Result]]) -> Iterator[_Result]:
        """Their results in turn, worked out while the caller uses the earlier ones."""
        jobs = (Job(self, work) for work in works)
        coming = deque(islice(jobs, _AHEAD * self.cores))
        while coming:
            for job in coming:
                if coming[0].is_done:
                    break
                job.do_unless_begun()
            coming.extend(islice(jobs, 1))
            yield coming.popleft().result()
