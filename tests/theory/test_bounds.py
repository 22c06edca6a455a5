"""The paper's bounds against a second transcription of Appendix A, and against the exact error."""

import json
from math import exp, log, sqrt
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from scipy import linalg, optimize

import pushsa
from tests.support import dense, moments
from tests.support.commands import invoke
from tests.support.experiments import linear, write

N, L, DIAMETER = 3, 1, 2
ARCS = [[0, 1], [1, 2], [2, 0], [0, 2]]
ARRAYS = linear(N)["problem"]["file"]
SHRINKING = {"size": 1.5, "power": 1}


def experiment(algorithm, step, rounds=200):
    return linear(
        N, network={"arcs": ARCS}, algorithm={"name": algorithm}, step=step, rounds=rounds
    )


def facts(algorithm):
    w, law = dense.uniform_weights(algorithm, N, ARCS), dense.stationary(ARRAYS["P"])
    pi = dense.stationary(w) if algorithm == "consensus" else np.ones(N) / N
    mean = np.tensordot(law, ARRAYS["A"], 1)
    limit = np.linalg.solve(mean, -pi @ (law @ ARRAYS["b"]))
    g_min, g_max = np.linalg.eigvalsh(linalg.solve_continuous_lyapunov(mean.T, -np.eye(2)))
    A = max(np.linalg.norm(each, 2) for each in ARRAYS["A"])
    b, th, beta = np.linalg.norm(ARRAYS["b"], axis=2).max(), np.linalg.norm(limit), w[w > 0].min()
    return SimpleNamespace(**locals())


def theorem_3(alpha):
    """Term by term, as the appendix prints them, from θ = 0."""
    f, tau = facts("consensus"), dense.mixing_time(ARRAYS, alpha)
    A, b, th, g_max, ratio = f.A, f.b, f.th, f.g_max, f.g_max / f.g_min

    def epsilon(a):
        first = 1 + 2 * b / A - f.pi.min() * f.beta ** (2 * L) / (2 * DIAMETER)
        return first * (1 + a * A) ** (2 * L) - 2 * b / A * (1 + a * A) ** L

    grown = (1 + alpha * A) ** L
    c = {"tau": tau, "T1": tau, "epsilon": epsilon(alpha)}
    c["zeta1"] = optimize.brentq(lambda a: epsilon(a) - 1, 0, 1, xtol=1e-18)
    c["zeta2"] = 4 * b**2 / A**2 * (grown - 1) ** 2 + 2 * b * (grown - 1) / A * grown
    c["K1"] = min(c["zeta1"], g_max / 0.9)
    c["K2"] = 144 + 4 * A**2 + 912 * tau * A**2 + 168 * tau * A * b
    inner = 152 * (b / A + th) ** 2 + 48 * b / A * (b / A + 1) ** 2 + 87 * b**2 / A**2 + 12 * b / A
    c["zeta3"] = c["K2"] * th**2 + tau * A**2 * inner + 2 + 2 * b**2 + 4 * th**2 + 48 * b**2 / A**2
    c["zeta4"] = sqrt(N) * b * (2 + 12 * b**2 / A**2 + 38 * th**2)
    c["zeta5"] = 144 + 916 * A**2 + 168 * A * b
    c["zeta6"] = 4 * b**2 * alpha * L**2 * (1 + alpha * A) ** (2 * L - 2)
    c["zeta6"] += 2 * b * L * (1 + alpha * A) ** (2 * L - 1)
    c["zeta7"] = (148 + 916 * A**2 + 168 * A * b) * th**2 + 2 + 48 * b**2 / A**2
    c["zeta7"] += 152 * (b + A * th) ** 2 + 89 * b**2 + 12 * A * b + 48 * A * b * (b / A + 1) ** 2
    swell = exp(2 * alpha * A * tau)
    c["C1"] = ratio * (8 * swell + 4) * th**2 + 8 * ratio * swell * (th + b / A) ** 2
    c["C2"] = 2 * c["zeta2"] / (1 - c["epsilon"])
    c["C2"] += ratio * (2 * alpha * c["zeta3"] * g_max + 4 * g_max * c["zeta4"]) / 0.9
    return c


def assert_constants(found, expected):
    assert {name: found.constants[name] for name in expected} == pytest.approx(expected, rel=1e-7)


