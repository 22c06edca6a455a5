"""--to slurm: one job whose tasks are the processes, on a file system that the nodes share."""

import shlex
from pathlib import Path

from pushsa.deployment.placement import DEFAULT_PORT, Placement

_SCRIPT = """\
#!/bin/bash
#SBATCH --job-name={name}
#SBATCH --ntasks={tasks}
#SBATCH --signal=TERM@30

# Give sbatch your site's options, such as --partition and --time. If the job is stopped, submit
# it again: it goes on from the last checkpoint.
cluster={folder}
results=${{1:-$cluster/results}}

# This script runs on the first node, as does task 0, the coordinator.
coordinator=$(hostname):{port}
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# A task restarts its own process, and the processes end each other.
exec srun --label --wait=0 --kill-on-bad-exit=0 --distribution=block \\
    pushsa rank "$cluster" --out "$results" --coordinator "$coordinator"{consent}
"""


def write(placement: Placement, folder: Path) -> list[str]:
    # Jobs that share a node must not share a port.
    is_free = placement.coordinator_port == DEFAULT_PORT and not placement.first_port
    script = folder / "run.sbatch"
    text = _SCRIPT.format(
        name=placement.name,
        tasks=len(placement.members),
        folder=shlex.quote(str(folder.resolve())),
        port="$((20000 + SLURM_JOB_ID % 10000))" if is_free else placement.coordinator_port,
        consent=" --unmasked" * placement.unmasked,
    )
    script.write_text(text, encoding="utf-8")
    return [
        "With `pushsa` on the PATH of every node:",
        f"  sbatch {shlex.quote(str(script))}",
        f"The results will be in {folder / 'results'}.",
    ]
