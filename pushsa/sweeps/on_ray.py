"""Runs cells as Ray tasks. A cell's files travel with it, so only this machine needs the folder."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray

from pushsa.storage import disk
from pushsa.sweeps.pool import POLL_S, Job, Outcomes
from pushsa.sweeps.worker import run_cell
from pushsa_agent.protocol.messages import Outcome

Files = dict[str, bytes]


def run_on_ray(jobs: Iterator[Job], count: int | None) -> Outcomes:
    """As `run_locally`. A cell that is cancelled leaves nothing, and later begins again."""
    task = ray.remote(num_cpus=1)(_task)
    pending: dict[Any, Path] = {}
    try:
        while True:
            # Twice the cores leaves tasks waiting, which makes an autoscaling cluster grow.
            most = count or 2 * max(1, int(ray.cluster_resources().get("CPU", 1)))
            while len(pending) < most and (job := next(jobs, None)):
                pending[task.remote(job[0], _pack(job[1]))] = job[1]
            if not pending:
                return
            ready = ray.wait(list(pending), timeout=POLL_S)[0]
            ended = {pending.pop(reference): reference for reference in ready}
            yield {folder: _collect(reference, folder) for folder, reference in ended.items()}
    finally:
        for reference in pending:
            ray.cancel(reference, force=True)


def _task(pickled_options: bytes, files: Files) -> tuple[Outcome, Files]:
    os.environ["NUMBA_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory(prefix="pushsa-") as scratch:
        _unpack(files, folder := Path(scratch, "cell"))
        return run_cell(pickled_options, folder), _pack(folder)


def _collect(reference: Any, folder: Path) -> Outcome:
    try:
        answer: tuple[Outcome, Files] = ray.get(reference)
    except ray.exceptions.RayError as error:
        return Outcome("failed", f"Its Ray task failed: {error}")
    _unpack(answer[1], folder)
    return answer[0]


def _pack(folder: Path) -> Files:
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@disk.writing(disk.TRY_AGAIN)
def _unpack(files: Files, folder: Path) -> None:
    # In case this is cut short: the checkpoint after its journal, and the summary last.
    for name in sorted(files, key=lambda name: (name == "summary.json", name == "checkpoint.npz")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with disk.replacing(folder / name) as file:
            file.write(files[name])
