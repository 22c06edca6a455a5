"""The simulator's engines against the agents' own code, and what a seed promises."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pushsa.engines.compiled import CompiledWalk
from pushsa.engines.threads import ThreadPool
from tests.support import dense
from tests.support.experiments import ENGINES, linear, plan, simulated

NETWORKS = [
    {"kind": "funnel"},
    {"kind": "exponential", "every": 3},
    {"kind": "random", "probability": 0.4},
    {"kind": "gossip", "every": 2},
]


def random_problem(rng, kind, agents, size):
    arrays = dense.random_arrays(rng, agents, states=size + 2, size=size)
    if kind == "private":
        arrays["A"] = arrays["A"] * rng.uniform(0.5, 1.5, (agents, 1, 1, 1))
    if kind in ("dense", "private"):
        return {"kind": "linear", "file": arrays}
    arrays = {
        "P": arrays["P"],
        "rewards": rng.normal(size=(agents, size + 2, size + 2)),
        "features": rng.normal(size=(size + 2, size)) / np.sqrt(size),
        "terminal": np.arange(size + 2) == 0,
    }
    return {"kind": "td", "file": arrays, "discount": 0.9, "trace_decay": 0.7 * (kind == "trace")}


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["dense", "private", "td", "trace"]),
    st.sampled_from(["consensus", "kushner-yin", "push-sa"]),
    st.sampled_from(NETWORKS),
    st.sampled_from(["shared", "independent"]),
    st.sampled_from(
        [("none", "last"), ("none", "average"), ("newton", "average"), ("newton", "centred")]
    ),
    st.sampled_from([3, 11, 18]),
)
def test_the_engines_agree_and_take_over_from_each_other(
    seed, kind, algorithm, network, samples, averaging, size
):
    rng = np.random.default_rng(seed)
    is_bounded = algorithm == "push-sa" and seed % 2
    experiment = {
        "rounds": 40,
        "seed": seed,
        "replicas": int(rng.choice([1, 2, 3, 19])),  # with many, vectors run across them
        "problem": random_problem(rng, kind, int(rng.integers(1, 6)), size) | {"samples": samples},
        "network": network,
        "algorithm": {"name": algorithm, "weights": "bounded" if is_bounded else "uniform"},
        "step": {"size": 0.002, "gain": averaging[0], "estimator": averaging[1]},
    }
    expected = simulated(experiment, "lockstep").readings[40]
    for first, second in pairwise([*ENGINES, "compiled", "compiled", "lockstep", "numpy", "numpy"]):
        halfway = simulated(experiment | {"rounds": 17}, first).checkpoint
        found = simulated(experiment, second, halfway).readings[40]
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("algorithm", ["consensus", "push-sa"])
def test_threads_that_share_a_round_change_no_bit(algorithm, monkeypatch):
    step = {"size": 0.1, "estimator": "average"}
    experiment = linear(
        900, network={"kind": "exponential"}, algorithm={"name": algorithm}, step=step
    )
    found = []
    for cores in (1, 3):
        monkeypatch.setattr("pushsa.engines.threads.cores", lambda count=cores: count)
        found.append(simulated(experiment | {"rounds": 3000}).readings[3000])
    for one, other in zip(*found, strict=True):
        np.testing.assert_array_equal(one, other)


def test_a_replica_does_not_depend_on_how_many_there_are():
    few, many = (simulated(linear(replicas=n, step={"size": 0.1})).readings[300] for n in (2, 300))
    np.testing.assert_array_equal(few.theta, many.theta[:, :2])
    assert len(np.unique(many.theta[0, :, 0])) == 300


def test_the_compiled_walk_takes_the_same_path():
    plain, wrapped = (plan(linear(replicas=5, step={"size": 0.1})).source() for _ in range(2))
    with ThreadPool() as threads:
        quick = CompiledWalk(wrapped, threads)
        for count in (1, 700, 30_000):
            np.testing.assert_array_equal(quick.take(count), plain.take(count))


@pytest.mark.parametrize("weights", ["uniform", "bounded"])
@pytest.mark.parametrize("network", NETWORKS)
def test_blocks_do_not_change_the_schedule_or_the_samples(network, weights):
    keys = {"step": {"size": 0.1}, "replicas": 2, "algorithm": {"weights": weights}}
    planned = plan(linear(agents=6, network=network, **keys))
    schedule = planned.setup.communication.schedule()

    def rounds(first, count):
        graphs = schedule.block(first, count)
        arcs, bounds = np.column_stack(graphs[2:]), graphs.bounds()
        return [arcs[bounds[g] : bounds[g + 1]].tolist() for g in graphs.of_round]

    cuts = [0, 1, 8, 9, 1500, 6000]
    pieces = [rounds(a, b - a) for a, b in pairwise(cuts)]
    assert [each for piece in pieces for each in piece] == rounds(0, 6000)
    source = planned.source()
    pieces = [source.take(count) for count in np.diff(cuts)]
    np.testing.assert_array_equal(np.concatenate(pieces), planned.source().take(6000))


def test_samples_follow_the_chain():
    experiment = linear(replicas=200, step={"size": 0.1})
    experiment["problem"]["file"]["start"] = np.array([0.0, 0.25, 0.75])
    path = plan(experiment).source().take(2000)
    counts = np.zeros((3, 3))
    np.add.at(counts, (path[:-1], path[1:]), 1)
    found = counts / counts.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(found, experiment["problem"]["file"]["P"], atol=0.01)
    np.testing.assert_allclose(np.bincount(path[0]) / 200, [0, 0.25, 0.75], atol=0.1)


@pytest.mark.parametrize("stay", [0.0, 0.5, 0.9999])
def test_a_long_path_is_the_same_in_one_piece_whether_or_not_walks_meet(stay):
    experiment = linear(step={"size": 0.1})
    experiment["problem"]["file"]["P"] = stay * np.eye(3) + (1 - stay) * np.roll(np.eye(3), 1, 1)
    planned = plan(experiment, skip_checks=True)
    source = planned.source()
    pieces = [source.take(200) for _ in range(100)]
    np.testing.assert_array_equal(planned.source().take(20_000), np.concatenate(pieces))
