import os
import uuid
from contextlib import suppress

import psutil
import pytest
from hypothesis import HealthCheck, settings

from tests.support.commands import wait_for

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_orphans(monkeypatch):
    """Marks every process that the test starts, and fails the test if one outlives it."""
    mark = uuid.uuid4().hex
    monkeypatch.setenv("PUSHSA_TEST_MARK", mark)

    def survivors():
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("PUSHSA_TEST_MARK") == mark:
                    found.append(process)
        return found

    yield survivors
    try:
        wait_for(lambda: not survivors(), timeout_s=15)
    finally:
        for process in survivors():
            with suppress(psutil.Error):
                process.kill()
