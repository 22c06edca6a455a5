"""The file that makes a process one member of a cluster: who it is, its secret key, addresses."""

import logging
import stat
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any

import zmq

from pushsa_agent.errors import InputError, blaming, suggestion
from pushsa_agent.protocol.members import COORDINATOR, SERVICES
from pushsa_agent.protocol.ports import LinkError
from pushsa_agent.readers.toml import read_toml
from pushsa_agent.transport import addresses
from pushsa_agent.transport.secure import Keys
from pushsa_agent.transport.sockets import ProcessConfig

log = logging.getLogger("pushsa")

_NUMBERS = ("agent", "schedule_port", "restarts")


@dataclass(frozen=True, kw_only=True)
class ProcessFile:
    role: str
    agent: int | None = None
    secret_key: str = field(default="", repr=False)  # empty where the site made its own
    coordinator: str
    listen: str = ""
    advertise: str = ""
    schedule_port: int = 0
    data: str = ""  # from this file's folder
    restarts: int | None = None  # given where an engine starts it, and nobody is watching
    health_file: str = ""  # touched while its loop turns
    # Of a site whose table the deployer read. The rows are here unless the site reads it too.
    rows_digest: str = ""
    rows: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if (self.role == "agent") != (self.agent is not None):
            raise InputError('`agent` and role = "agent" go together.')
        for key in ("coordinator", "listen", "advertise"):
            try:
                addresses.split(getattr(self, key))
            except LinkError as error:
                raise InputError(f"in `{key}`: {error}") from None
        if not all(addresses.split(self.coordinator)):
            raise InputError("`coordinator` needs both a host and a port, as in node1:7470.")

    @property
    def member(self) -> int:
        if self.agent is None:
            return next(member for member, role in SERVICES.items() if role == self.role)
        return self.agent

    def config(self, public_keys: dict[int, str]) -> ProcessConfig:
        if not self.secret_key:
            raise InputError("this site made its own key. Name that file in --key.")
        try:
            public_key = zmq.curve_public(self.secret_key.encode()).decode()
        except (ValueError, zmq.ZMQError):
            raise InputError("in `secret_key`: it is damaged. Copy the file again.") from None
        if public_keys.get(self.member) != public_key:
            raise InputError(
                "its key is not the one that the public folder lists for this process. Take both "
                "from one `pushsa deploy`, leave `role` and `agent` as they were written, and give "
                "--key only the key whose public half was deployed."
            )
        keys = Keys(public_keys, self.secret_key)
        return ProcessConfig(
            self.member, keys, self.coordinator, self._listen(), self.advertise, self.schedule_port
        )

    def _listen(self) -> str:
        host, port = addresses.split(self.listen)
        if self.member == COORDINATOR and not host:
            # Its own name may mean loopback on its own host, or a router that forwards the port.
            named = addresses.split(self.coordinator)[0]
            host = named if addresses.is_loopback(named) else addresses.ANY_HOST
        return f"{host}:{port}"


def read_process_file(path: Path, role: str, **overrides: str | None) -> ProcessFile:
    """`overrides` are keys of the file; those that are None are passed over."""
    with blaming(path):
        if not path.is_file():
            raise InputError(f"there is no such file. `pushsa deploy` writes the {role}'s.")
        values = read_toml(path)
        if "role" not in values:
            raise InputError(f"this is not a process's file. `pushsa deploy` writes the {role}'s.")
        has_secret = "secret_key" in values
        values |= {key: value for key, value in overrides.items() if value is not None}
        _require_known_keys(values)
        if values["role"] != role:
            raise InputError(f"this file is for `pushsa {values['role']}`.")
        process = ProcessFile(**values)
    if has_secret and path.stat().st_mode & stat.S_IROTH:
        log.warning("Every user here can read the secret key in %s. Use chmod 600.", path)
    return process


def _require_known_keys(values: dict[str, Any]) -> None:
    defaults = {each.name: each.default for each in fields(ProcessFile)}
    for key, value in values.items():
        if key not in defaults:
            raise InputError(f"unknown key `{key}`. {suggestion(key, defaults)}")
        if key not in _NUMBERS and not isinstance(value, str):
            raise InputError(f"`{key}` must be text, in quotes.")
        if key in _NUMBERS and not (isinstance(value, int) and 0 <= value <= 65_535):
            raise InputError(f"`{key}` must be a whole number from 0 to 65535.")
    for key, default in defaults.items():
        if default is MISSING and key not in values:
            raise InputError(f"`{key}` is missing. Copy the file again.")
