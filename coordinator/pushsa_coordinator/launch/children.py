"""How to start a clean Python process that finds this copy of pushsa."""

import os
import sys
from pathlib import Path

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_PACKAGES = ("pushsa", "pushsa_agent", "pushsa_coordinator")


def python_module(name: str) -> list[str]:
    """-P keeps the user's folder, with any agent.py or random.py, out of the first imports."""
    return [sys.executable, "-P", "-m", name]


def child_environment() -> dict[str, str]:
    """The caller may have found the packages through sys.path."""
    folders = (Path(sys.modules[name].__path__[0]).parent for name in _PACKAGES)
    paths = filter(None, [os.environ.get("PYTHONPATH"), *map(str, folders)])
    return os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(paths)}
