"""The file that makes a process one member of a cluster: who it is, its secret key, addresses."""

import logging
import os
import stat
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
import zmq
from pydantic import AfterValidator, Field, ValidationError, model_validator

from pushsa.inputs.loading import explain, read_toml
from pushsa.inputs.schema import File, Section
from pushsa_agent.errors import InputError
from pushsa_agent.protocol.members import COORDINATOR, SERVICES
from pushsa_agent.protocol.ports import LinkError
from pushsa_agent.transport import addresses
from pushsa_agent.transport.secure import Keys
from pushsa_agent.transport.sockets import ProcessConfig

log = logging.getLogger("pushsa")

_HEADER = "# Holds a secret key. Give it to this process's host alone, beside the public folder.\n"


def _check_address(address: str) -> str:
    try:
        addresses.split(address)
    except LinkError as error:
        raise ValueError(str(error)) from None
    return address


def _check_key(key: str) -> str:
    try:
        zmq.curve_public(key.encode())
    except (ValueError, zmq.ZMQError):
        raise ValueError("it is damaged. Copy the file again") from None
    return key


Address = Annotated[str, AfterValidator(_check_address)]


class ProcessFile(Section):
    role: Literal["coordinator", "oracle", "collector", "agent"]
    agent: Annotated[int, Field(ge=0)] | None = None
    secret_key: Annotated[str, AfterValidator(_check_key), Field(repr=False)]
    coordinator: Address
    listen: Address = ""
    advertise: Address = ""
    schedule_port: Annotated[int, Field(ge=0, le=65_535)] = 0
    data: File = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.role == "agent") != (self.agent is not None):
            raise ValueError('`agent` and role = "agent" go together')
        if not all(addresses.split(self.coordinator)):
            raise ValueError("`coordinator` needs both a host and a port, as in node1:7470")
        return self

    @property
    def member(self) -> int:
        if self.agent is None:
            return next(member for member, role in SERVICES.items() if role == self.role)
        return self.agent

    def seat(self, public_keys: dict[int, str]) -> ProcessConfig:
        if public_keys.get(self.member) != zmq.curve_public(self.secret_key.encode()).decode():
            raise InputError(
                "its key is not the one that the public folder lists for this process. Take both "
                "from one `pushsa deploy`, and leave `role` and `agent` as they were written."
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


def read_process_file(path: Path, role: str, **overrides: Any) -> ProcessFile:
    """`overrides` are keys of the file; those that are None are passed over."""
    if not path.is_file():
        raise InputError(f"there is no such file. `pushsa deploy` writes the {role}'s.", path)
    values = read_toml(path)
    if "secret_key" not in values:
        raise InputError(
            f"this is not a process's file. `pushsa deploy` writes the {role}'s.", path
        )
    values |= {key: value for key, value in overrides.items() if value is not None}
    try:
        process = ProcessFile.model_validate(values, context=path.parent)
    except ValidationError as error:
        raise InputError(explain(error), path) from None
    if process.role != role:
        raise InputError(f"this file is for `pushsa {process.role}`.", path)
    if path.stat().st_mode & stat.S_IROTH:
        log.warning("Every user here can read the secret key in %s. Use chmod 600.", path)
    return process


def process_text(process: ProcessFile) -> str:
    return _HEADER + tomli_w.dumps(process.model_dump(mode="json", exclude_defaults=True))


def write_secret(path: Path, text: str) -> None:
    """No other user can read the file at any moment."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
