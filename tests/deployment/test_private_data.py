"""Private targets stay on their host, and give the numbers that pooled ones would."""

import re
import struct
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pushsa
from pushsa_agent.protocol import wire
from pushsa_agent.transport.sockets import Transport
from tests.deployment.by_hand import assert_same_bits

MARKER = 7.3141592653
SITES = ["lyon", "oslo", "pisa"]
STEP = {"size": 1.0, "power": 1, "offset": 30, "gain": "newton", "estimator": "average"}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200).round(4)
    targets = {site: (n + 2 * x + rng.normal(size=200)).round(4) for n, site in enumerate(SITES)}
    table = pd.DataFrame({"x": x, **targets})
    table.loc[17, "oslo"] = MARKER
    table.to_csv("all.csv", index=False)
    return table


def experiment(rounds=1500, **keys):
    problem = pushsa.regression("all.csv", ["x"], SITES, **keys)
    cluster = {"liveness_s": 2, "checkpoint_rounds": 200}
    return pushsa.experiment(problem, "ring", rounds, step=STEP, cluster=cluster)


def start_with_data(cluster, table, prepare=None):
    for agent, site in enumerate(SITES):
        table[[site]].to_csv(cluster.folder / f"agent-{agent}" / "mine.csv", index=False)
    for name in cluster.names:
        data = ["--data", "mine.csv"] if name.startswith("agent") else []
        cluster.start(name, *data, prepare=prepare)


def keep_every_frame():
    """All that a process sends is a Share, or passes through the encoder."""
    encode, share = wire.encode, Transport.share
    sent = Path("sent.bin").open("ab", buffering=0)  # noqa: SIM115

    def keeping(message):
        sent.write(frame := encode(message))
        return frame

    def sharing(transport, *fields):
        sent.write(fields[-1])
        share(transport, *fields)

    wire.encode, Transport.share = keeping, sharing


def holds_marker(file):
    forms = [str(MARKER).encode(), struct.pack("<d", MARKER), struct.pack(">d", MARKER)]
    if file.suffix == ".parquet":
        return (pd.read_parquet(file) == MARKER).any(axis=None)
    return any(form in file.read_bytes() for form in forms)


def test_a_marker_reaches_no_message_and_no_other_file(deployment, table):
    cluster = deployment(experiment(private=True), unmasked=True)
    start_with_data(cluster, table, prepare=keep_every_frame)
    cluster.finish()

    files = [file for file in cluster.folder.rglob("*") if file.is_file()]
    assert [file for file in files if holds_marker(file)] == [cluster.folder / "agent-1/mine.csv"]
    assert (cluster.folder / "agent-1" / "sent.bin").stat().st_size > 1500 * 3 * 8

    assert_same_bits(cluster.results, pushsa.run(experiment()))
    result = pushsa.load(cluster.results)
    assert result.limit is None
    assert result.metrics["mse"].isna().all()
    assert result.summary["disagreement"] < 1e-3
    least_squares = np.polyfit(table["x"], table[SITES].mean(axis=1), 1)[::-1]
    low, high = result.interval.T
    assert (low < least_squares).all() and (least_squares < high).all()


def test_private_rewards_come_from_npz(deployment):
    chain, rewards = np.array([[0.5, 0.5], [0.2, 0.8]]), np.array([[1.0, 0.0], [0.0, 3.0]])
    keys = {"network": "ring", "rounds": 300, "agents": 2, "step": {"size": 0.1}}
    cluster = deployment(pushsa.experiment(pushsa.td(chain, None, 0.5), **keys), unmasked=True)
    cluster.start_all(but=("agent-0", "agent-1"))
    for agent, own in enumerate(rewards):
        name = f"agent-{agent}"
        np.savez(cluster.folder / name / "mine.npz", rewards=own)
        cluster.running[name] = cluster.call(
            name, partial(pushsa.run_agent, unmasked=True), f"{name}.toml", None, "mine.npz"
        )
    cluster.finish()
    pooled = pushsa.experiment(pushsa.td(chain, rewards, 0.5), **keys)
    assert_same_bits(cluster.results, pushsa.run(pooled))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda table: table[:-1], "199 rows of values, and the shared table has 200"),
        (lambda table: table.assign(lyon=table["lyon"].drop(4)), "row 6: the value is missing"),
    ],
)
def test_rows_that_do_not_line_up_are_refused(deployment, table, spoil, complaint):
    spoil(table).to_csv("mine.csv", index=False)
    with pytest.raises(pushsa.InputError, match=complaint):
        pushsa.run_agent(
            deployment(experiment(private=True), unmasked=True).file("agent-0"),
            data="mine.csv",
            unmasked=True,
        )


def test_data_is_asked_for_where_it_is_needed_and_only_there(deployment, table):
    private = deployment(experiment(private=True), unmasked=True).file("agent-0")
    with pytest.raises(pushsa.InputError, match="Name their file in --data"):
        pushsa.run_agent(private)
    with pytest.raises(pushsa.InputError, match="no such file on this host"):
        pushsa.run_agent(private, data="elsewhere.csv", unmasked=True)
    with pytest.raises(pushsa.InputError, match="--data would go unused"):
        pushsa.run_agent(deployment(experiment()).file("agent-0"), data="all.csv")


def test_a_file_that_changed_is_refused_at_the_rejoin(deployment, table):
    cluster = deployment(experiment(rounds=10**8, private=True), unmasked=True)
    start_with_data(cluster, table)
    cluster.wait_for_checkpoint()
    cluster.running["agent-1"].kill()
    table.assign(oslo=table["oslo"].replace(MARKER, 0.0)).to_csv("changed.csv", index=False)
    refusal = cluster.start("agent-1", "--data", str(Path("changed.csv").resolve())).finish(2)
    assert "The private file of agent 1 (oslo) changed" in refusal

    cluster.start("agent-1", "--data", "mine.csv")
    cluster.running["coordinator"].says("starts at round", times=2)
    cluster.close()
    anew = deployment(experiment(rounds=10**8, private=True), unmasked=True)
    assert "under other keys" in anew.extra("collector", "--out", str(cluster.results)).finish(2)


def test_a_site_with_rare_large_targets_withholds_the_interval_until_the_run_is_long_enough(
    deployment,
):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(5000, 4)), columns=["x", *SITES])
    table.loc[17, "oslo"] = 1e4
    table.to_csv("all.csv", index=False)
    cluster = deployment(experiment(private=True), unmasked=True)
    start_with_data(cluster, table)
    cluster.finish()
    result = pushsa.load(cluster.results)
    assert result.interval is None
    advice = re.search(r"rare, large outcomes.*rounds = (\d+)", result.summary["no_interval"])
    assert int(advice[1]) > 5000

    longer = deployment(experiment(int(advice[1]), private=True), unmasked=True)
    start_with_data(longer, table)
    longer.finish()
    assert pushsa.load(longer.results).interval is not None
