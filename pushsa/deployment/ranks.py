"""Finding which member a process is, from the rank that mpirun or srun gave it."""

import os
from pathlib import Path

from pushsa_agent.errors import InputError
from pushsa_agent.protocol.members import ORACLE, everyone
from pushsa_agent.site.manifest import PUBLIC, read_manifest

# mpirun comes first: inside a Slurm job, its processes inherit Slurm's variables too.
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "mpirun -n"),
    ("PMI_RANK", "PMI_SIZE", "mpiexec -n"),  # MPICH and Intel MPI
    ("SLURM_PROCID", "SLURM_NTASKS", "srun -n"),
)


def member_of_rank(folder: Path) -> int:
    keys = read_manifest(folder / PUBLIC).keys
    members = everyone(agents := max(keys) + 1, ORACLE in keys)
    needed, services = len(members), "three" if ORACLE in keys else "two"
    for rank, size, launcher in _VARIABLES:
        if rank not in os.environ:
            continue
        ranks = {str(number): member for number, member in enumerate(members)}
        if os.environ.get(size, str(needed)) != str(needed) or os.environ[rank] not in ranks:
            raise InputError(
                f"this cluster has {needed} processes: {services} services and {agents} agents. "
                f"Start it with {launcher} {needed}.",
                folder,
            )
        return ranks[os.environ[rank]]
    raise InputError(
        "none of OMPI_COMM_WORLD_RANK, PMI_RANK and SLURM_PROCID is set. Start this command with "
        f"mpirun -n {needed} or srun -n {needed}."
    )
