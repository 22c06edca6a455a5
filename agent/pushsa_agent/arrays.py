"""The array types that every layer shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Samples = NDArray[Any]

# What a part of a run needs in order to go on from a checkpoint.
State = dict[str, NDArray[Any]]
