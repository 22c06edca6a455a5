"""The constants of the paper's Appendix A that have a closed form, under its own letters.

Exponents are unbounded here, and 1 − ε is computed directly, so nothing overflows or rounds away.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import MPContext

from pushsa.prediction.mixing import MixingTime
from pushsa.prediction.premises import Premises

mp = MPContext()
mp.dps = 30

Real = Any  # a number of mpmath's

# The proofs take log 2 to be under 1/3, so 1/3 stands wherever the paper prints log 2.
_LOG_2_BOUND = mp.mpf(1) / 3


@dataclass(frozen=True)
class Symbols:
    N: int
    L: int
    delta_max: int
    beta: Real
    pi_min: Real
    A: Real  # A_max
    b: Real  # b_max
    gamma_min: Real
    gamma_max: Real
    theta: Real  # ‖θ*‖
    mixing_time: MixingTime

    @classmethod
    def of(cls, premises: Premises) -> "Symbols":
        setup, norms, gammas = premises.setup, premises.largest_norms, premises.gammas
        assert premises.window and premises.diameter and premises.mixing_time
        assert norms and gammas and setup.limit is not None
        sizes = setup.agents, premises.window, max(1, premises.diameter[0])
        beta, pi_min, A, b, low, high = map(
            mp.mpf, (premises.least_weight, float(setup.influence.min()), *norms, *gammas)
        )
        theta = mp.norm(setup.limit.tolist())
        return cls(*sizes, beta, pi_min, A, b, low, high, theta, premises.mixing_time)

    @property
    def condition(self) -> Real:
        return self.gamma_max / self.gamma_min

    def tau(self, alpha: Real) -> int:
        return self.mixing_time.at_log(float(mp.log(alpha)))

    def C(self, alpha: Real) -> Real:
        return mp.mpf(self.mixing_time.constant(float(mp.log(alpha))))

    def _growth(self, alpha: Real) -> Real:
        """(1 + α A_max)^L − 1."""
        return mp.expm1(self.L * mp.log1p(alpha * self.A))

    def _quadratic(self) -> tuple[Real, Real, Real]:
        """(6) is 1 − ε = gap − linear v − square v², where v is the growth."""
        gap, ratio = self.pi_min * self.beta ** (2 * self.L) / (2 * self.delta_max), self.b / self.A
        return gap, 2 + 2 * ratio - 2 * gap, 1 + 2 * ratio - gap

    def one_minus_epsilon(self, alpha: Real) -> Real:
        (gap, linear, square), v = self._quadratic(), self._growth(alpha)
        return gap - linear * v - square * v**2

    def one_minus_epsilon_bar(self) -> Real:
        return -mp.expm1(mp.log1p(-(mp.mpf(self.N) ** (-self.N * self.L))) / self.L)

    def zeta1(self) -> Real:
        gap, linear, square = self._quadratic()
        growth = 2 * gap / (linear + mp.sqrt(linear**2 + 4 * square * gap))
        return mp.expm1(mp.log1p(growth) / self.L) / self.A

    def zeta2(self, alpha: Real) -> Real:
        v, ratio = self._growth(alpha), self.b / self.A
        return 4 * (ratio * v) ** 2 + 2 * ratio * v * (1 + v)

    def zeta3(self, tau: int) -> Real:
        A, b, theta, ratio = self.A, self.b, self.theta, self.b / self.A
        bracket = 152 * (ratio + theta) ** 2 + 48 * ratio * (ratio + 1) ** 2
        bracket += 87 * ratio**2 + 12 * ratio
        return (self.K2(tau) + 4) * theta**2 + tau * A**2 * bracket + 2 + 2 * b**2 + 48 * ratio**2

    def zeta4(self) -> Real:
        return mp.sqrt(self.N) * self.b * (2 + 12 * (self.b / self.A) ** 2 + 38 * self.theta**2)

    def zeta5(self) -> Real:
        return self.zeta8(0)

    def zeta6(self, alpha: Real) -> Real:
        b, L, base = self.b, self.L, 1 + alpha * self.A
        return 4 * b**2 * alpha * L**2 * base ** (2 * L - 2) + 2 * b * L * base ** (2 * L - 1)

    def zeta7(self) -> Real:
        return self.zeta9(0)

    def zeta8(self, mu_max: Real) -> Real:
        return 144 + 916 * self.A**2 + 168 * self.A * self.b + 144 * self.A * mu_max

    def zeta9(self, mu_max: Real) -> Real:
        A, push, theta = self.A, self.b + mu_max, self.theta
        first = 2 + (4 + self.zeta8(mu_max)) * theta**2 + 48 * (push / A) ** 2
        second = 152 * (push + A * theta) ** 2 + 12 * A * self.b
        return first + second + 48 * A * push * (push / A + 1) ** 2 + 89 * push**2

    def K1(self) -> Real:
        return min(self.zeta1(), self.gamma_max / 0.9)

    def K2(self, tau: int) -> Real:
        return 144 + 4 * self.A**2 + 912 * tau * self.A**2 + 168 * tau * self.A * self.b

    def step_limits(self, tau: int) -> dict[str, Real]:
        """α must be below each."""
        return {
            "K1": self.K1(),
            "1 / (3 A_max τ)": _LOG_2_BOUND / (self.A * tau),
            "0.1 / (K2 γ_max)": 0.1 / (self.K2(tau) * self.gamma_max),
        }

    def admissible_step(self) -> Real:
        """A smaller step has a longer τ, which asks for a smaller step, until the two agree."""
        tau = 1
        while (longer := self.tau(alpha := min(self.step_limits(tau).values()))) > tau:
            tau = longer
        return alpha

    def settling_round(self, alpha0: Real, zeta: Real, *, mu: Real = 0, least: Real = 0) -> int:
        """From here on, 2τ ≤ t, τ α_{t−τ} A_max ≤ 1/3 and μ / t + τ α_{t−τ} ζ ≤ 0.1 / γ_max."""

        def enough_for(tau: int) -> Real:
            mixed = tau * alpha0 * self.A / _LOG_2_BOUND
            damped = (mu + tau * alpha0 * zeta) * self.gamma_max / 0.1
            return max(2 * tau, tau - 1 + max(mixed, damped), least)

        return int(mp.ceil(enough_for(self._lasting_tau(alpha0, enough_for))))

    def _lasting_tau(self, alpha0: Real, enough_for: Callable[[int], Real]) -> int:
        """τ(α_t) rises in jumps, and the conditions must survive the next one too."""
        tau = 1
        while (longer := self.tau(alpha0 / (enough_for(tau + 1) + 1))) > tau:
            tau = longer
        return tau
