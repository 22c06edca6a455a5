"""The array types that every layer shares, and the product that a round mostly uses."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core import multiarray
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Samples = NDArray[Any]

# What a part of a run needs in order to go on from a checkpoint.
State = dict[str, NDArray[Any]]

# Unlike BLAS, einsum rounds alike whatever the threads and the number of paths. On small arrays,
# half of np.einsum's time goes on reaching this C function.
einsum: Callable[..., Floats] = getattr(multiarray, "c_einsum", np.einsum)

NORMAL_QUANTILE = 1.9599639845400536  # for a 95% interval


def add_to(sums: State, more: State) -> None:
    sums |= {name: np.asarray(sums.get(name, 0) + array) for name, array in more.items()}


def ranges(starts: Integers, ends: Integers) -> Integers:
    """The numbers from each start up to its end, one range after another."""
    sizes = ends - starts
    numbers: Integers = np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes)
    return numbers
