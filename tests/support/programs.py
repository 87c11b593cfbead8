"""Real servers for the slow tests, installed once from conda-forge into the user's cache."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from smythe_temporal.runtime.locks import hold, open_lock
from tests.support.graphs import until
from tests.support.product import free_port

_INSTALL = """
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main(package, prefix):
    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # py-rattler can crash while the interpreter shuts down
"""
ROOT = os.geteuid() == 0
NOBODY = 65534


def conda_program(package, name):
    # PostgreSQL refuses to run as root, and no other user may enter root's cache.
    cache = Path("/var/cache") if ROOT else user_cache_path()
    prefix = cache / "smythe-temporal-tests" / package
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open_lock(prefix.with_name(f"{package}.lock")) as lock:
        hold(lock)
        if not (prefix / "installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run([sys.executable, "-c", _INSTALL, package, prefix], check=True)
            (prefix / "installed").touch()
    return prefix / "bin" / name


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
