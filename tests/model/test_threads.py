"""Helper threads change neither the order of results nor what is raised."""

import threading
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from pushsa.engines.recording import Recorder
from pushsa.engines.threads import Job, ThreadPool
from pushsa_agent.learning.learner import Reading


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.setattr("pushsa.engines.threads.cores", lambda: 2)
    with ThreadPool() as pool:
        yield pool


def reading(size):
    theta = np.zeros((1, 1, size))
    return Reading(theta, np.ones(1), theta, theta)


def test_the_caller_does_a_job_that_no_helper_is_free_for(threads):
    release = threading.Event()
    busy = Job(threads, partial(release.wait, 20))
    assert Job(threads, threading.get_ident).result() == threading.get_ident()
    release.set()
    assert busy.result()


def test_work_done_ahead_comes_in_order(threads):
    works = (partial(pow, number, 2) for number in range(100))
    assert list(threads.ahead(works)) == [number**2 for number in range(100)]


def test_large_and_small_records_are_all_written_in_order(threads):
    written = []
    recorder = Recorder(SimpleNamespace(record=lambda round, *_: written.append(round)), threads)
    for round, size in enumerate(np.random.default_rng(0).choice([1, 2**13, 2**19], 200)):
        recorder.record(round, reading(size), None)
    recorder.finish()
    assert written == list(range(200))


def test_a_record_that_fails_on_a_helper_is_raised_once(threads):
    def fail(*_):
        raise OSError("the disk is full")

    recorder = Recorder(SimpleNamespace(record=fail), threads)
    recorder.record(1, reading(2**13), None)
    with pytest.raises(OSError, match="the disk is full"):
        recorder.finish()
    recorder.finish()
