"""The site decides: its own key, what it refuses, and how few readings it lets into a sum."""

import json
import stat
from pathlib import Path

import numpy as np
import pytest

import pushsa
from pushsa.examples import cartpole
from pushsa_agent.site.manifest import read_manifest, write_manifest
from tests.deployment import test_sites as sites
from tests.deployment.test_own_program import WITHOUT_CODE
from tests.support.commands import invoke
from tests.support.experiments import write
from tests.support.learning import cut, pooled_fit


def private(agents=3, **keys):
    chain = np.array([[0.5, 0.5], [0.2, 0.8]])
    problem = {"kind": "td", "file": {"P": chain}, "discount": 0.5}
    return {
        "rounds": 2000,
        "problem": problem,
        "network": {"kind": "ring", "agents": agents},
    } | keys


def deploy(experiment, *options, code=0):
    words = "--to", "hosts", "--address", "127.0.0.1:1", "--out", "cluster"
    return invoke("deploy", write(experiment), *words, *options, code=code).output


@pytest.mark.parametrize(
    ("experiment", "reason"),
    [
        (private(step={"size": 0.1}), r"it has a \[step\]"),
        (private(algorithm={"name": "consensus"}), "its rule is not Push-SA"),
        (private(agents=2), "it has fewer than 3 sites"),
        (private(links="lossy"), "its links are lossy"),
        (private(replicas=2), "would release more sums"),
        (private(algorithm={"importance": [1, 0, 0]}), "could single out a site"),
        (private(network={"function": "mine:arcs", "period": 1}), "it ships code"),
    ],
)
def test_what_cannot_be_masked_is_refused_by_deploy_and_by_each_site(experiment, reason):
    Path("mine.py").write_text("def arcs(round):\n    return [(0, 1), (1, 2), (2, 0)]\n")
    np.save("mine.npy", [1.0, 2.0])
    assert reason.replace("\\", "") in deploy(experiment, code=2)
    assert not Path("cluster").exists()
    assert "each site must add --unmasked" in deploy(experiment, "--unmasked")
    with pytest.raises(pushsa.InputError, match=f"{reason}.*add --unmasked"):
        pushsa.run_agent("cluster/agent-0.toml", data="mine.npy")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"is_masked": true', '"is_masked": false', "not deployed with masks"),
        ('"rule": "push-sa"', '"rule": "consensus"', "not Push-SA"),
        ('"replicas": 1', '"replicas": 50', "it has replicas"),
        ('"rule": "push-sa"', '"rule": {"code": "mine:Rule", "key": "x"}', "it ships code"),
    ],
)
def test_a_site_checks_the_program_and_not_what_the_deployer_says_of_it(old, new, complaint):
    deploy(private())
    np.save("mine.npy", [1.0, 2.0])
    public = Path("cluster/public")
    program, manifest = public / "program.json", read_manifest(public)
    program.write_text(program.read_text().replace(old, new))
    with pytest.raises(pushsa.InputError, match="was edited"):
        pushsa.run_agent("cluster/agent-0.toml", data="mine.npy")
    (public / "cluster.json").unlink()
    write_manifest(public, manifest.name, manifest.keys, manifest.planned)
    with pytest.raises(pushsa.InputError, match=complaint):
        pushsa.run_agent("cluster/agent-0.toml", data="mine.npy")


def test_a_deployment_of_an_earlier_release_needs_consent():
    deploy(private(), "--unmasked")
    manifest = json.loads((file := Path("cluster/public/cluster.json")).read_text())
    file.write_text(json.dumps({key: manifest[key] for key in ("name", "keys")}))
    with pytest.raises(pushsa.InputError, match="another version of pushsa deployed it"):
        pushsa.run_agent("cluster/agent-0.toml", data="mine.npy")


def test_check_and_deploy_say_what_masks_mean():
    assert "16 masked steps, and mixes for up to" in " ".join(pushsa.check(private()).notes)
    assert "whoever has them can take off" in " ".join(deploy(private()).split())


def test_sites_with_their_own_keys_get_the_fit_and_the_deployer_has_none_of_them(deployment):
    for site in sites.SITES:
        invoke("keygen", site, "--out", site)
        Path("keys").mkdir(exist_ok=True)
        Path(site, f"{site}.pub").rename(f"keys/{site}.pub")
    assert stat.S_IMODE(Path("oslo/oslo.key").stat().st_mode) == 0o600
    assert "exists already" in invoke("keygen", "oslo", "--out", "oslo", code=2).output
    cluster, rows = deployment(sites.experiment(), keys=Path("keys")), sites.table(200)
    for key, complaint in (
        (None, "Name that file in --key"),
        ("oslo/oslo.key", "not the one"),
        ("keys/lyon.pub", "not a .key file"),
    ):
        with pytest.raises(pushsa.InputError, match=complaint):
            pushsa.run_agent(cluster.file("agent-0"), key=key)

    sites.start_services(cluster)
    for number, (site, own) in enumerate(zip(sites.SITES, cut(rows, 3), strict=True)):
        own.to_csv(sites.home(cluster, number) / "mine.csv", index=False)
        sites.start_site(cluster, number, "--key", str(Path(site, f"{site}.key").resolve()))
    cluster.finish()
    told = [sites.told(cluster, number) for number in range(3)]
    np.testing.assert_allclose(told[0]["estimate"], pooled_fit(rows, ["x"], "y")[0], 1e-10)
    assert len({(each["masked"], each["fingerprint"]) for each in told}) == 1 and told[0]["masked"]
    everything = b"".join(file.read_bytes() for file in cluster.folder.rglob("*") if file.is_file())
    for site in sites.SITES:
        assert Path(site, f"{site}.key").read_bytes().split()[-1] not in everything


def test_a_feed_joins_the_sums_ten_readings_an_entry_at_a_time(deployment):
    cluster, rows = deployment(sites.experiment(stop={"samples": 70})), sites.table(70)
    sites.follow_all(cluster)
    lines = rows.to_csv(index=False).splitlines(keepends=True)
    for first, end, used in ((0, 20, 0), (20, 30, 20), (30, 70, 40), (70, 71, 70)):
        sites.append(cluster, 2, "".join(lines[first:end]))
        for site in (0, 1) if end == 30 else ():
            sites.append(cluster, site, "".join(lines))
        wanted = {"rows": used, "waiting": end - 1 - used}.items()
        sites.wait_for(lambda wanted=wanted: wanted <= sites.told(cluster, 2).items())
    cluster.finish()
    np.testing.assert_allclose(sites.told(cluster, 0)["estimate"], pooled_fit(rows, ["x"], "y")[0])


def fussy_reward(agent, transition):
    raise ValueError("the secret is 7.31")


def test_an_error_at_a_site_stays_there(deployment):
    cluster = deployment("cartpole", WITHOUT_CODE | {"network.agents": 3})
    for name in ("coordinator", "collector"):
        cluster.start(name)
    cluster.call("oracle", run_cartpole_oracle)
    rewards = fussy_reward, cartpole.reward, cartpole.reward
    agents = [
        cluster.call(f"agent-{n}", pushsa.run_agent, f"agent-{n}.toml", pay)
        for n, pay in enumerate(rewards)
    ]
    printed = cluster.finish(4)
    assert "Its own log has it" in printed["collector"] and "7.31" not in str(printed)
    assert "7.31" in agents[0].finish(1)


def run_cartpole_oracle():
    pushsa.run_oracle("oracle.toml", cartpole.transitions())
