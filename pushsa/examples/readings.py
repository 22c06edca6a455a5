"""More sensors for the bundled examples, with the noise of `models.sensors`."""

import numpy as np

from pushsa.examples.models import sensors
from pushsa_agent.arrays import State


def _reading(levels: list[float]) -> State:
    arrays = sensors()
    noise = arrays["b"][0] - arrays["b"][0].mean()
    return arrays | {"b": np.reshape(levels, (-1, 1, 1)) + noise}


def one_faulty() -> State:
    return _reading([1, 2, 3, 4, 5, 1000])


def sixteen_alike() -> State:
    return _reading([1] * 16)
