"""Compiling a plain function, and those that it calls, with Numba."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba

from pushsa.engines import lanes

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Nothing here allocates, so counting references (_nrt) would be pure cost.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_inlined: set[Callable[..., Any]] = set()


def inlined(function: _Function) -> _Function:
    """Compile it only within its caller. For a short one with large arguments, that is quicker."""
    _inlined.add(function)
    return function


def compiled(function: _Function, **constants: int) -> _Function:
    """`constants` replace globals of those names, so the compiler drops what they rule out."""
    return _compiled(function, tuple(constants.items()))  # type: ignore[no-any-return]


@cache
def _compiled(function: FunctionType, constants: tuple[tuple[str, int], ...]) -> Any:
    given, files = dict(constants), {__file__, lanes.__file__}
    bound = _bound(function, given | lanes.of_width(given.get("LANES", lanes.LANES)), files)
    # Numba's cache would miss a change in a constant, or in another file.
    sources = (Path(file).read_bytes() for file in sorted(files))
    bound.__qualname__ += f"_{zlib.crc32(b''.join([repr(constants).encode(), *sources])):x}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(bound)
    except RuntimeError:  # no folder to cache in, as in a read-only container
        return numba.njit(**_OPTIONS)(bound)


def _bound(function: FunctionType, constants: dict[str, Any], files: set[str]) -> FunctionType:
    code, scope = function.__code__, function.__globals__ | constants
    files.add(code.co_filename)
    for name in code.co_names:
        if isinstance(called := scope.get(name), FunctionType):
            inline = "always" if called in _inlined else "never"
            inner = numba.njit(no_cpython_wrapper=True, forceinline=True, inline=inline, **_OPTIONS)
            scope[name] = inner(_bound(called, constants, files))
    return FunctionType(code, scope)
