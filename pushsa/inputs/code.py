"""The user's own code, as an experiment names it and as other processes get it."""

import sys
from collections.abc import Callable
from pathlib import Path
from pickle import PicklingError
from typing import Any

import cloudpickle

from pushsa_agent.errors import InputError
from pushsa_agent.users_code import Code, name_of, resolve
from pushsa_coordinator.launch.pickling import pickled


def load_code(given: str | Callable[..., Any], folder: Path, key: str) -> Code:
    if not isinstance(given, str):
        return Code(key, name_of(given), given)
    function = resolve(given, folder, key)
    for name, module in list(sys.modules.items()):
        if name.startswith("_pushsa_"):  # no other process could import it by that name
            cloudpickle.register_pickle_by_value(module)
    return Code(key, given, function)


def sendable(value: Any) -> bytes:
    try:
        return pickled(value)
    except (TypeError, PicklingError) as error:
        raise InputError(
            f"the experiment cannot be sent to another process: {error}. Open files, locks and "
            "connections inside the functions that use them."
        ) from None
