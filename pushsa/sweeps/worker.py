"""A process that runs cells, one after another.

Orders come on standard input, and each is answered by a line of JSON on standard output. The end
of the input, which also comes if the sweep is killed, stops the cell at a checkpoint.
"""

import json
import os
import pickle
import shutil
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from pushsa import running
from pushsa.inputs.schema import Experiment
from pushsa.storage import disk
from pushsa_agent.errors import ClusterError, InputError
from pushsa_agent.protocol.messages import Outcome

GRACE_S = 10.0


class Order(NamedTuple):
    experiment: Experiment
    on: str
    skip_checks: bool


def run_cell(pickled_order: bytes, folder: Path) -> Outcome:
    try:
        experiment, on, skip_checks = pickle.loads(pickled_order)
        if (folder / "summary.json").exists():
            return running.resume_run(
                folder, on, {}, progress=False, report=False, given=experiment
            )
        plan = running.prepare(experiment, on, skip_checks)
        shutil.rmtree(folder, ignore_errors=True)  # stopped before its first round
        with disk.writing(disk.TRY_AGAIN):
            folder.mkdir(parents=True)
        return running.start(plan, folder, on, progress=False, report=False)
    except InputError as error:
        return Outcome("refused", str(error))
    except ClusterError as error:
        return Outcome("failed", str(error))
    except Exception:
        return Outcome("failed", traceback.format_exc())


def _listen(orders: SimpleQueue[tuple[bytes, Path] | None]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            orders.put(pickle.load(sys.stdin.buffer))
    orders.put(None)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_S)
    os._exit(1)  # the user's code does not come back


def main() -> None:
    answers = os.dup(1)
    os.dup2(2, 1)  # whatever the user's code prints must not pass for an answer
    sys.stdout = sys.stderr
    sys.path[:] = json.loads(sys.argv[1])
    orders: SimpleQueue[tuple[bytes, Path] | None] = SimpleQueue()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    with suppress(BrokenPipeError), os.fdopen(answers, "w") as file:
        while order := orders.get():
            print(json.dumps(run_cell(*order)), file=file, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
