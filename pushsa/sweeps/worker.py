"""A process that runs cells, one after another.

Its arguments are the descriptor of its connection to the pool, and the caller's `sys.path`. The end
of standard input, which also comes if the sweep is killed, stops the cell at a checkpoint.
"""

import os
import pickle
import shutil
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from pushsa import running
from pushsa.storage import disk
from pushsa_agent.errors import ClusterError, InputError
from pushsa_agent.protocol.messages import Outcome

STOP_TIMEOUT_S = 10.0
_QUIET = running.Display(report=False)


def run_cell(pickled_options: bytes, folder: Path) -> Outcome:
    try:
        experiment, on, skip_checks = pickle.loads(pickled_options)
        if (folder / "summary.json").exists():
            return running.resume_run(folder, on, {}, _QUIET, experiment)
        plan = running.prepare(experiment, on, skip_checks)
        shutil.rmtree(folder, ignore_errors=True)  # stopped before its first round
        with disk.writing(disk.TRY_AGAIN):
            folder.mkdir(parents=True)
        return running.start(plan, folder, on, _QUIET)
    except InputError as error:
        return Outcome("refused", str(error))
    except ClusterError as error:
        return Outcome("failed", str(error))
    except Exception:
        return Outcome("failed", traceback.format_exc())


def _stop_at_end_of_input() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_TIMEOUT_S)
    os._exit(1)  # the user's code is stuck


def main() -> None:
    connection, sys.path[:] = Connection(int(sys.argv[1])), sys.argv[2:]
    os.set_inheritable(connection.fileno(), False)  # a child holding it would hide a crash
    sys.stdout = sys.stderr  # line-buffered, as `_exit` flushes nothing
    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            connection.send(run_cell(*connection.recv()))
    os._exit(0)


if __name__ == "__main__":
    main()
