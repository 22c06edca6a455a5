"""Theorems 3 and 5, as printed and as repaired. docs/theory.md states them, and the repairs."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pushsa.networks import flow
from pushsa.planning.plan import StepPlan
from pushsa.prediction.bounds.constants import Real, Symbols, mp
from pushsa.prediction.bounds.pilot import Estimates
from pushsa_agent import limits
from pushsa_agent.arrays import Floats

Constants = dict[str, Real]


@dataclass(frozen=True)
class Theorem:
    constants: Constants
    first_round: int
    at: Callable[[int], tuple[Real, Real]]  # the bound at a round: as printed, and repaired
    repaired: Constants = field(default_factory=dict)
    estimated: frozenset[str] = frozenset()


def common_constants(s: Symbols) -> Constants:
    sizes = {"N": s.N, "L": s.L, "A_max": s.A, "b_max": s.b}
    return sizes | {"gamma_min": s.gamma_min, "gamma_max": s.gamma_max}


def consensus_constants(s: Symbols, alpha: Real) -> Constants:
    """Those of Theorem 3 that exist even if the step is too large."""
    tau = s.tau(alpha)
    return common_constants(s) | {
        "beta": s.beta,
        "delta_max": s.delta_max,
        "pi_min": s.pi_min,
        "alpha": alpha,
        "tau": tau,
        "one_minus_epsilon": s.one_minus_epsilon(alpha),
        "zeta1": s.zeta1(),
        "zeta2": s.zeta2(alpha),
        "zeta3": s.zeta3(tau),
        "zeta4": s.zeta4(),
        "zeta5": s.zeta5(),
        "zeta6": s.zeta6(alpha),
        "zeta7": s.zeta7(),
        "K1": s.K1(),
        "K2": s.K2(tau),
    }


def _power(gap: Real, exponent: Real) -> Real:
    """(1 − gap)^exponent."""
    return mp.exp(exponent * mp.log1p(-gap))


def _start(plan: StepPlan) -> Floats:
    return np.broadcast_to(plan.setup.initial, (plan.setup.agents, plan.setup.dimension))


def fixed_step(s: Symbols, plan: StepPlan, alpha: Real) -> Theorem:
    """(7). Assumption 6 holds on a repeating schedule only if π_t is constant, so η_t = 0."""
    c, influence, start = consensus_constants(s, alpha), plan.setup.influence, _start(plan)
    gap, T1 = c["one_minus_epsilon"], c["tau"]
    assert plan.setup.limit is not None
    error = mp.norm((influence @ start - plan.setup.limit).tolist()) ** 2
    apart = mp.sqrt(float(influence @ ((start - influence @ start) ** 2).sum(axis=1)))
    swell = 8 * mp.exp(2 * alpha * s.A * T1)
    C1 = s.condition * ((swell + 4) * error + swell * (s.theta + s.b / s.A) ** 2)
    floor = 2 * c["zeta2"] / gap + s.condition * 2 * alpha * c["zeta3"] * s.gamma_max / 0.9
    C2 = floor + s.condition * 4 * s.gamma_max * c["zeta4"] / 0.9

    def at(t: int) -> tuple[Real, Real]:
        q, m = divmod(t, s.L)
        D_m = ((1 + alpha * s.A) ** m * (apart + m * alpha * s.b)) ** 2  # at worst
        fading = 2 * _power(gap, q) * D_m + C1 * _power(0.9 * alpha / s.gamma_max, t - T1)
        return fading + C2, fading + floor

    return Theorem(c | {"T1": T1, "C1": C1, "C2": C2}, T1, at, {"C2": floor})


def shrinking_step(s: Symbols, plan: StepPlan, pilot: Estimates) -> Theorem:
    """(8). Any admissible α will do; at half the largest, ε stays clear of 1."""
    alpha0, alpha = mp.mpf(plan.step.size), s.admissible_step() / 2
    c = fixed_step(s, plan, alpha).constants
    gap, T2 = (
        c["one_minus_epsilon"],
        -(-s.settling_round(alpha0, c["zeta5"], least=alpha0 / alpha) // s.L),
    )
    first = s.L * T2
    C = s.C(alpha0 / (first + 1))
    C3, C4 = 2 * c["zeta6"] / gap, 2 * c["zeta7"] * alpha0 * C * s.condition
    C5, C6 = 2 * alpha0 * c["zeta4"] * s.condition, 2 * s.condition * pilot.error_times_t

    def at(t: int) -> tuple[Real, Real]:
        q = t // s.L
        rest = 2 * _power(gap, q - T2) * pilot.disagreement_times_t2 / mp.mpf(first) ** 2 + C6 / t
        rest += C3 * (alpha0 * _power(gap, mp.mpf(q - 1) / 2) + alpha0 / (q // 2 * s.L + 1))
        noise = C4 * mp.log(t / alpha0) ** 2 / t
        return rest + noise, rest + alpha0 * noise

    c |= {"alpha0": alpha0, "C": C, "T2": T2, "C3": C3, "C4": C4, "C5": C5, "C6": C6}
    return Theorem(c, first, at, {"C4": alpha0 * C4}, frozenset({"C", "C4", "C6"}))


def push_constants(s: Symbols, plan: StepPlan) -> Constants:
    """Those of Theorem 5 that need no pilot."""
    setup, alpha0 = plan.setup, mp.mpf(plan.step.size)
    least = flow.least_push_weights(
        setup.network, setup.communication.exchanges, limits.ROUNDS
    ).min()
    epsilon1 = max(mp.mpf(float(least)), mp.mpf(s.N) ** (-s.N * s.L))
    return common_constants(s) | {
        "alpha0": alpha0,
        "epsilon1": epsilon1,
        "one_minus_epsilon": s.one_minus_epsilon_bar(),
        "C7": 16 / epsilon1 * _first_step_norms(plan)[0],
        "C11": 2 * alpha0 * s.N * s.condition,
    }


def _first_step_norms(plan: StepPlan) -> tuple[float, float]:
    """Of v_i = θ^i + α₀ (A(X₀) θ^i + b^i(X₀)): E‖Σ v_i‖, and the root mean square of Σ ‖v_i‖."""
    setup, model, start = plan.setup, plan.setup.model, _start(plan)
    assert model
    gain = np.eye(setup.dimension) if plan.gain is None else plan.gain
    directions, slopes, offsets = model.factors(gain)
    total, norms = np.zeros((len(directions), setup.dimension)), np.zeros(len(directions))
    for theta, offset in zip(
        start, np.broadcast_to(offsets, (len(start), *offsets.shape[1:])), strict=True
    ):
        v = theta + plan.step.size * np.einsum("xr,xrk->xk", slopes[0] @ theta + offset, directions)
        total, norms = total + v, norms + np.linalg.norm(v, axis=1)
    law = model.chain.emission[model.chain.starts].toarray()[0]
    return float(law @ np.linalg.norm(total, axis=1)), float(np.sqrt(law @ norms**2))


def push_sa(s: Symbols, plan: StepPlan, pilot: Estimates) -> Theorem:
    """(11), which bounds the error at round t + 1."""
    c = push_constants(s, plan)
    alpha0, gap, mu_max = c["alpha0"], c["one_minus_epsilon"], (s.N + 1) * s.A * pilot.peak
    zeta8, zeta9 = s.zeta8(mu_max), s.zeta9(mu_max)
    Tbar = s.settling_round(alpha0, zeta8, mu=pilot.mu_times_t)
    C, C9 = s.C(alpha0 / (Tbar + 1)), 2 * (s.A * pilot.peak + s.b)
    C7_repaired, C8 = 16 / c["epsilon1"] * _first_step_norms(plan)[1], 8 / c["epsilon1"] * C9 / gap
    C10, C12 = (
        2 * s.N * zeta9 * alpha0 * C * s.condition,
        2 * s.N * s.condition * pilot.error_times_t,
    )

    def at(round: int) -> tuple[Real, Real]:
        t = round - 1
        late = alpha0 * _power(gap, mp.mpf(t) / 2) + alpha0 / ((t + 1) // 2 + 1)
        apart, fading = C8 * late + C9 * alpha0 / (t + 1), _power(gap, t)
        noise = C10 * mp.log(t / alpha0) ** 2 / t
        rest = (c["C11"] * pilot.mu_times_t * mp.log(mp.mpf(t + 1) / Tbar) + C12) / t
        repaired = s.N * (C7_repaired * fading + apart) ** 2 / 2 + alpha0 * noise
        return c["C7"] * fading + apart + noise + rest, repaired + rest

    estimated = {"C_theta": pilot.peak, "mu_max": mu_max, "zeta8": zeta8, "zeta9": zeta9}
    estimated |= {"Tbar": Tbar, "tau": s.tau(alpha0 / (Tbar + 1)), "C": C}
    estimated |= {"C8": C8, "C9": C9, "C10": C10, "C12": C12}
    repaired = {"C7": C7_repaired, "C10": alpha0 * C10}
    return Theorem(c | estimated, Tbar + 1, at, repaired, frozenset(estimated))
