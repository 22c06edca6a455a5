"""Push-SA on masked drifts: sum a large batch, take one masked step, and mix the masks away.

Stretches take turns. One has samples and no step, and the next a step and no samples. The gain
makes the agents' mean θ follow the estimate. docs/privacy.md has the method.
"""

import numpy as np

from pushsa_agent.arrays import Floats, State, einsum
from pushsa_agent.errors import InputError
from pushsa_agent.learning.learner import Learning, Reading
from pushsa_agent.learning.online import OnlineLearner, times
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.privacy.masks import MIN_SAMPLES, Masks

MASK_SIZE = 1_000  # times the spread of one sample's drift


class MaskedLearner(OnlineLearner):
    def __init__(self, learning: Learning, agents: range, masks: Masks) -> None:
        super().__init__(learning, agents)
        self._masks, self._is_mixing = masks, False
        self._sums["step"] = np.zeros_like(self._sums["drift"])  # until it is taken
        self._sums["spread"] = np.zeros_like(self._sums["jacobian"])

    def tune(self, stretch: Stretch, round: int, tuning: State) -> None:
        samples, size = stretch.end_sample - stretch.first_sample, self._learning.initial.shape[1]
        if 0 < samples < MIN_SAMPLES * size or stretch.blocks > 1:
            raise InputError(
                f"under masks a site sums {MIN_SAMPLES * size:,} samples or more at a time."
            )
        self._is_mixing, self._samples = samples == 0, stretch.end_sample
        super().tune(stretch, round, tuning)

    def _begin_stretch(self, given: State, last_samples: int) -> None:
        if not self._is_mixing:
            return
        summed_at, theta = self._reference - given["shift"], self.algorithm.theta(self.state)
        drift = self._sums["drift"] - times(self._sums["jacobian"], theta - summed_at)
        mask = MASK_SIZE * last_samples * times(given["spread"], self._masks.gaussian(theta.shape))
        self._take_out_pull(given, last_samples)
        self._sums["step"] = times(self._gain, drift + mask) / self._samples

    def send(self, batch: object, step: float) -> State:
        """The steps that the coordinator publishes count for nothing: they could weaken a mask."""
        if not self._is_mixing:
            self.drift.observe(batch)
            each = self._add_up(self._reference)[0]
            self._sums["spread"] += einsum("pbk,pbl->pkl", self._counted(each), each)
        self._context.step = 1.0
        self.state, payload = self.algorithm.send(self.state, self._context)
        return payload

    def _tuned_drift(self, theta: Floats) -> Floats:
        step, self._sums["step"] = self._sums["step"], np.zeros_like(theta)
        return step

    def sums(self) -> State:
        if self._is_mixing:
            return {"mixed": np.ones(1)}
        return {
            name: self._sums[name][None]
            for name in ("jacobian", "drift", "remainder", "squares", "fourths", "spread")
        }

    def public_reading(self) -> Reading:
        """The agent's own θ stays here, and the common one stands in for it."""
        common = self._reference[None]
        return self.reading()._replace(theta=common, total=0 * common)
