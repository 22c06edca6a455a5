"""Push-SA through loss, delay, duplication, dead arcs and partitions."""

import os
import signal
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pushsa
from pushsa.storage.journal import Journal
from pushsa_agent.learning.divergence import DivergenceError
from pushsa_agent.protocol.faults import Faults
from pushsa_agent.protocol.graphs import Neighbourhood
from pushsa_agent.protocol.messages import Parcel, Share, Snapshot
from tests.support.clusters import await_round
from tests.support.commands import finish, start
from tests.support.experiments import linear, plan, simulated, weight_in_system, write

RING = {"arcs": [[0, 1], [1, 2], [2, 3], [3, 0]], "directed": False}
FAULTS = {
    "loss": 0.3,
    "duplication": 0.2,
    "delay": 3,
    "dead_arcs": [[0, 1]],
    "partitions": [{"rounds": [100, 300], "agents": [0, 1]}],
}


def lossy(**keys):
    return linear(network=RING, links="lossy", faults=FAULTS) | keys


@given(
    st.integers(0, 2**32),
    st.floats(0, 0.9),
    st.integers(0, 5),
    st.sampled_from(["funnel", "gossip"]),
)
def test_weight_is_conserved_and_stays_above_the_floor(seed, loss, delay, kind):
    faults = {"loss": loss, "delay": delay, "duplication": 0.3}
    keys = {"network": {"kind": kind}, "faults": faults, "step": {"size": 0.05}}
    store = simulated(lossy(rounds=60, seed=seed, **keys))
    assert weight_in_system(store.checkpoint) == pytest.approx(4, abs=1e-12)
    assert min(each.push_weight.min() for each in store.readings.values()) >= 0.25 - 1e-12


def test_every_agent_reaches_the_exact_average_of_noiseless_readings():
    arrays = {"P": [[1.0]], "A": [[[-1.0]]], "b": np.reshape([0.0, 1.0, 5.0, 10.0], (4, 1, 1))}
    step = {"size": 3, "power": 1, "offset": 20}
    store = simulated(lossy(problem={"kind": "linear", "file": arrays}, rounds=8000, step=step))
    errors = [abs(store.readings[r].theta - 4).max() for r in (251, 8000)]
    assert errors[0] > 1  # the partition is real
    assert errors[1] < 0.1


def test_injected_faults_have_the_stated_rates():
    faults = Faults(loss=0.3, duplication=0.5, max_delay_rounds=2, delivery={(0, 1): 0.5})
    fates = [faults.delays(0, 1, round, receipt=False) for round in range(20_000)]
    np.testing.assert_allclose(
        np.bincount([*map(len, fates)]) / 20_000, [0.65, 0.175, 0.175], atol=0.01
    )
    assert {delay for fate in fates for delay in fate} == {0, 1, 2}


def test_processes_match_the_simulator_while_no_deadline_passes(no_orphans):
    experiment = lossy(rounds=1000, step={"size": 0.02}, cluster={"deadline_s": 30})
    cluster, simulator = (pushsa.run(experiment, on) for on in ("processes", "simulator"))
    np.testing.assert_allclose(cluster.states["theta"], simulator.states["theta"], atol=1e-10)


def test_weight_is_conserved_across_a_kill_and_a_pause(no_orphans):
    run = start(
        "run", write(lossy(rounds=5000, cluster={"checkpoint_rounds": 300})), "--out", "run"
    )
    pids = await_round("run", 700)
    os.kill(pids["0"], signal.SIGSTOP)  # the others go on without it, as far as credit allows
    os.kill(pids["2"], signal.SIGKILL)
    os.kill(pids["0"], signal.SIGCONT)
    finish(run)
    result = pushsa.load("run")
    assert result.summary["recoveries"] >= 1
    assert weight_in_system(Journal(Path("run")).saved().checkpoint) == pytest.approx(4, abs=1e-11)
    np.testing.assert_allclose(result.estimate, result.limit, atol=0.1)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"algorithm": {"name": "consensus"}}, "depends on which messages are lost"),
        ({"links": "reliable"}, 'Set links = "lossy"'),
        ({"network": {"kind": "ring"}}, "not strongly connected"),
        ({"faults": {"dead_arcs": [[0, 9]]}}, "no agent `9`"),
    ],
)
def test_what_cannot_work_is_refused(keys, complaint):
    with pytest.raises(pushsa.InputError, match=complaint):
        pushsa.run(lossy(**keys))


@pytest.mark.parametrize("links", ["reliable", "lossy"])
@pytest.mark.parametrize("poison", [np.nan, -np.inf])
def test_a_value_that_is_not_finite_names_its_sender(links, poison):
    job = plan(linear(links=links, step={"size": 0.1})).program.job()
    receiver = job.exchange(1, Mock(try_receive=lambda: None), float, 1, 0, Snapshot({}, {}))
    values = np.array([poison, 0, 1]).tobytes()
    receiver.accept(3, Share(1, 0, values) if links == "reliable" else Parcel(1, 0, 1, values))
    (sample,) = receiver.learner.drift.prepare(np.zeros((1, 1, 1), int))
    with pytest.raises(DivergenceError, match="3") as caught:
        list(receiver.run([(Neighbourhood([1, 3], np.ones(2) / 2, [], []), sample, 0.1)]))
    assert (caught.value.agent, caught.value.symptom) == (3, "are not finite")