def assert_settles(first, alpha0, zeta, f):
    """The conditions on T₂ and T̄, with 1/3 for log 2. They hold from about `first` on."""

    def holds(t):
        tau = dense.mixing_time(ARRAYS, alpha0 / (t + 1))
        return 2 * tau <= t and tau * alpha0 / (t - tau + 1) <= min(
            1 / (3 * f.A), 0.1 / (zeta * f.g_max)
        )

    assert all(holds(int(first * factor)) for factor in (1, 1.01, 1.5, 10))
    assert not holds(first // 2)
    assert all(
        dense.mixing_time(ARRAYS, alpha0 / t) <= -f.C * log(alpha0 / t)
        for t in (first + 1, 100 * first)
    )


def test_theorem_3_with_a_constant_step():
    found, f = pushsa.bounds(experiment("consensus", {"size": 1e-6})), facts("consensus")
    assert (found.theorem, found.case, found.applicable) == (3, 1, True)
    assert_constants(found, c := theorem_3(1e-6))
    assert set(found.origins.values()) == {"derived"}
    fading = (1 - 0.9e-6 / f.g_max) ** (np.array(found.round) - c["T1"])
    np.testing.assert_allclose(found.bound, c["C1"] * fading + c["C2"], rtol=1e-7)

    run = f.law, [f.w] * 200, [1e-6] * 200, np.zeros((N, 2)), f.limit
    exact = moments.errors("consensus", ARRAYS, *run)[0][np.array(found.round) - 1]
    assert (exact @ f.pi < found.repaired_bound).all()
    assert (exact.mean(axis=1) < found.repaired_mse_bound).all()
    assert (
        pushsa.forecast(experiment("consensus", {"size": 1e-6})).floor
        < found.repaired_constants["C2"]
    )


def test_the_admissible_step_is_the_largest():
    largest, f = (
        pushsa.bounds(experiment("consensus", {"size": 1e-6})).admissible_step,
        facts("consensus"),
    )
    c = theorem_3(largest)
    assert largest == pytest.approx(
        min(c["K1"], 1 / (3 * f.A * c["tau"]), 0.1 / (c["K2"] * f.g_max))
    )
    refused = pushsa.bounds(experiment("consensus", {"size": 1.01 * largest}))
    assert not refused.applicable
    cure = float(refused.reasons[0].rpartition("=")[2].rstrip("."))
    assert pushsa.bounds(experiment("consensus", {"size": cure})).applicable


def assert_above_the_exact_error(algorithm, found):
    rounds = {"rounds": found.round[0], "record.points": 1}
    forecast = pushsa.forecast(experiment(algorithm, SHRINKING), overrides=rounds)
    assert forecast.method == "exact"
    assert forecast.mse[-1] < found.repaired_mse_bound[0]


def test_theorem_3_with_a_shrinking_step():
    found, f = pushsa.bounds(experiment("consensus", SHRINKING)), facts("consensus")
    c, f.C, ratio = theorem_3(found.constants["alpha"]), found.constants["C"], f.g_max / f.g_min
    c |= {"C3": 2 * c["zeta6"] / (1 - c["epsilon"]), "C5": 2 * 1.5 * c["zeta4"] * ratio}
    assert_constants(found, c | {"C4": 2 * c["zeta7"] * 1.5 * f.C * ratio})
    assert found.repaired_constants["C4"] == pytest.approx(1.5 * found.constants["C4"])
    assert_settles(L * found.constants["T2"], 1.5, c["zeta5"], f)
    assert found.origins["C6"] == "estimated"
    assert "past the run's 200 rounds" in found.notes[0]
    assert_above_the_exact_error("consensus", found)


def test_theorem_5():
    found, f = pushsa.bounds(experiment("push-sa", SHRINKING)), facts("push-sa")
    A, b, th, ratio, peak = f.A, f.b, f.th, f.g_max / f.g_min, found.constants["C_theta"]
    f.C, mu = found.constants["C"], (N + 1) * A * peak
    least = min(np.linalg.matrix_power(f.w, t).sum(axis=1).min() for t in range(1, 200))
    c = {
        "epsilon": (1 - N ** (-N * L)) ** (1 / L),
        "zeta8": 144 + 916 * A**2 + 168 * A * b + 144 * A * mu,
    }
    c["zeta9"] = 2 + (4 + c["zeta8"]) * th**2 + 48 * (b + mu) ** 2 / A**2 + 12 * A * b
    c["zeta9"] += 152 * (b + mu + A * th) ** 2 + 48 * A * (b + mu) * ((b + mu) / A + 1) ** 2
    c["zeta9"] += 89 * (b + mu) ** 2
    c["C7"] = 16 / least * f.law @ np.linalg.norm(1.5 * ARRAYS["b"].sum(axis=0), axis=1)
    c["C8"], c["C9"] = 16 / least * (A * peak + b) / (1 - c["epsilon"]), 2 * A * peak + 2 * b
    c["C10"], c["C11"] = 2 * N * c["zeta9"] * 1.5 * f.C * ratio, 2 * 1.5 * N * ratio
    assert_constants(found, c)
    assert_settles(found.constants["Tbar"], 1.5, c["zeta8"], f)
    assert {found.origins[name] for name in ("C_theta", "Tbar", "C12")} == {"estimated"}
    assert_above_the_exact_error("push-sa", found)


def test_nothing_overflows_where_a_double_would():
    file = write(linear(32, network={"kind": "exponential", "every": 2}, step=SHRINKING))
    found = json.loads(invoke("bounds", file, "--json").stdout, parse_constant=pytest.fail)
    window, constants = found["constants"]["L"], found["constants"]
    assert found["applicable"]
    expected = mpmath.mpf(32) ** (-32 * window) / window
    assert abs(mpmath.mpf(constants["one_minus_epsilon"]) / expected - 1) < 1e-9
    assert constants["epsilon"].startswith("0.99999")
    assert mpmath.mpf(found["bound"][0]) > 1e308


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"step.offset": 5}, "must be α₀ / (t + 1)"),
        ({"step.size": 0.1}, "must be at least γ_max / 0.9"),
        ({"algorithm.name": "kushner-yin"}, "do not cover the rule kushner-yin"),
        ({"network.kind": "gossip"}, "need a schedule that repeats"),
    ],
)
def test_where_a_theorem_does_not_apply_it_says_why(overrides, reason):
    found = pushsa.bounds(experiment("push-sa", SHRINKING), overrides=overrides)
    assert (found.applicable, found.bound) == (False, [])
    assert reason in " ".join(found.reasons)
