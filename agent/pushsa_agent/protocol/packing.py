"""A payload as bytes: its arrays, flat, one after another."""

from itertools import accumulate

import numpy as np

from pushsa_agent.arrays import Floats, einsum
from pushsa_agent.learning.algorithm import Inbox, Payload


class Packing(Inbox):
    """Packs what an agent sends, and is its inbox. One serves all rounds, as making one is slow."""

    def __init__(self, blank: Payload) -> None:
        *starts, self.size = accumulate((array.nbytes for array in blank.values()), initial=0)
        self._fields = [
            (name, array.shape, start)
            for (name, array), start in zip(blank.items(), starts, strict=True)
        ]

    def pack(self, payload: Payload) -> bytes:
        packed = b""
        for name, _, _ in self._fields:
            packed += payload[name].tobytes()
        return packed

    def inbox(self, joined: bytes | bytearray, weights: Floats) -> Inbox:
        """Of packed payloads, one after another."""
        self._rows = np.ndarray((len(weights), self.size // 8), float, joined)
        self._weights = weights
        return self

    def weighted_sum(self) -> Payload:
        packed, payload = einsum("j,jn->n", self._weights, self._rows), {}
        for name, shape, start in self._fields:
            payload[name] = np.ndarray(shape, float, packed, start)
        return payload

    def payloads(self) -> Payload:
        columns = np.hsplit(self._rows, [start // 8 for _, _, start in self._fields[1:]])
        fields = zip(self._fields, columns, strict=True)
        return {name: part.reshape(len(part), *shape) for (name, shape, _), part in fields}

    def weights(self) -> Floats:
        return self._weights[:, None]
