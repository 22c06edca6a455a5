"""Noise that a short run cannot see: it is refused, or gets no interval, and the advice works."""

import re

import numpy as np
import pandas as pd
import pytest

import pushsa
from benchmarks.efficiency import coverage_of
from tests.support.experiments import plan


def run(experiment, **overrides):
    return pushsa.run(experiment, "simulator", overrides={"record.max_megabytes": 1} | overrides)


def rounds_asked(text):
    return int(re.search(r"[Ss]et rounds = (\d+)", str(text))[1])


def refusal(experiment, match):
    with pytest.raises(pushsa.InputError, match=match) as caught:
        run(experiment)
    assert not pushsa.check(experiment).ok
    return rounds_asked(caught.value)


def one_value(moves, rewards, rounds=20_000, **keys):
    problem = pushsa.td(moves, [rewards] * 2, 0.9, features=np.ones((len(moves), 1)), **keys)
    return pushsa.experiment(problem, "ring", rounds)


def swapping(chance):
    return [[1 - chance, chance], [chance, 1 - chance]]


def table(target, x=(), rounds=20_000, **keys):
    frame = pd.DataFrame({"a": target, "b": target} | ({"x": x} if len(x) else {}))
    problem = pushsa.regression(frame, ["x"] * bool(len(x)), ["a", "b"], **keys)
    return pushsa.experiment(problem, "ring", rounds)


def test_rewards_that_change_slowly_are_refused_with_rounds_that_cover():
    assert refusal(one_value(swapping(1e-5), [0, 1]), "slow to forget") > 1e6
    experiment = one_value(swapping(1e-4), [0, 1])
    result = run(experiment, rounds=refusal(experiment, "slow to forget"), replicas=200)
    assert result.limit == pytest.approx([5])
    assert coverage_of(result) > 0.89


def test_a_start_that_is_left_slowly_is_refused_until_the_average_begins_after_it():
    moves = [[1 - 1e-4, 5e-5, 5e-5], [0, 0.5, 0.5], [0, 0.5, 0.5]]
    experiment = one_value(moves, [0, 0, 1], start=[1, 0, 0])
    result = run(experiment, rounds=refusal(experiment, "slow to forget"), replicas=50)
    np.testing.assert_allclose(result.states["estimate"], 5, atol=0.05)


def test_a_slow_part_that_hardly_matters_costs_nothing():
    moves = np.kron(swapping(1e-8), np.full((2, 2), 0.5))
    result = run(one_value(moves, [0, 1, 1e-4, 1 + 1e-4]), replicas=200)
    assert coverage_of(result) > 0.9


def test_a_rare_loss_is_refused_with_rounds_that_meet_it():
    experiment = one_value([[0.5, 0.5 - 1e-5, 1e-5]] * 3, [0, 1, -3e5])
    result = run(experiment, rounds=refusal(experiment, "once in 100,000 rounds"), replicas=100)
    assert coverage_of(result) > 0.87


@pytest.mark.parametrize("kind", ["outlier", "five", "lognormal"])
def test_rows_that_a_run_may_miss_give_no_interval(kind):
    noise, first = np.random.default_rng(1).normal(size=100_000), np.arange(100_000)
    targets = {"outlier": noise + 1e5 * (first < 1), "five": first < 5, "lognormal": 20**noise}
    try:
        reason = run(table(1.0 * targets[kind])).summary["no_interval"]
    except pushsa.InputError as error:
        reason = str(error)
    assert "`intercept` of θ* rests on rare, large outcomes" in reason
    assert run(table(1.0 * targets[kind], rounds=rounds_asked(reason))).interval is not None


def test_rows_in_an_order_with_a_trend_are_refused_and_shuffled_ones_run():
    rng, trend = np.random.default_rng(0), np.linspace(0, 10, 50_000)
    target = trend + rng.normal(size=50_000)
    for rounds in (10_000, 50_000):
        asked = refusal(table(target, rounds=rounds, order="sequential"), 'order = "random"')
    result = run(table(target, rounds=asked, order="sequential"))
    assert result.estimate == pytest.approx(target.mean(), abs=0.02)
    assert run(table(target)).estimate == pytest.approx(5, abs=0.1)
    shuffled = run(table(rng.permutation(target), rounds=10_000, order="sequential"))
    assert shuffled.estimate == pytest.approx(5, abs=0.1)


def test_sorted_features_give_least_squares_at_the_rounds_asked():
    x = np.linspace(0, 1, 500)
    target = 1e3 + 5 * x**2 + np.random.default_rng(0).normal(size=500)
    asked = refusal(table(target, x, 500, order="sequential"), "trend")
    result = run(table(target, x, asked, order="sequential"))
    assert (abs(result.estimate - np.polyfit(x, target, 1)[::-1]) < result.standard_error).all()


def test_a_private_b_gets_no_interval_on_a_chain_that_could_hide_it():
    def reason(chance):
        problem = pushsa.td(swapping(chance), None, 0.9, features=np.ones((2, 1)))
        return plan(pushsa.experiment(problem, "ring", 20_000, agents=2)).outlook.no_interval

    assert "slow to forget" in reason(1e-4)
    assert reason(0.1) == ""


def test_a_replay_that_does_not_follow_its_chain_gives_no_interval():
    replay = np.random.default_rng(0).random(2000) < 0.2
    problem = pushsa.linear(swapping(0.5), [[[-1]]] * 2, [[[0], [1]]] * 2, replay=replay)
    result = run(pushsa.experiment(problem, "ring", 2000))
    assert "do not come as often as `P` says" in result.summary["no_interval"]


@pytest.mark.parametrize("start", [1e4, 1e8])
def test_a_far_start_is_forgotten_by_the_estimate_and_the_agents(start):
    near, far = (run("boyan", replicas=100, **{"problem.initial": each}) for each in (0, start))
    np.testing.assert_allclose(far.states["estimate"], near.states["estimate"], atol=0.06)
    assert far.summary["mse"] < 4 * near.summary["mse"]  # c = 6 has 36 / 11 times the variance


def test_the_interval_of_many_replicas_covers_their_common_bias():
    results = [run("boyan", rounds=1000, replicas=4000, seed=seed) for seed in range(10)]
    low, high = np.array([result.interval for result in results]).T
    limit = np.array([[-24], [-16], [-8], [0]])
    assert ((low < limit) & (limit < high)).mean() >= 0.9
    assert (high - low).max() < results[0].states["estimate"].std(axis=0).max() / 2


def test_agents_whose_own_matrix_is_unstable_are_held_by_a_smaller_step():
    gains = np.array([[4.0, 2.0], [-6.0, -4.0]])[:, :, None, None]  # their mean is -1
    problem = pushsa.linear(swapping(0.5), gains, [[[1], [2]], [[3], [2]]])
    experiment = pushsa.experiment(problem, {"kind": "line", "every": 50}, 2000)
    result = run(experiment, rounds=refusal(experiment, "own A is unstable"), replicas=20)
    np.testing.assert_allclose(result.states["estimate"], 2, atol=0.1)
    assert abs(result.states["theta"]).max() < 10
