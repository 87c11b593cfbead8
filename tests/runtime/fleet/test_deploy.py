"""No container engine is needed: the files are checked with their own tools."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import kubernetes_validate
import pytest
import typer
import yaml

from smythe_temporal.cli import app
from smythe_temporal.spec.request import SHARED_QUEUE
from smythe_temporal.storage.keys import Keyring
from tests.support.graphs import ROOT
from tests.support.programs import conda_program, s3, s3_client

pytestmark = pytest.mark.slow


@pytest.fixture
def deploy(tmp_path):
    return shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=lambda *_: [".env"])


def run(folder, *command):
    only = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    return subprocess.run(command, cwd=folder, env=only, capture_output=True, text=True)


def compose(deploy):
    program = conda_program("docker-compose", "docker-compose")
    return run(deploy, program, "config", "--format=json")


@pytest.fixture
def services(deploy):
    assert run(deploy, "./make-env.sh").returncode == 0
    done = compose(deploy)
    assert not done.stderr
    return json.loads(done.stdout)["services"]


@pytest.fixture
def manifests(deploy):
    done = run(deploy, conda_program("kubernetes-client", "kubectl"), "kustomize", "kubernetes")
    assert not done.stderr
    return {(m["kind"], m["metadata"]["name"]): m for m in yaml.safe_load_all(done.stdout)}


def options(args):
    """As the real command line parses them."""
    command = typer.main.get_command(app).commands[args[0]]
    return command.make_context(args[0], args[1:]).params


def test_compose_has_no_secret_of_its_own_and_none_is_replaced(deploy):
    assert "run make-env.sh" in compose(deploy).stderr
    run(deploy, "./make-env.sh")
    secrets = (deploy / ".env").read_text()
    assert (deploy / ".env").stat().st_mode & 0o077 == 0
    assert run(deploy, "./make-env.sh").returncode == 1
    assert (deploy / ".env").read_text() == secrets


def test_compose_runs_real_commands_on_loopback_ports(services):
    api, worker = services["api"], services["worker"]
    assert {p["host_ip"] for s in services.values() for p in s.get("ports", [])} == {"127.0.0.1"}
    assert options(api["command"])["port"] == api["ports"][0]["target"]
    assert options(worker["command"])["drain"] == 600 and worker["stop_grace_period"] == "10m30s"
    assert Keyring(worker["environment"]["SMYTHE_ENCRYPTION_KEY"]).current
    assert not [name for name in api["environment"] if name.endswith("_API_KEY")]


def test_the_bucket_is_made_once(services):
    with s3() as variables:
        client = s3_client(variables)
        client.delete_bucket(Bucket="smythe")
        for _ in range(2):
            script = [sys.executable, *services["bucket"]["entrypoint"][1:]]
            subprocess.run(script, env=variables, check=True)
        assert [bucket["Name"] for bucket in client.list_buckets()["Buckets"]] == ["smythe"]


def test_manifests_fit_the_schemas_of_kubernetes(manifests):
    built_in = [each for (kind, _), each in manifests.items() if kind != "ScaledObject"]
    assert len(built_in) == 7
    for manifest in built_in:
        kubernetes_validate.validate(manifest, "1.35", strict=True)


def test_pods_are_probed_drained_and_scaled_as_the_commands_expect(manifests):
    def pod_of(name):
        pod = manifests["Deployment", name]["spec"]["template"]["spec"]
        return pod, options(pod["containers"][0]["args"]), pod["containers"][0]["ports"][0]

    pod, worker, port = pod_of("smythe-worker")
    assert worker["health"] == f"0.0.0.0:{port['containerPort']}"
    assert pod["terminationGracePeriodSeconds"] > worker["drain"]
    _, serve, port = pod_of("smythe-api")
    assert serve["port"] == port["containerPort"] and not serve["worker"]
    [settings] = [each["data"] for (kind, _), each in manifests.items() if kind == "ConfigMap"]
    watched = manifests["ScaledObject", "smythe-worker"]["spec"]["triggers"][0]["metadata"]
    assert watched["endpoint"] == settings["TEMPORAL_ADDRESS"]
    assert watched["taskQueue"] == SHARED_QUEUE


def test_the_image_is_given_all_that_the_wheel_needs_and_is_not_root():
    text = (ROOT / "deploy" / "Dockerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    copied = {word for line in re.findall(r"^COPY (.*) \S+$", text, re.M) for word in line.split()}
    allowed = re.findall(r"^!(.*)", (ROOT / "deploy/Dockerfile.dockerignore").read_text(), re.M)
    assert {*wheel["packages"], *wheel["force-include"], "README.md"} <= copied & set(allowed)
    extras = re.search(r"EXTRAS=(.*)", text)[1].split(",")
    assert set(extras) <= project["project"]["optional-dependencies"].keys()
    assert re.findall(r"^USER (.*)", text, re.M) == ["10001:10001"]
