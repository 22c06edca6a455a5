"""Quantised messages with error feedback, after Koloskova, Stich and Jaggi, arXiv 1902.00340."""

from typing import Any

import numpy as np

import pushsa


class Quantised(pushsa.Rule):
    """For a fixed graph. An agent sends what its neighbours lack, so no error is lost."""

    vectorised = True

    def __init__(self, bits: int = 2, mixing: float = 0.2) -> None:
        self.places, self.levels, self.mixing = np.arange(bits), 2**bits, mixing

    def start(self, theta: Any) -> Any:
        return {"theta": theta, "known": 0 * theta, "around": 0 * theta, "graph": 0 * theta[:, 0]}

    def message(self, state: Any, drift: Any, step: float) -> Any:
        news = state["theta"] - state["known"]
        reach = (abs(news).max(axis=1, keepdims=True) + 1e-30).astype(np.float32)
        level = np.clip((news / reach + 1) * self.levels / 2, 0, self.levels - 1).astype(int)
        digits = (level[..., None] >> self.places & 1).reshape(len(news), -1)
        return {"reach": reach, "bits": np.packbits(digits, axis=1)}

    def read(self, message: Any, size: int) -> Any:
        digits = np.unpackbits(message["bits"], axis=-1, count=size * len(self.places))
        level = digits.reshape(*digits.shape[:-1], size, -1) @ 2**self.places
        return ((2 * level + 1) / self.levels - 1) * message["reach"]

    def combine(self, state: Any, messages: Any, weights: Any, drift: Any, step: float) -> Any:
        size, graph = state["theta"].shape[1], (weights * np.sqrt(self.senders + 2)).sum(axis=0)
        if self.round and abs(graph - state["graph"]).max() > 1e-12:
            raise ValueError("this rule needs a graph that does not change")
        known = state["known"] + self.read(self.sent, size)
        around = state["around"] + np.einsum("sp,spk->pk", weights, self.read(messages, size))
        theta = state["theta"] + step * drift(state["theta"]) + self.mixing * (around - known)
        return {"theta": theta, "known": known, "around": around, "graph": graph}
