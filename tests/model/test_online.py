"""Batches, stopping and online tuning."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest

import pushsa
from benchmarks import online as benchmark
from pushsa.engines.simulation import simulate
from tests.support import dense
from tests.support.experiments import MemoryStore, assert_same_bits, linear, plan, simulated
from tests.support.learning import cut, lstd, pooled_fit, random_log

STOP = {"rounds": None, "stop": {"samples": 3001}}


@pytest.mark.parametrize("on", ["simulator", "processes"])
@pytest.mark.parametrize("algorithm", ["consensus", "kushner-yin", "push-sa"])
def test_with_a_step_a_batch_is_the_recursion_on_the_mean_drift(algorithm, on, no_orphans):
    rng = np.random.default_rng(0)
    arrays, graphs = dense.random_arrays(rng, 4, rounds=350), dense.random_period(rng, 4, 3)
    network = {"function": lambda t: graphs[t], "period": 3}
    keys = {"algorithm": algorithm, "batch": 7, "stop": {"samples": 345}, "step": {"size": 0.1}}
    result = pushsa.run(pushsa.experiment(pushsa.linear(**arrays), network, **keys), on)

    x = arrays["replay"].reshape(50, 7)
    a, b = arrays["A"][x].mean(axis=1), arrays["b"][:, x].mean(axis=2)
    weights = [dense.uniform_weights(algorithm, 4, graphs[t % 3]) for t in range(50)]
    theta, _ = dense.trajectory(
        algorithm, weights, lambda t, i, v: a[t] @ v + b[i, t], [0.1] * 50, np.zeros((4, 2))
    )
    np.testing.assert_allclose(result.states["theta"][:, 0], theta, atol=1e-10)
    assert result.metrics["samples"].tolist() == [*range(7, 351, 7)]


def transitions(log):
    names = "features", "next_features", "terminated", "truncated", "rewards", "ratio"
    return map(pushsa.Transition, *(log[name] for name in names))


def paid(agent, transition):
    return transition.info[agent]


def test_a_batch_carries_the_trace_through_a_log_and_a_stream_alike():
    log = random_log(np.random.default_rng(0), 600)
    theta, trace = np.zeros((2, 3))
    for batch in np.reshape(range(600), (-1, 40)):
        drift = 0
        for t in batch:
            trace = log["ratio"][t] * (0.72 * trace + log["features"][t])
            ahead = 0.9 * (not log["terminated"][t]) * log["next_features"][t] @ theta
            drift += trace * (log["rewards"][t, 0] + ahead - log["features"][t] @ theta) / 40
            trace = trace * (not (log["terminated"][t] or log["truncated"][t]))
        theta = theta + 0.05 * drift
    stream = pushsa.stream(lambda: transitions(log), paid, 3, 0.9)
    for problem in (stream, {"kind": "td", "log": log, "discount": 0.9}):
        keys = {"agents": 1, "batch": 40, "step": {"size": 0.05}}
        experiment = pushsa.experiment(problem | {"trace_decay": 0.8}, "ring", 15, **keys)
        np.testing.assert_allclose(pushsa.run(experiment, "simulator").estimate, theta, atol=1e-12)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"tuning": "online", "batch": 7},
        {"network": {"kind": "random", "probability": 0.3}, "replicas": 2},
        {"network": {"kind": "star"}, "algorithm": {"name": "consensus"}},
        {"algorithm": {"importance": [1, 2, 3, 4]}},
        {"links": "lossy", "faults": {"loss": 0.3}},
    ],
)
def test_the_estimate_solves_the_equation_of_exactly_the_samples_taken(keys):
    experiment = linear(**STOP | keys)
    planned, arrays = plan(experiment), experiment["problem"]["file"]
    x = planned.source().take(3001)
    offsets = np.tensordot(planned.setup.influence, arrays["b"], 1)[x].sum(axis=0)
    expected = np.linalg.solve(-arrays["A"][x].sum(axis=0), offsets[..., None])[..., 0]
    result = pushsa.run(experiment, "simulator")
    np.testing.assert_allclose(result.states["estimate"], expected, atol=1e-10)
    assert result.summary["samples"] == 3001
    assert result.summary["mse"] < 0.01 * (result.limit**2).sum() + 0.01


def test_every_engine_and_back_end_agrees_and_an_extended_run_goes_on(no_orphans):
    experiment = linear(**STOP, tuning="online", network={"kind": "random", "probability": 0.4})
    processes = pushsa.run(experiment, out="run")
    assert_same_bits(processes, pushsa.run(experiment, overrides={"cluster.block_rounds": 5}))
    for engine in ("numpy", "lockstep"):
        last = simulated(experiment, engine).readings[processes.summary["rounds"]]
        np.testing.assert_allclose(last.theta[:, 0], processes.states["theta"][-1, 0], atol=1e-10)

    longer = pushsa.resume("run", "simulator", overrides={"stop.samples": 20_000})
    afresh = pushsa.run(experiment, "simulator", overrides={"stop.samples": 20_000})
    np.testing.assert_allclose(longer.estimate, afresh.estimate, atol=1e-10)
    with pytest.raises(pushsa.InputError, match="20,000 samples already"):
        pushsa.resume("run", overrides={"stop.samples": 100})


def test_it_stops_at_the_first_trusted_interval_that_is_narrow_enough():
    store = simulated(linear(rounds=None, stop={"half_width": 0.02}, tuning="online"))
    *earlier, last = [each.answer.interval for each in store.checkpoints]
    assert np.diff(last).max() <= 0.04
    assert earlier[0] is None
    assert all(each is None or np.diff(each).max() > 0.04 for each in earlier)


@pytest.mark.parametrize("name", ["Boyan, unbalanced", "logistic, 5 sites, one-way ring"])
def test_it_is_efficient_and_covers(name):
    found = benchmark.measure(benchmark.pairs(None)[name], replicas=60)
    assert found.error < 1.35 and found.worst_agent < 3 and found.given > 0.9
    assert 0.9 < found.coverage < 0.99 and 0.9 < found.coverage_at_stop < 0.99


def rare_reward(seed=0):
    rng = np.random.default_rng(seed)
    while True:
        yield pushsa.Transition([1], [1], info=[1000 * (rng.random() < 1e-3)])


def slow_reward(seed=0):
    rng, level = np.random.default_rng(seed), 0
    while True:
        level += 0.01 * rng.normal()
        yield pushsa.Transition([1], [1], info=[level + rng.normal()])


@pytest.mark.parametrize(
    ("source", "samples", "lack"),
    [
        (rare_reward, 8, "no noise yet"),
        (rare_reward, 8000, "a few samples"),
        (slow_reward, 16_000, "one way for long"),
    ],
)
def test_what_an_interval_lacks_is_said_and_finished_does_not_hide_it(source, samples, lack):
    problem = pushsa.stream(source, lambda _, step: step.info[0], 1, 0.5)
    result = pushsa.run(
        pushsa.experiment(problem, "ring", agents=2, stop={"samples": samples}), "simulator"
    )
    assert result.interval is None and lack in result.summary["no_interval"]
    assert "not known to have settled" in repr(result).splitlines()[0]


def test_a_known_model_refuses_too_few_samples_with_a_number_that_works():
    problem = pushsa.td([[0.999, 0.001], [0.001, 0.999]], [[0, 1]], 0.9, features=[[1], [1]])
    experiment = pushsa.experiment(problem, "ring", stop={"samples": 1000})
    with pytest.raises(pushsa.InputError, match=r"Set stop.samples = \d+") as refusal:
        pushsa.run(experiment, "simulator")
    asked = int(str(refusal.value).split("= ")[1].split()[0])
    low, high = pushsa.run(experiment, "simulator", overrides={"stop.samples": asked}).interval[0]
    assert low < 5 < high


def test_a_seed_reaches_the_source_and_gives_replicas():
    def source(seed=5):
        return transitions(random_log(np.random.default_rng(seed), 500, agents=2))

    problem = pushsa.stream(source, paid, 3, 0.9, trace_decay=0.5)
    experiment = pushsa.experiment(problem, "ring", agents=2, replicas=2, stop={"samples": 500})
    first, second = (pushsa.run(experiment, "simulator", overrides={"seed": n}) for n in (0, 1))
    expected = lstd([random_log(np.random.default_rng(5), 500, agents=2)], 0.9, 0.5)
    np.testing.assert_allclose(first.states["estimate"][0], expected, atol=1e-9)
    assert len(np.unique([first.states["estimate"][:, 0], second.states["estimate"][:, 0]])) == 4
    with pytest.raises(pushsa.InputError, match="unless its `source` takes a `seed`"):
        pushsa.run(experiment, "simulator", overrides={"problem.source": lambda: source()})


def test_a_recording_is_wound_forward_so_that_each_row_counts_once():
    log = random_log(np.random.default_rng(0), 900, agents=2)
    problem = pushsa.stream(lambda: transitions(log), paid, 3, 0.9, trace_decay=0.5)
    experiment = pushsa.experiment(problem, "ring", agents=2, stop={"samples": 400})
    pushsa.run(experiment, "simulator", out="run")
    result = pushsa.resume("run", experiment=experiment, overrides={"stop.samples": 900})
    np.testing.assert_allclose(result.estimate, lstd([log], 0.9, 0.5), atol=1e-9)


def test_a_reward_that_reads_on_is_kept_with_its_transition_or_stops_the_run():
    log = random_log(np.random.default_rng(0), 900)

    def experiment():
        lines = iter(log["rewards"][:, 0])
        problem = pushsa.stream(
            lambda: islice(transitions(log), 900), lambda *_: next(lines), 3, 0.9
        )
        return pushsa.experiment(problem, "ring", agents=1, stop={"samples": 400})

    for folder in ("restarted", "same"):
        pushsa.run(same := experiment(), "simulator", out=folder)
    result = pushsa.resume("same", experiment=same, overrides={"stop.samples": 900})
    np.testing.assert_allclose(result.estimate, lstd([log], 0.9, 0), atol=1e-9)
    with pytest.raises(pushsa.ClusterError, match="gone back to the first rewards"):
        pushsa.resume("restarted", experiment=experiment(), overrides={"stop.samples": 900})


class Quantile(pushsa.CustomProblem):
    """Its drift is not linear: Σ tanh(x + agent − θ) = 0, at θ = 1 by symmetry."""

    names, agents, sign = ("centre",), 3, -1

    def sample(self, previous, rng):
        return rng.normal(size=1)

    def drift(self, agent, samples, theta):
        return np.tanh(samples + agent - theta)

    def jacobian(self, agent, samples, theta):
        return self.sign / np.cosh(samples + agent - theta)[..., None] ** 2


def test_a_problem_of_ones_own_is_tuned_from_its_jacobian():
    experiment = pushsa.experiment(Quantile, "ring", stop={"half_width": 0.02})
    ((low, high),) = pushsa.run(experiment, "simulator").interval
    assert low < 1 < high < low + 0.04
    for change, complaint in (
        ({"sign": 1}, "not the derivative"),
        ({"jacobian": pushsa.CustomProblem.jacobian}, "no `jacobian`"),
    ):
        with pytest.raises(pushsa.InputError, match=complaint):
            pushsa.run(experiment, overrides={"problem.factory": type("Mine", (Quantile,), change)})


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"rounds": None}, "nothing says when the run ends"),
        ({"stop": {"samples": 5}}, "Keep one"),
        ({"rounds": None, "stop": {"half_width": 1}, "step": {"size": 1}}, "only tuning gives"),
        ({"tuning": "online", "step": {"size": 1}}, "Keep one"),
        ({**STOP, "algorithm": {"name": "pushsa.examples.trimmed:TrimmedMean"}}, "your rule"),
    ],
)
def test_an_ending_that_cannot_work_is_refused(keys, complaint):
    with pytest.raises(pushsa.InputError, match=complaint):
        pushsa.run(linear(**keys), "simulator")


def tuned_regression(table, family, **stop):
    problem = pushsa.regression(cut(table, 3), ["x", "z"], "y", family=family)
    return pushsa.experiment(problem, stop=stop)


@pytest.mark.parametrize("intercept", [-3, 3, 9])
def test_counts_far_from_the_start_are_reached(intercept):
    rng = np.random.default_rng(intercept + 3)
    table = pd.DataFrame({"x": rng.normal(size=3000), "z": rng.uniform(20, 80, 3000)})
    table["y"] = rng.poisson(np.exp(intercept + 0.3 * table.x + 0.05 * table.z))
    experiment = tuned_regression(table, "poisson", samples=200_000)
    result = pushsa.run(experiment, "simulator", overrides={"replicas": 4})
    expected, errors = pooled_fit(table, ["x", "z"], "y", "poisson")
    assert (abs(result.states["estimate"] - expected) < 0.5 * errors).all()
    assert result.summary["settled"]


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separated_rows_get_no_interval_and_are_named_in_the_end(family):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(900) < 0.3, "z": rng.normal(size=900)})
    table["y"] = (rng.random(900) < 0.4) & ~table.x
    store = MemoryStore()
    outcome = simulate(plan(tuned_regression(table, family, half_width=0.5)), store)
    assert outcome.status == "refused" and "perfect separation: `x`" in outcome.reason
    assert all(each.answer.interval is None for each in store.checkpoints)


def tuned_log(log, discount=0.9, **keys):
    problem = {"kind": "td", "log": log, "discount": discount}
    return pushsa.run(
        pushsa.experiment(problem, **{"stop": {"half_width": 1e-3}} | keys), "simulator"
    )


def test_replicas_of_a_log_add_nothing_and_its_end_is_noted():
    log = random_log(np.random.default_rng(0), 6000)
    one, many = tuned_log(log), tuned_log(log, replicas=9)
    np.testing.assert_allclose(many.interval, one.interval)
    assert "The samples ended before every interval" in one.summary["findings"][-1]


@pytest.mark.parametrize(("states", "discount"), [(3, 0.9), (2, 1)])
def test_values_that_a_log_leaves_open_get_no_interval(states, discount):
    rng = np.random.default_rng(0)
    here, there = np.eye(3)[rng.integers(2, size=5000)], np.eye(3)[rng.integers(states, size=5000)]
    log = {"features": here, "next_features": there, "rewards": rng.normal(1, size=5000)}
    assert "leave values open" in tuned_log(log, discount).summary["no_interval"]
