"""The step for an experiment that gives none, and the rounds that it needs.

With the gain G = −A⁻¹ the mean matrix is −I, and α_t = c / (t + c t₀) is stable once t₀ covers the
hardest kick of one sample and the memory of the chain. docs/theory.md gives the reasoning.
"""

import math
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from pushsa.errors import InputError
from pushsa.experiments.schema import Step
from pushsa.networks.topology import Cycle
from pushsa.setting import Setting
from pushsa.theory.heterogeneity import disagreement_bias
from pushsa_agent.arrays import Floats

SETTLING = 20  # a run needs this many times t₀
_SPEEDS = (1, 2, 3, 4)  # the values of c
_EXPLICIT_DIMENSION = 16
# An estimate this close, relative to where it started, is near enough even if noise is smaller.
_NEGLIGIBLE = 1e-4


class DefaultStep:
    def __init__(self, setting: Setting) -> None:
        equation = setting.equation
        if equation is None or equation.white_model is None:
            raise InputError(
                "pushsa cannot choose a step, as it has no table of A(x) for this problem. Add a "
                "[step], such as size = 0.01 for a constant one."
            )
        if equation.white_gain is None:
            raise InputError("A is singular, so there is no default step. Add a [step].")
        self._setting, self._say = setting, setting.say
        self._model, self._gain = equation.white_model, equation.white_gain
        self._limit = self._gain @ equation.white_offset
        start = np.linalg.solve(equation.basis, setting.initial.mean(axis=0))
        self._distance = self._limit - start

    def _fluctuation(self, vector: Floats) -> Floats:
        """B(x) v by sample, where B = I + G A(x) has mean zero."""
        return vector + self._model.times(self._say, vector) @ self._gain.T

    def _memory_times(self, vector: Floats) -> Floats:
        """Σ_k E[B₀ᵀ B_k] v, over all lags k."""
        chain = self._model.chain
        now = self._fluctuation(vector)
        weighted = chain.mass(self._say)[:, None] * (now + chain.future(now) + chain.past(now))
        total: Floats = weighted.sum(axis=0)
        return total + self._model.transposed_times(self._say, weighted @ self._gain)

    @cached_property
    def kick(self) -> float:
        """M, the largest norm of G A(x), at the agent whose step is scaled most."""
        return self._model.max_matrix_norm(self._gain) * float(self._setting.scales.max())

    @cached_property
    def memory(self) -> float:
        """κ. A periodic chain has little long-run variance, so its swing within a period counts."""
        size, chain = len(self._gain), self._model.chain
        if size <= _EXPLICIT_DIMENSION:
            kappa = np.linalg.eigvalsh([self._memory_times(axis) for axis in np.eye(size)])[-1]
        else:
            operator = LinearOperator((size, size), self._memory_times, dtype=float)
            start = np.cos(np.arange(size))
            is_steady = abs(self._memory_times(start)).max() < 1e-9  # Lanczos fails on zero
            kappa = 0 if is_steady else eigsh(operator, 1, which="LA", tol=1e-3, v0=start)[0][0]
        if chain.period > 1:
            swings = (chain.future(self._fluctuation(axis)) ** 2 for axis in np.eye(size))
            kappa = max(
                kappa, math.sqrt(sum(chain.mass(self._say) @ s.sum(axis=1) for s in swings))
            )
        return float(kappa)

    @cached_property
    def _weight_delay(self) -> float:
        """The t₀ that keeps α_t M / y_t at or below 1."""
        least = self._setting.least_push_weights
        if isinstance(self._setting.network.topology, Cycle):
            return self.kick / max(float(least.min()), 1e-300)
        # A random schedule's rare low weights matter only while the step is still large.
        rounds = self._setting.network.every * np.arange(len(least))
        return max(self.kick, float((self.kick / np.maximum(least, 1e-300) - rounds).max()))

    @cached_property
    def delay(self) -> int:
        """t₀, to two digits, so that every machine rounds it alike."""
        return round_up(max(self._weight_delay, self.memory, 1.0) * (1 - 1e-9))

    @cached_property
    def _noise(self) -> float:
        noise = self._model.path_noise(self._say, self._limit)
        return max(0.0, float(np.trace(self._gain @ noise @ self._gain.T)))

    @cached_property
    def _start_noise(self) -> float:
        """The long-run variance that the first distance from θ* causes, before it decays."""
        if self._setting.is_private:
            return 0.0
        return max(0.0, float(self._distance @ self._memory_times(self._distance)))

    def _start_error(self, speed: int, rounds: int) -> float:
        """What the start adds to the estimate's mean-square error, in units of the least error."""
        offset, power, span = speed * self.delay, 2 * speed - 1, 0.9 * rounds
        decay = (offset / (rounds / 10 + offset)) ** power - (offset / (rounds + offset)) ** power
        error = self._start_noise * offset * decay / power / span**2
        return error and error / self._least_error(rounds)

    def _least_error(self, rounds: int) -> float:
        negligible = _NEGLIGIBLE**2 * float(self._distance @ self._distance)
        return max(self._noise / (0.9 * rounds), negligible, 1e-300)

    def speed(self, rounds: int) -> int:
        """c = 1, unless the start is so far off, next to the noise, that it must fade faster."""
        allowed = [c for c in _SPEEDS if rounds >= SETTLING * c * self.delay] or [1]
        return min(allowed, key=lambda c: max(0.1, self._start_error(c, rounds)))

    @cached_property
    def _bias(self) -> float:
        """The squared bias from disagreement, times rounds², as it falls like 1 / rounds."""
        if not self._model.has_private_matrix or self._setting.is_private:
            return 0.0
        bias = disagreement_bias(self._setting, self._model, self._gain, self._limit)
        return float(bias @ bias) * self._setting.experiment.rounds**2

    def bias_ratio(self, rounds: int) -> float:
        """That bias, in standard errors."""
        return math.sqrt(self._bias / rounds**2 / self._least_error(rounds))

    def shortfall(self, rounds: int) -> str:
        """Why so many rounds are too few, if they are."""
        if rounds < SETTLING * self.delay:
            least = self._setting.least_push_weights.min()
            if self.memory > self._weight_delay:
                return f"the chain mixes slowly (κ = {self.memory:.3g})"
            if least < 0.1:
                return f"a push weight falls to {least:.2g}, which multiplies that agent's step"
            return f"one sample can move θ {self.kick:.3g} times as hard as the mean does"
        if self._start_error(self.speed(rounds), rounds) > 3:
            return "θ starts very far from θ*, next to the noise (`problem.initial` can help)"
        if self.bias_ratio(rounds) > 2:
            return "the agents' own A differ, and this network is slow to even them out"
        return ""

    def rounds_needed(self) -> int:
        rounds = max(self._setting.experiment.rounds, round_up(SETTLING * self.delay))
        while self.shortfall(rounds):
            rounds = round_up(1.1 * rounds)
        return rounds

    def step(self) -> Step:
        speed = self.speed(self._setting.experiment.rounds)
        # The averaged estimate would bypass a user's rule, whose own answer is the point.
        return Step(
            size=speed,
            power=1,
            offset=speed * self.delay,
            gain="newton",
            estimator="average" if self._setting.has_builtin_rule else "last",
        )


def round_up(value: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(0, math.floor(math.log10(value)) - 1)
    return int(math.ceil(value / unit) * unit)
