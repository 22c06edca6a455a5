"""Arrays as wide fixed-point numbers, in one integer that wraps, so that masks cancel exactly."""

import os
from collections.abc import Sequence

import numpy as np

from pushsa_agent.arrays import Floats, State

WIDTH = 64  # bytes for each number
_FRACTION_BITS, _MANTISSA_BITS = 256, 53
_LARGEST = 2.0**230  # which leaves room for the sum of a million agents


def to_integer(array: Floats) -> tuple[int, int]:
    """The integer, and its bytes. A last number counts the values that are too large."""
    values = np.ravel(array).astype(float)
    fits = abs(values) < _LARGEST
    values = np.append(np.where(fits, values, 0), float(not fits.all()))
    fractions, exponents = np.frexp(abs(values))
    shifts = exponents - _MANTISSA_BITS + _FRACTION_BITS
    rows = np.flatnonzero((values != 0) & (shifts >= 0))
    first, bits = np.divmod(shifts[rows], 8)
    mantissas = np.ldexp(fractions[rows], _MANTISSA_BITS + bits).astype("<u8")
    # Random bits go below a double's last one. Otherwise a total's would show its smallest term.
    noise = np.frombuffer(os.urandom(len(rows) * WIDTH), np.uint8).reshape(-1, WIDTH)
    mantissas |= noise[:, -1] & ((1 << bits) - 1).astype(np.uint8)
    slots = np.zeros((len(values), WIDTH), np.uint8)
    slots[rows] = noise * (np.arange(WIDTH) < first[:, None])
    slots[rows[:, None], first[:, None] + np.arange(8)] = mantissas[:, None].view(np.uint8)
    above, below = (_integer(slots * side[:, None]) for side in (values > 0, values < 0))
    return above - below, slots.size


def to_bytes(integer: int, size: int) -> bytes:
    return (integer & ((1 << 8 * size) - 1)).to_bytes(size, "little")


def _integer(array: np.ndarray) -> int:
    return int.from_bytes(array.tobytes(), "little")


def total(parts: Sequence[State]) -> State:
    """Of every site's masked sums. Each array is bytes, with its shape under a name of its own."""
    names = [name for name in parts[0] if not name.endswith(SHAPE)]
    return {name: _total([part[name] for part in parts], parts[0][name + SHAPE]) for name in names}


SHAPE = " shape"


def _total(parts: list[np.ndarray], shape: np.ndarray) -> Floats:
    size = len(parts[0])
    middle = np.zeros((size // WIDTH, WIDTH), np.uint8)
    middle[:, -1] = 0x80  # makes every number positive, so that none borrows from the next
    summed = to_bytes(sum(map(_integer, [middle, *parts])), size)
    words = np.frombuffer(summed, "<u4").reshape(-1, WIDTH // 4)
    is_negative = words[:, -1] < 2**31
    sizes = np.where(is_negative[:, None], ~words, words)
    sizes[:, -1] &= 2**31 - 1
    values = np.where(is_negative, -1, 1) * (
        sizes @ 2.0 ** (32 * np.arange(WIDTH // 4) - _FRACTION_BITS)
    )
    found: Floats = (values[:-1] if values[-1] < 0.5 else values[:-1] + np.inf).reshape(shape)
    return found
