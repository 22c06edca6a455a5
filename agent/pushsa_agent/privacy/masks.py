"""One site's masks. Each pair of sites has a secret: one adds its mask, and one takes it off.

A fresh mask depends on a nonce from each of the two processes, the epoch and a counter. This
process's nonce is its own and its epochs only rise, so it never uses one twice.
"""

import io
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from nacl.bindings import crypto_box_beforenm
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from nacl.utils import randombytes_deterministic

from pushsa_agent.arrays import Floats, State
from pushsa_agent.digests import digest
from pushsa_agent.errors import InputError
from pushsa_agent.privacy import fixed_point

MIN_SITES = 3  # of two, each could take its own sums from the total
MIN_SAMPLES = 10  # for each entry of θ: smaller sums give rows away


class Masks:
    def __init__(self, agent: int, secret: bytes, public: Sequence[bytes], run: str) -> None:
        """The keys are raw X25519 ones. `run` is the same in every process of a deployment."""
        self._agent = agent
        self._pairs = {
            other: digest([b"pushsa masks ", run.encode()], crypto_box_beforenm(key, secret))
            for other, key in enumerate(public)
            if other != agent
        }
        self._box = SecretBox(digest([b"pushsa seal"], secret))
        self._epoch = 0
        self._fresh: dict[int, bytes] = {}
        self._uses = count()

    def begin(self, epoch: int, own_nonce: str, nonces: Sequence[str]) -> None:
        if epoch <= self._epoch:
            raise ValueError("an epoch was repeated")
        self._epoch, self._uses = epoch, count()
        for other, secret in self._pairs.items():
            low, high = (own_nonce, nonces[other])[:: 1 if self._agent < other else -1]
            self._fresh[other] = digest([repr((epoch, low, high)).encode()], secret)

    def _streams(
        self, secrets: dict[int, bytes], use: int, size: int
    ) -> Iterator[tuple[int, bytes]]:
        """For each other site, this one's sign and their common random bytes."""
        for other, secret in secrets.items():
            seed = digest([use.to_bytes(8, "little")], secret)
            yield (1 if self._agent < other else -1), randombytes_deterministic(size, seed)

    def hide(self, sums: State) -> State:
        """Alone, the result is uniformly random."""
        hidden = {}
        for name, array in sorted(sums.items()):
            integer, size = fixed_point.to_integer(array)
            for sign, stream in self._streams(self._fresh, next(self._uses), size):
                integer += sign * int.from_bytes(stream, "little")
            hidden[name] = np.frombuffer(fixed_point.to_bytes(integer, size), np.uint8)
            hidden[name + fixed_point.SHAPE] = np.array(np.shape(array), np.int64)
        return hidden

    def gaussian(self, shape: tuple[int, ...]) -> Floats:
        """It sums to zero over the sites. A part is fixed, so that averaging does not remove it."""
        size, mask = 16 * int(np.prod(shape)), np.zeros(shape)
        for secrets, use in ((self._pairs, 0), (self._fresh, next(self._uses))):
            for sign, stream in self._streams(secrets, use, size):
                # Box and Muller's transform, of uniform numbers in (0, 1).
                radius, angle = ((np.frombuffer(stream, "<u8") >> 12) + 0.5).reshape(
                    2, *shape
                ) / 2**52
                mask += sign * np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        return mask

    def seal(self, state: State) -> State:
        """For the collector to keep. Its size depends only on the arrays' shapes."""
        np.savez(file := io.BytesIO(), allow_pickle=False, **state)
        return {"sealed": np.frombuffer(self._box.encrypt(file.getvalue()), np.uint8)[None]}

    def unseal(self, state: State) -> State:
        if not state:
            return {}
        try:
            with np.load(io.BytesIO(self._box.decrypt(state["sealed"].tobytes()))) as arrays:
                return dict(arrays)
        except (CryptoError, KeyError):
            raise InputError(
                "the run's checkpoint was not sealed with this site's key. Use the key that it "
                "began with, or start a new run."
            ) from None
