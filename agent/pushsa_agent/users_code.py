"""Finding the user's own code from "module:name", and reporting its faults."""

import atexit
import gc
import importlib
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pushsa_agent.arrays import Floats
from pushsa_agent.digests import digest
from pushsa_agent.errors import InputError, suggestion

_OUR_FILES = re.compile(r"/pushsa(_agent)?/|importlib|contextlib")


class Code(NamedTuple):
    """A function or a class of the user's. On another host it is found again by its reference."""

    key: str  # of the experiment
    reference: str
    function: Callable[..., Any]


def shaped(
    result: ArrayLike, shape: tuple[int, ...], method: str, dtype: DTypeLike = float
) -> Floats:
    """A new array."""
    array = np.asarray(result).astype(dtype, casting="unsafe" if dtype is float else "same_kind")
    if array.shape != shape:
        raise ValueError(f"`{method}` returned the shape {array.shape}; it must be {shape}")
    return array


def resolve(reference: str, folder: Path, key: str) -> Callable[..., Any]:
    module_name, _, name = reference.partition(":")
    if module_name == "__main__" or "<" in name:
        raise InputError(
            f"`{key}` was defined in a notebook or a script, where `{name}` cannot be found again "
            "by name. To resume, call pushsa.resume(folder, experiment=…). For a new run, call "
            f"pushsa.run there, or move it to a module and set `{key}` to module:name."
        )
    atexit.unregister(gc.freeze)  # only the last collection closes the files that it leaves open
    file = source_file(reference, folder)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # for the module's own imports
    with users_code(f"importing {module_name} for `{key}`"):
        module = _import_file(file) if file else importlib.import_module(module_name)
    try:
        found: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        known = [each for each in vars(module) if not each.startswith("_")]
        raise InputError(
            f"`{key}`: the module {module_name} has no `{name}`. {suggestion(name, known)}"
        ) from None
    if not callable(found):
        raise InputError(f"`{key}`: {reference} is not a function or a class.")
    return found  # type: ignore[no-any-return]


def source_file(reference: str, folder: Path) -> Path | None:
    """The module's file, if it lies beside the experiment."""
    file = folder / (reference.partition(":")[0].removesuffix(".py").replace(".", "/") + ".py")
    return file if file.is_file() and not reference.startswith("pushsa.") else None


def name_of(code: Callable[..., Any]) -> str:
    module = sys.modules.get(code.__module__)
    module_name = getattr(module, "__pushsa_name__", code.__module__)
    return f"{module_name}:{getattr(code, '__qualname__', type(code).__name__)}"


def _import_file(file: Path) -> ModuleType:
    """Under a name of its own, so that two experiments can each have their rule.py."""
    source = file.read_bytes()
    name = f"_pushsa_{digest([bytes(file), source]).hex()[:16]}"
    if name not in sys.modules:
        sys.modules[name] = module = ModuleType(name)
        vars(module).update(__file__=str(file), __pushsa_name__=file.stem)
        try:
            exec(compile(source, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Report an exception in the user's code, before the run, as bad input."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not _OUR_FILES.search(frame.filename)]
        where = f" (line {own[-1].lineno} of {own[-1].filename})" if own else ""
        raise InputError(f"{doing} raised {type(error).__name__}: {error}{where}.") from error
