"""What happens to processes that people start, stop and start again themselves."""

import signal

import pushsa
from pushsa.storage.summary import read_summary
from pushsa_agent.protocol import wire
from tests.deployment.by_hand import assert_same_bits


def test_processes_start_in_any_order_and_the_missing_are_named(deployment, gated):
    gated.release()
    cluster = deployment(gated.experiment)
    cluster.start_all(but=("coordinator", "agent-1", "agent-3"))
    cluster.start("agent-1", "--listen", "localhost").says("Waiting for the coordinator")
    cluster.start("coordinator").says("Waiting for agent 3.")
    cluster.start("agent-3")
    output = cluster.finish()
    assert_same_bits(cluster.results, gated.expected)
    assert "Finished 2,000 rounds with 4 agents" in output["collector"]


def speak_version_99():
    wire.PROTOCOL_VERSION = 99


def test_processes_that_do_not_belong_exit_and_say_why(deployment, gated):
    cluster = deployment(gated.experiment)
    earlier = deployment(gated.experiment, address=cluster.address)
    cluster.start_all()
    cluster.wait_for_checkpoint()

    duplicate, stale = cluster.extra("agent-3"), earlier.extra("agent-3")
    newer = cluster.extra("agent-2", prepare=speak_version_99)
    experiment = cluster.folder / "agent-1" / "public" / "experiment.toml"
    experiment.write_text(experiment.read_text().replace("size = 0.05", "size = 0.06"))
    edited = cluster.extra("agent-1")
    assert "It is a duplicate: agent 3 already runs" in duplicate.finish(2)
    assert "left from an earlier run" in stale.finish(4)
    assert f"version {wire.PROTOCOL_VERSION} and this process speaks version 99" in newer.finish(4)
    assert "The experiment of agent 1 is not the coordinator's" in edited.finish(2)
    assert "Is this process already running?" in cluster.extra("coordinator").finish(4)

    gated.release()
    cluster.finish()
    assert_same_bits(cluster.results, gated.expected)
    assert read_summary(cluster.results)["recoveries"] == 0


def test_any_process_can_be_killed_and_started_again(deployment, gated):
    cluster = deployment(gated.experiment)
    cluster.start_all()
    cluster.wait_for_checkpoint()
    # Epochs are counted by their starts: one may be overtaken by the next before it starts.
    for starts, names in ((2, ["agent-2", "oracle"]), (3, ["collector"]), (1, ["coordinator"])):
        for name in names:
            cluster.running[name].kill()
        for name in names:
            cluster.start(name)
        cluster.running["coordinator"].says("starts at round", times=starts)
    gated.release()
    cluster.finish()
    assert_same_bits(cluster.results, gated.expected)


def test_all_exit_when_nothing_restarts_the_coordinator(deployment, gated):
    cluster = deployment(gated.experiment, {"cluster.timeout_s": 2})
    cluster.start_all()
    cluster.wait_for_checkpoint()
    cluster.running.pop("coordinator").kill()
    for output in cluster.finish(4).values():
        assert "The coordinator has not answered" in output
    assert read_summary(cluster.results)["status"] == "failed"


def test_sigterm_to_all_leaves_a_run_that_the_collector_resumes(deployment, gated):
    cluster = deployment(gated.experiment)
    cluster.start_all()
    cluster.wait_for_checkpoint()
    for process in cluster.running.values():
        process.signal(signal.SIGTERM)
    assert "start every process again" in cluster.finish(130)["collector"]
    summary = read_summary(cluster.results)
    assert summary["status"] == "interrupted"
    assert 0 < summary["rounds"] < 2000

    gated.release()
    cluster.start_all()
    assert f"starts at round {summary['rounds']:,}." in cluster.finish()["coordinator"]
    assert_same_bits(cluster.results, gated.expected)

    cluster.start_all(but=["agent-2"])
    assert "finished already" in cluster.running.pop("collector").finish()
    cluster.running["coordinator"].says("Waiting to tell agent 2")
    cluster.start("agent-2")
    cluster.finish()
    assert_same_bits(cluster.results, gated.expected)

    other = deployment(gated.experiment, {"seed": 1})
    refusal = other.extra("collector", "--out", str(cluster.results)).finish(2)
    assert "not the one that this run began with" in refusal


def test_the_results_stand_without_the_deployment(deployment, gated, tmp_path):
    gated.release()
    cluster = deployment(gated.experiment, {"rounds": 500})
    cluster.start_all()
    cluster.finish()
    moved = cluster.results.rename(tmp_path / "moved")
    cluster.folder.rename(tmp_path / "gone")
    longer = pushsa.run(moved, on="processes", overrides={"rounds": 2000})
    assert (longer.estimate == gated.expected.estimate).all()


def test_a_diverged_run_ends_every_process_with_its_code(deployment):
    cluster = deployment("average", {"step.size": 50.0, "rounds": 500})
    cluster.start_all()
    assert "The step is too large" in cluster.finish(3)["collector"]


def test_a_coordinator_that_has_moved_can_be_named(deployment):
    cluster = deployment("rate", {"rounds": 50, "replicas": 1})
    address = cluster.free_address()
    for name in cluster.names:
        cluster.start(name, "--coordinator", address)
    assert address != cluster.address
    cluster.finish()


def test_an_address_of_another_machine_cannot_be_listened_on(deployment):
    agent = deployment("average").extra("agent-0", "--listen", "192.0.2.1:7000")
    assert "Cannot listen on 192.0.2.1:7000" in agent.finish(4)
