"""Pickling jobs for child processes, including functions defined in a notebook."""

import marshal
from types import CodeType, SimpleNamespace
from typing import Any

import cloudpickle


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle blanks the file's name, which the user needs in a traceback.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def pickled(*values: Any) -> bytes:
    """One after another, so that reading the first can prepare for the next."""
    return b"".join(pickled_in_pieces(*values))


def pickled_in_pieces(*values: Any) -> list[bytes]:
    """These refer to large arrays, and do not copy them."""
    pieces: list[bytes] = []
    for value in values:
        _Pickler(SimpleNamespace(write=pieces.append)).dump(value)
    return pieces
