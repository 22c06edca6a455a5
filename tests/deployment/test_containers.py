"""Compose and Kubernetes files, as near as one can get with no engine to run them."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import validate
from kubernetes_validate.utils import latest_version

import pushsa
from tests.support.commands import PUSHSA, ROOT, finish, invoke, program
from tests.support.experiments import assert_same_bits, linear, write
from tests.support.namespaces import lan

ODD_NAMES = ["$HOME", "<script>", "=1+1; `id`"]


def services_of(file):
    command = [program("docker-compose"), "--file", file, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command))["services"]


def contain(host, service, entrypoint, before=()):
    """Run a service's command, with nothing in /srv but what the service mounts there."""
    lines = ["mount -t tmpfs tmpfs /srv"]
    for volume in service["volumes"]:
        source = Path("volumes", volume["source"]).absolute()  # a bind's is absolute already
        if not source.exists():
            source.mkdir(parents=True)
        target = shlex.quote(volume["target"])
        lines.append(f"mkdir -p {target}" if source.is_dir() else f"install -D /dev/null {target}")
        options = "--bind -r" if volume.get("read_only") else "--bind"
        lines.append(f"mount {options} {shlex.quote(str(source))} {target}")
    command = [*before, *(service.get("entrypoint") or entrypoint), *(service.get("command") or ())]
    return host.start("sh", "-ec", "\n".join([*lines, "cd /", f"exec {shlex.join(command)}"]))


def test_the_commands_of_a_generated_compose_file_give_the_localhost_bits():
    experiment = linear(2, rounds=500)
    invoke("deploy", write(experiment), "--to", "compose", "--out", "cluster")
    services = services_of("cluster/compose.yaml")
    assert {service["restart"] for service in services.values()} == {"on-failure:3"}
    with lan(*services) as hosts:
        for process in [contain(hosts[name], each, PUSHSA) for name, each in services.items()]:
            finish(process)
    assert_same_bits(pushsa.load("cluster/results"), pushsa.run(experiment))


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


@pytest.mark.thorough
@pytest.mark.timeout(900)
def test_the_dockerfiles_steps_and_the_ready_cluster(tmp_path):
    """The processes run as the image's user, so Python comes from /usr/bin."""
    steps = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
    Path("src").mkdir()
    for words in re.findall(r"^COPY ([^-].*) \S+$", steps, re.M):
        subprocess.run(["cp", "-r", *(ROOT / word for word in words.split()), "src"], check=True)
    for folder in (tmp_path, *tmp_path.parents[:2]):
        folder.chmod(folder.stat().st_mode | 0o055)
    install = re.search(r"^RUN (.*)", steps, re.M)[1].replace(
        "/opt/pushsa", str(tmp_path / "image")
    )
    clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    subprocess.run(
        install.replace("python", "/usr/bin/python3", 1),
        shell=True,
        cwd="src",
        env=clean,
        check=True,
    )
    shutil.rmtree("src")

    shutil.copytree(ROOT / "deploy", "deploy")
    services, user = services_of("deploy/compose.yaml"), re.search(r"USER (\d+)", steps)[1]
    image = ["env", "-i", f"PATH={tmp_path}/image/bin:/usr/bin", "HOME=/srv/home"]
    with lan(*services) as hosts:
        finish(contain(hosts["keys"], services.pop("keys"), [], image))
        as_user = [*image, "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        for process in [
            contain(hosts[n], each, ["pushsa"], as_user) for n, each in services.items()
        ]:
            finish(process)
    assert_same_bits(
        pushsa.load("deploy/results"), pushsa.run("frozenlake", overrides={"network.agents": 4})
    )
    assert Path("deploy/results/report.html").exists()
