"""One deployed process: reading its files, taking its seat, and saying how it ended."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pushsa.deployment.process_file import read_process_file
from pushsa.deployment.public import PUBLIC, Public, read_public
from pushsa_agent.errors import ClusterError, DivergedError, InputError, blaming
from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.protocol.ports import LinkError, Role
from pushsa_agent.transport.process import serve
from pushsa_agent.transport.sockets import ProcessConfig

FilePath = str | os.PathLike[str]

_GO_ON = "To go on from the last checkpoint, start every process again as before."


@dataclass(frozen=True)
class Node:
    file: Path
    public: Public
    seat: ProcessConfig
    data: Path | None

    @classmethod
    def read(
        cls, file: FilePath, role: str, data: FilePath | None = None, **addresses: str | None
    ) -> Self:
        """What is given here takes the place of the file's own keys."""
        file, data = Path(file), data and Path(data).expanduser().absolute()
        process = read_process_file(file, role, data=data, **addresses)
        public = read_public(file.parent / PUBLIC)
        with blaming(file):
            return cls(file, public, process.seat(public.keys), process.data)

    def serve(
        self, new_role: Callable[[Context], Role], on_tick: Callable[[], None] = lambda: None
    ) -> Outcome:
        def abandoned() -> bool:
            on_tick()
            return False

        try:
            return serve(new_role, self.public.cluster, self.seat, abandoned)
        except LinkError as error:
            raise ClusterError(str(error)) from None


def raise_unless_finished(outcome: Outcome) -> None:
    match outcome.status:
        case "refused":
            raise InputError(outcome.reason)  # which tells an engine that a restart cannot help
        case "diverged":
            raise DivergedError(outcome.reason)
        case "failed":
            raise ClusterError(outcome.reason)
        case "interrupted" | "left":
            raise KeyboardInterrupt(f"{outcome.reason} {_GO_ON}")
