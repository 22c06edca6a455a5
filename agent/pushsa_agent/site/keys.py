"""A site's own key: making it, reading it, and the fingerprint of all sites' keys."""

import os
from pathlib import Path

import zmq
from zmq.utils import z85

from pushsa_agent.digests import digest
from pushsa_agent.errors import InputError
from pushsa_agent.readers.files import read_text

_KEY_CHARACTERS = 40
_HEADERS = {".key": "pushsa secret key", ".pub": "pushsa public key"}


def write_keys(name: str, folder: Path) -> list[Path]:
    if not name or name != Path(name).name:
        raise InputError(
            f"{name!r} cannot name a file. Give the site's name, and its folder in --out."
        )
    public, secret = zmq.curve_keypair()
    keys = {folder / f"{name}.key": (secret, 0o600), folder / f"{name}.pub": (public, 0o644)}
    if taken := [path for path in keys if path.exists()]:
        raise InputError("this key exists already. Use it, or choose another --out.", taken[0])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, (key, mode) in keys.items():
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as file:
                file.write(f"{_HEADERS[path.suffix]}\n{key.decode()}\n")
    except OSError as error:
        raise InputError(f"cannot write the key ({error.strerror}).", folder) from None
    return list(keys)


def read_key(path: Path, suffix: str) -> str:
    """`suffix` says which half is wanted. The file's first line says which it holds."""
    match [line.strip() for line in read_text(path).strip().splitlines()]:
        case [header, key] if (
            header == _HEADERS[suffix]
            and len(key) == _KEY_CHARACTERS
            and {*key.encode()} <= {*z85.Z85CHARS}
        ):
            return key
    raise InputError(f"this is not a {suffix} file from `pushsa keygen`.", path)


def fingerprint(names: list[str], public_keys: dict[int, str]) -> str:
    listed = repr([(name, public_keys[agent]) for agent, name in enumerate(names)])
    return digest([listed.encode()])[:16].hex(" ", 2)
