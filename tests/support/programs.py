"""Real programs for the slow tests, each installed once, by whichever process asks first."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from platformdirs import user_cache_path

from smythe_temporal.runtime.locks import hold, open_lock
from smythe_temporal.storage.programs import install
from tests.support.graphs import until
from tests.support.product import free_port

ROOT = os.geteuid() == 0
NOBODY = 65534
# PostgreSQL refuses to run as root, and no other user may enter root's cache.
CACHE = (Path("/var/cache") if ROOT else user_cache_path()) / "smythe-temporal-tests"


def chromium():
    return debian_program("chromium")


def debian_program(name):
    CACHE.mkdir(parents=True, exist_ok=True)
    with open_lock(CACHE / "apt.lock") as lock:
        hold(lock)
        if ROOT and not shutil.which(name):
            env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
            for step in (["update"], ["install", "--no-install-recommends", name]):
                subprocess.run(["apt-get", "-qqy", *step], check=True, env=env)
    assert shutil.which(name), f"Install it, as with: sudo apt-get install {name}"
    return shutil.which(name)


def conda_program(package, name):
    return install(package, CACHE / package, package) / name


@contextmanager
def postgres():
    """Gives the URL of an empty database."""
    programs, port = conda_program("postgresql", "postgres").parent, free_port()
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if ROOT else {}
    with tempfile.TemporaryDirectory() as folder:
        if ROOT:
            os.chown(folder, NOBODY, NOBODY)
        data = ["-D", f"{folder}/data"]
        create = [programs / "initdb", *data, "-U", "smythe", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(create, check=True, cwd=folder, stdout=subprocess.DEVNULL, **user)
        address = ["-h", "127.0.0.1", "-p", str(port)]
        ask = [programs / "pg_isready", "-q", "-U", "smythe", "-d", "postgres", *address]
        server = [programs / "postgres", *data, *address, "-k", "", "-F"]
        # SIGQUIT ends its children too, without waiting for clients.
        with serving(server, folder, lambda: not subprocess.call(ask), signal.SIGQUIT, **user):
            yield f"postgresql://smythe@127.0.0.1:{port}/postgres"


@contextmanager
def redis():
    program, port = conda_program("redis-server", "redis-server"), free_port()
    server = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with tempfile.TemporaryDirectory() as folder, serving(server, folder, lambda: listens(port)):
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def s3():
    """Gives the variables that reach an S3 server, which has one bucket: `smythe`.

    One of its first writes takes 13 s, while it waits for other volume servers.
    """
    weed, port = conda_program("seaweedfs", "weed"), free_port()
    settings = s3_settings(port)
    flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.", "-master.telemetry=false"]
    flags += ["-master.volumeSizeLimitMB=64", "-master.raftHashicorp", "-volume.minFreeSpace=0"]
    flags += ["-s3", f"-s3.port={port}", "-s3.port.iceberg=0", f"-s3.port.grpc={free_port()}"]
    for part in ("master", "volume", "filer"):
        flags += [f"-{part}.port={free_port()}", f"-{part}.port.grpc={free_port()}"]
    with tempfile.TemporaryDirectory() as folder:
        flags += [f"-{part}.localSocket={folder}/{part}" for part in ("filer", "s3")]
        # The server takes its one user from the same variables as a client.
        with serving([weed, "server", *flags], folder, lambda: listens(port), env=settings):
            s3_client(settings).create_bucket(Bucket="smythe")
            yield settings


def s3_settings(port):
    """All that the AWS SDK would otherwise look for on this machine and its network."""
    return {
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "smythe-test",
        "AWS_SECRET_ACCESS_KEY": "s3-secret-7be1d00d",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def s3_client(settings):
    import boto3

    with patch.dict(os.environ, settings):
        return boto3.Session().client("s3")


@contextmanager
def serving(command, folder, ready, stop=signal.SIGKILL, **options):
    log = Path(folder, "server.log")
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        until(lambda: server.poll() is not None or ready())
        assert server.poll() is None, log.read_text()[-2000:]
        yield server
    finally:
        server.send_signal(stop)
        server.wait()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
