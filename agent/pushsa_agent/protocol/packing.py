"""A payload as bytes: its arrays, flat, one after another."""

from itertools import accumulate

import numpy as np

from pushsa_agent.arrays import Floats, Integers, einsum
from pushsa_agent.learning.algorithm import Inbox, Payload
from pushsa_agent.learning.divergence import CEILING, is_sane

_ONE_THREAD_VALUES = 512  # BLAS is quicker, but its threads would change the rounding


class Packing(Inbox):
    """Packs what an agent sends, and is its inbox. One serves all rounds, as making one is slow."""

    is_sane = staticmethod(is_sane)

    def __init__(self, blank: Payload) -> None:
        self._shapes = {name: array.shape for name, array in blank.items()}
        *self._cuts, values = accumulate(array.size for array in blank.values())
        self.size = 8 * values
        self._bytes = memoryview(b"")
        self._sum, self._last_sum = ((flat, self._named(flat)) for flat in np.empty((2, values)))

    def _named(self, flat: Floats) -> Payload:
        """Views that split the last axis."""
        parts = zip(self._shapes.items(), np.split(flat, self._cuts, axis=-1), strict=True)
        return {name: part.reshape(*flat.shape[:-1], *shape) for (name, shape), part in parts}

    def pack(self, payload: Payload) -> bytes:
        packed = b""
        for name in self._shapes:
            packed += payload[name].tobytes()
        return packed

    def values(self, packed: bytes) -> Floats:
        return np.frombuffer(packed)

    def inbox(self, joined: bytes, senders: list[int], weights: Floats) -> Inbox:
        """Of packed payloads, one after another."""
        if len(joined) != len(self._bytes):  # copying into an array is quicker than making one
            self._rows = np.empty((len(weights), self.size // 8))
            self._bytes = self._rows.data.cast("B")
        self._bytes[:] = joined
        self._senders, self._weights = senders, weights
        self._sum, self._last_sum = self._last_sum, self._sum
        return self

    def weighted_sum(self) -> Payload:
        flat, named = self._sum
        if len(flat) <= _ONE_THREAD_VALUES:
            self._weights.dot(self._rows, flat)
        else:
            einsum("j,jn->n", self._weights, self._rows, out=flat)
        return named

    def payloads(self) -> Payload:
        return self._named(self._rows.copy())

    def weights(self) -> Floats:
        return self._weights[:, None]

    def senders(self) -> Integers:
        return np.array(self._senders)[:, None]


class TypedPacking(Packing):
    """For a payload that is not all doubles."""

    def __init__(self, blank: Payload) -> None:
        self._shapes = {name: array.shape for name, array in blank.items()}
        self._record = np.dtype([(name, array.dtype, array.shape) for name, array in blank.items()])
        self.size = self._record.itemsize

    def is_sane(self, packed: bytes) -> bool:  # type: ignore[override]
        return bool(abs(self.values(packed)).max(initial=0) < CEILING)

    def values(self, packed: bytes) -> Floats:
        records = np.frombuffer(packed, self._record)
        return np.concatenate([records[name] for name in self._shapes], axis=None, dtype=float)

    def inbox(self, joined: bytes, senders: list[int], weights: Floats) -> Inbox:
        self._records, self._senders, self._weights = (
            np.frombuffer(joined, self._record),
            senders,
            weights,
        )
        return self

    def weighted_sum(self) -> Payload:
        return {
            name: einsum("j,j...->...", self._weights, self._records[name]) for name in self._shapes
        }

    def payloads(self) -> Payload:
        return {name: self._records[name].copy() for name in self._shapes}


def packing_for(blank: Payload) -> Packing:
    is_plain = all(array.dtype == np.float64 for array in blank.values())
    return Packing(blank) if is_plain else TypedPacking(blank)


class Alone(Inbox):
    """The inbox of a round in which an agent hears only itself, and keeps all that it has."""

    def __init__(self, agent: int) -> None:
        self.payload: Payload = {}
        self._agent = agent

    def weighted_sum(self) -> Payload:
        return self.payload

    def payloads(self) -> Payload:
        return {name: array[None] for name, array in self.payload.items()}

    def weights(self) -> Floats:
        return np.ones((1, 1))

    def senders(self) -> Integers:
        return np.array([[self._agent]])
