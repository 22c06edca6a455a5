"""One deployed process: reading its files, running its role, and saying how it ended."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pushsa_agent import limits
from pushsa_agent.errors import ClusterError, DivergedError, InputError, blaming
from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.members import ORACLE
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.protocol.ports import LinkError, Role, Timing
from pushsa_agent.protocol.quitting import quitting_role
from pushsa_agent.site.keys import read_key
from pushsa_agent.site.manifest import PUBLIC, Manifest, read_manifest
from pushsa_agent.site.process_file import ProcessFile, read_process_file
from pushsa_agent.transport.process import CALLED_OFF, serve
from pushsa_agent.transport.sockets import ClusterConfig, ProcessConfig

log = logging.getLogger("pushsa")

FilePath = str | os.PathLike[str]

STANDARD_INPUT = "-"
_GO_ON = "To go on from the last checkpoint, start every process again as before."


@dataclass(frozen=True)
class Node:
    file: Path
    process: ProcessFile
    manifest: Manifest
    config: ProcessConfig

    @classmethod
    def read(
        cls,
        file: FilePath,
        role: str,
        data: FilePath | None = None,
        key: FilePath | None = None,
        **addresses: str | None,
    ) -> Self:
        """What is given here takes the place of the file's own keys."""
        file, data = Path(file), os.fspath(data) if data else None
        if data and data != STANDARD_INPUT:
            data = str(Path(data).expanduser().absolute())
        secret = read_key(Path(key).expanduser(), ".key") if key else None
        process = read_process_file(file, role, data=data, secret_key=secret, **addresses)
        manifest = read_manifest(file.parent / PUBLIC)
        with blaming(file):
            return cls(file, process, manifest, process.config(manifest.keys))

    @property
    def public(self) -> Path:
        return self.file.parent / PUBLIC

    @property
    def data(self) -> Path | None:
        name = self.process.data
        return (self.file.parent / Path(name).expanduser()).resolve() if name else None

    def successor(self) -> Self | None:
        """The same process in a public folder that has been replaced, once that is whole."""
        try:
            manifest = read_manifest(self.public)
            if manifest == self.manifest or manifest.changed_file(self.public):
                return None
            return replace(self, manifest=manifest, config=self.process.config(manifest.keys))
        except InputError:
            return None

    def serve(
        self,
        cluster: ClusterConfig,
        new_role: Callable[[Context], Role],
        on_tick: Callable[[], None] = lambda: None,
        *,
        follows_folder: bool = False,
    ) -> Outcome:
        """One that follows the public folder gives CALLED_OFF as soon as it has a successor."""
        follows_folder, look_at = follows_folder and cluster.may_change, 0.0
        config = replace(self.config, agents=len(cluster.agent_names) * follows_folder)

        def should_leave() -> bool:
            nonlocal look_at
            on_tick()
            if time.monotonic() < look_at:
                return False
            look_at = time.monotonic() + cluster.timing.heartbeat_s
            if self.process.health_file:
                with suppress(OSError):
                    Path(self.process.health_file).touch()
            return follows_folder and self.successor() is not None

        try:
            outcome = serve(new_role, cluster, config, should_leave)
        except LinkError as error:
            raise ClusterError(str(error)) from None
        if outcome.status == "refused":  # so the coordinator answers at once, or has ended too
            self.quit(4 * cluster.timing.heartbeat_s)
        return outcome

    def quit(self, patience_s: float) -> None:
        """Under an engine, have the run end. By hand, it waits for the fault to be mended."""
        if self.process.restarts is None:
            return
        keys, timing = self.manifest.keys, Timing(timeout_s=patience_s, join_timeout_s=patience_s)
        names = [str(member) for member in sorted(keys) if member >= 0]
        cluster = ClusterConfig(names, "", timing, limits.MESSAGE_BYTES, 0, False, ORACLE in keys)
        with suppress(LinkError):
            serve(quitting_role, cluster, replace(self.config, advertise=""))

    def serve_each(self, serve_one: Callable[["Node"], Outcome]) -> Outcome:
        """As this node, and then as each of its successors."""
        node = self
        while (outcome := serve_one(node)) is CALLED_OFF:
            log.info("The public folder has changed. Reading it again.")
            node = node.successor() or node
        return outcome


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
