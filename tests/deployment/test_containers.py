"""Compose and Kubernetes files, as near as one can get with no engine to run them."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import validate
from kubernetes_validate.utils import latest_version

import pushsa
from pushsa.deployment.placement import HEALTH_FILE
from tests.support.clusters import await_round
from tests.support.commands import ROOT, finish, invoke
from tests.support.containers import CALLER, contain, give_to_caller, processes_in, project_of
from tests.support.experiments import assert_same_bits, linear, write
from tests.support.namespaces import lan

ODD_NAMES = ["$HOME", "<script>", "=1+1; `id`"]
SITES = {"kind": "regression", "sites": ["a", "b", "c"], "features": ["x"], "target": "y"}


def services_of(file):
    return project_of(file)["services"]


def composed(experiment, *options):
    invoke("deploy", write(experiment), "--to", "compose", "--out", "cluster", *options)
    return services_of("cluster/compose.yaml")


def site_files(names):
    for name in names:
        Path(f"{name}.csv").write_text("x,y\n" + "".join(f"{x},{x % 7}\n" for x in range(99)))


def test_containers_survive_a_kill_and_leave_the_caller_the_localhost_bits():
    experiment = linear(2, rounds=6000, cluster={"liveness_s": 1, "checkpoint_rounds": 1000})
    services = composed(experiment)
    assert (services["agent-0"]["image"], services["oracle"]["image"]) == ("pushsa-agent", "pushsa")
    (port,) = services["collector"]["ports"]
    assert port["host_ip"] == "127.0.0.1"
    with lan(*services) as hosts:
        give_to_caller("cluster")
        running = {name: contain(hosts[name], each) for name, each in services.items()}
        await_round("cluster/results", 100)
        first, second = processes_in(running["agent-1"])
        assert {*first.uids(), *second.uids()} == {CALLER}
        second.kill()
        ask = f"import http.client as h; c = h.HTTPConnection('collector', {port['target']}); "
        ask += "c.request('GET', '/healthz'); print(c.getresponse().status)"
        assert hosts["oracle"].run(sys.executable, "-c", ask).stdout == "200\n"
        logs = {name: finish(process).stderr for name, process in running.items()}
    assert re.search(r"^\d{4}-\S+T\S+ agent-1 WARNING .*killed by signal 9", logs["agent-1"], re.M)
    assert {path.stat().st_uid for path in Path("cluster/results").iterdir()} == {CALLER}
    assert_same_bits(pushsa.load("cluster/results"), pushsa.run(experiment))


def test_under_a_rootless_engine_a_bad_data_file_is_final_and_ends_the_others():
    site_files("ac")
    Path("b.csv").write_text("x,secret\n1,2\n")
    services = composed({"problem": SITES}, "--data", "{name}.csv")
    with lan(*services) as hosts:
        give_to_caller("cluster")
        running = {n: contain(hosts[n], each, rootless=True) for n, each in services.items()}
        assert finish(running.pop("agent-1"), 2).stderr.count("Telling the other") == 1
        for process in running.values():
            log = finish(process, 4).stderr
            assert "cannot go on without agent 1 (b)" in log
            assert "secret" not in log
    assert Path("cluster/results/summary.json").stat().st_uid == CALLER


def test_pid_1_stops_on_sigterm_while_it_waits_for_the_coordinator():
    services = composed(linear(2))
    with lan("agent-0") as hosts:  # where the coordinator's name does not resolve
        agent = contain(hosts["agent-0"], services["agent-0"])
        assert "Waiting for the coordinator" in agent.stderr.readline()
        processes_in(agent)[0].send_signal(signal.SIGTERM)
        assert "Stopped by a signal" in finish(agent, 130).stderr


def test_a_mistyped_data_file_is_refused_and_two_deployments_do_not_meet():
    site_files("ab")
    words = "deploy", write({"problem": SITES}), "--to", "compose", "--data", "{name}.csv", "--out"
    assert "c.csv: there is no such file" in invoke(*words, "one/cluster", code=2).stderr
    site_files("c")
    for folder in ("one", "two"):
        invoke(*words, f"{folder}/cluster")
    assert len({project_of(f"{each}/cluster/compose.yaml")["name"] for each in ("one", "two")}) == 2


@pytest.mark.parametrize(
    ("example", "options", "image"),
    [
        ("boyan", ["--image", "host:5000/sa:1.2"], "host:5000/sa-agent:1.2"),
        ("boyan", ["--agent-image", "pushsa"], "pushsa"),
        ("scafflsa", [], "pushsa"),  # whose rule is code that imports pushsa
    ],
)
def test_agents_get_the_light_image_where_it_is_enough(example, options, image):
    invoke("deploy", example, "--to", "compose", "--out", "cluster", *options)
    agent = yaml.safe_load(Path("cluster/compose.yaml").read_text())["services"]["agent-0"]
    assert (agent["image"], agent["command"][0] == "agent") == (image, image == "pushsa")


def test_a_checkout_for_windows_keeps_the_scripts_line_ends():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    git = "git", "-C", ROOT, "-c", "core.autocrlf=true", "checkout-index", f"--prefix={Path.cwd()}/"
    subprocess.run([*git, "deploy/make-keys.sh"], check=True)
    assert b"\r" not in Path("deploy/make-keys.sh").read_bytes()


def test_the_ready_compose_file_is_valid_and_each_process_sees_one_volume_of_keys():
    services = services_of(ROOT / "deploy/compose.yaml")
    del services["keys"]
    assert len(services) == 3 + 4
    for name, service in services.items():
        assert [v["source"] for v in service["volumes"] if v["type"] == "volume"] == [name]


def test_users_text_stays_text_in_launch_files():
    Path("public.csv").write_text("x\n1\n2\n4\n")
    problem = {"kind": "regression", "file": "public.csv", "features": ["x"], "targets": ODD_NAMES}
    file = write(linear() | {"problem": problem | {"private": True}}, "$(my) 'run'.toml")
    site_files(ODD_NAMES)
    for engine in ("compose", "slurm"):
        invoke("deploy", file, "--to", engine, "--data", "{name}.csv", "--out", f"{engine} $(x)")
    services = services_of("compose $(x)/compose.yaml")
    given = [services[f"agent-{agent}"]["command"][-1] for agent in range(3)]
    # `config` prints a file again, in which $$ stands for $.
    assert given == [f"/srv/data/{name}.csv".replace("$", "$$") for name in ODD_NAMES]
    script = Path("slurm $(x)/run.sbatch").read_text()
    shown = subprocess.check_output(
        ["bash", "-c", script.partition("\nexec ")[0] + '\necho "$cluster"'], text=True
    )
    assert shown.strip() == str(Path("slurm $(x)").resolve())


def test_kubernetes_has_a_valid_job_and_secret_for_each_process():
    invoke("deploy", write(linear(2)), "--to", "kubernetes", "--out", "cluster")
    objects = list(yaml.safe_load_all(Path("cluster/kubernetes.yaml").read_text()))
    for each in objects:
        validate(each, latest_version(), strict=True)
    by_kind = {each["kind"]: [] for each in objects}
    for each in objects:
        by_kind[each["kind"]].append(each["metadata"]["name"])
    assert by_kind["Job"] == by_kind["Secret"]
    assert (len(by_kind["Job"]), by_kind["Service"]) == (5, by_kind["Job"][:3])
    for job in (each for each in objects if each["kind"] == "Job"):
        volumes = job["spec"]["template"]["spec"]["volumes"]
        secrets = [each["secret"]["secretName"] for each in volumes if "secret" in each]
        assert (secrets, job["spec"]["backoffLimit"]) == ([job["metadata"]["name"]], 3)


def test_kubernetes_keeps_the_results_ignores_evictions_and_finds_a_hung_process():
    printed = invoke("deploy", write(linear(2)), "--to", "kubernetes", "--out", "cluster").stdout
    objects = list(yaml.safe_load_all(Path("cluster/kubernetes.yaml").read_text()))
    assert "PersistentVolumeClaim" not in {each["kind"] for each in objects}
    specs = {(each["kind"], each["metadata"]["name"]): each.get("spec") for each in objects}
    (template,) = specs["StatefulSet", "pushsa-exp-results"]["volumeClaimTemplates"]
    job = specs["Job", "pushsa-exp-collector"]
    pod, claim = job["template"]["spec"], f"{template['metadata']['name']}-pushsa-exp-results-0"
    assert pod["volumes"][-1]["persistentVolumeClaim"] == {"claimName": claim}
    assert f"kubectl delete pvc {claim}" in printed
    first = job["podFailurePolicy"]["rules"][0]
    assert (first["action"], first["onPodConditions"][0]["type"]) == ("Ignore", "DisruptionTarget")

    (container,) = pod["containers"]
    assert f"0.0.0.0:{container['readinessProbe']['httpGet']['port']}" in container["args"]
    assert HEALTH_FILE in Path("cluster/agent-0.toml").read_text()
    probe = [w.replace(HEALTH_FILE, "alive") for w in container["livenessProbe"]["exec"]["command"]]
    assert subprocess.call(probe) == 0  # while it starts
    Path("alive").touch()
    assert subprocess.call(probe) == 0
    os.utime("alive", (0, 0))
    assert subprocess.call(probe) == 1


@pytest.mark.thorough
@pytest.mark.timeout(900)
def test_the_dockerfiles_steps_and_the_ready_cluster(tmp_path):
    """The processes run as another user, so Python comes from /usr/bin."""
    depth = 3 if os.environ.get("PYTEST_XDIST_WORKER") else 2  # of the folders that pytest makes
    for folder in (tmp_path, *tmp_path.parents[:depth]):
        folder.chmod(folder.stat().st_mode | 0o055)
    stages = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")
    clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    building = (stage for stage in stages if "\nRUN " in stage)
    for image, stage in zip(("pushsa-agent", "pushsa"), building, strict=True):
        Path("src").mkdir()
        for words in re.findall(r"^COPY (.*) \S+$", stage, re.M):
            subprocess.run(
                ["cp", "-r", *(ROOT / each for each in words.split()), "src"], check=True
            )
        install = re.search(r"^RUN (.*)", stage, re.M)[1].replace("python", "/usr/bin/python3", 1)
        install = install.replace("/opt/pushsa", str(tmp_path / image))
        subprocess.run(install, shell=True, cwd="src", env=clean, check=True)
        shutil.rmtree("src")

    def start(name):
        service = services[name]
        environment = (
            "env",
            "-i",
            f"PATH={tmp_path / service['image']}/bin:/usr/bin",
            "HOME=/srv/home",
        )
        entrypoint = *environment, *(service.get("entrypoint") or [service["image"]])
        return contain(hosts[name], service, entrypoint=entrypoint)

    shutil.copytree(ROOT / "deploy", "deploy")
    services = services_of("deploy/compose.yaml")
    with lan(*services) as hosts:
        give_to_caller("deploy")
        Path("deploy/results").mkdir()  # as Docker does, for root
        finish(start("keys"))
        for process in list(map(start, services.keys() - {"keys"})):
            finish(process)
    assert_same_bits(
        pushsa.load("deploy/results"), pushsa.run("frozenlake", overrides={"network.agents": 4})
    )
    assert Path("deploy/results/report.html").stat().st_uid == CALLER
