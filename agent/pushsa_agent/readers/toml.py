"""TOML, from a file or a command line."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pushsa_agent.errors import InputError, blaming
from pushsa_agent.readers.files import read_text

_T = TypeVar("_T")

_NESTING = (dict, list, tuple)
_MAX_DEPTH = 20
_TOO_DEEP = f"lists or tables are nested more than {_MAX_DEPTH} deep. No key takes such a value."


def read_toml(path: Path) -> dict[str, Any]:
    with blaming(path):
        try:
            return _parse_toml(read_text(path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"this is not valid TOML: {error}. Text goes in quotes, with / in paths."
            ) from None


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return shallow(tomllib.loads(text))
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except (tomllib.TOMLDecodeError, InputError):
        raise
    except ValueError:  # Python's limit on the digits of an integer
        raise InputError("a whole number has thousands of digits. No key takes one.") from None


def shallow(values: _T) -> _T:
    """Refuse a depth at which the code that walks over values would run out of stack."""
    level: list[Any] = [values]
    for _ in range(_MAX_DEPTH):
        contents = (each.values() if isinstance(each, Mapping) else each for each in level)
        level = [item for each in contents for item in each if isinstance(item, _NESTING)]
        if not level:
            return values
    raise InputError(_TOO_DEEP)


def parse_value(text: str) -> Any:
    """A TOML value; as the shell strips quotes, anything else is text or a list of texts."""
    try:
        return _parse_toml(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            if text.count("[") > _MAX_DEPTH:
                raise InputError(_TOO_DEEP) from None
            return [parse_value(item.strip()) for item in text[1:-1].split(",")]
        return text
