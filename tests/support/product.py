"""Drives the installed command from outside, in a folder and a home of its own."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from tests.support.graphs import until
from tests.support.simulator import MODEL

COMMAND = str(Path(sys.executable).with_name("smythe-temporal"))
API_KEY = "sk-ant-test-5f1c0ffee"
FOREIGN = ("TEMPORAL_", "SMYTHE_", "ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "OTEL_")


def environment(home, simulator):
    return {
        "SMYTHE_HOME": str(home),
        "SMYTHE_MODEL": f"anthropic:{MODEL}",
        "SMYTHE_RERANK": "off",
        "SMYTHE_OCR": "off",
        "ANTHROPIC_BASE_URL": simulator.url,
        "ANTHROPIC_API_KEY": API_KEY,
        # So that a developer's own Temporal profile is never used.
        "TEMPORAL_CONFIG_FILE": str(home / "no-profile.toml"),
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def processes_in(folder):
    """All that a test starts works in its folder, the detached server included."""
    found = psutil.process_iter(["cwd"])
    inside = [
        each for each in found if Path(each.info["cwd"] or "/").is_relative_to(folder.resolve())
    ]
    return [each for each in inside if each.pid != os.getpid()]


def kill_all_in(folder):
    while alive := processes_in(folder):
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Product:
    def __init__(self, folder, simulator):
        self.folder, self.home, self._started = folder, folder / "home", []
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(FOREIGN)}
        self.env = inherited | environment(self.home, simulator)

    def graph(self, nodes, name="graph.yaml", **keys):
        (self.folder / name).write_text(yaml.safe_dump({**keys, "nodes": nodes}), "utf-8")
        return name

    def call(self, *args, seconds=120, command=COMMAND):
        return subprocess.run(
            [command, *map(str, args)],
            env=self.env,
            cwd=self.folder,
            text=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
        )

    def ok(self, *args, **options):
        done = self.call(*args, **options)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    def json(self, *args, code=0, seconds=120):
        done = self.call(*args, "--json", seconds=seconds)
        assert done.returncode == code, f"exit {done.returncode}: {done.stderr[-2000:]}"
        return json.loads(done.stdout)

    def refusal(self, *args):
        done = self.call(*args)
        assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr[-2000:]
        return done.stderr

    def start(self, *args, command=COMMAND):
        path = self.folder / f"log{len(self._started)}.txt"
        with path.open("w") as log:
            process = subprocess.Popen(
                [command, *map(str, args)],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        process.log = lambda: path.read_text("utf-8")
        self._started.append(process)
        return process

    def cluster(self):
        """A standing server that later commands reach as they would a company's cluster."""
        port = free_port()
        server = self.start("server", "--port", port, "--ui-port", free_port())
        until(lambda: "Temporal is at" in server.log())
        self.env["TEMPORAL_ADDRESS"] = f"127.0.0.1:{port}"
        return self.env["TEMPORAL_ADDRESS"]

    def worker(self, *args):
        worker = self.start("worker", *args)
        until(lambda: "Taking runs" in worker.log() or worker.poll() is not None)
        assert worker.poll() is None, worker.log()
        return worker

    def open_gates(self, run_id):
        done = self.call("status", run_id, "--json")
        waiting = json.loads(done.stdout)["waiting_for"] if done.stdout.strip() else []
        return sorted(entry["gate"] for entry in waiting)

    def servers(self):
        found = []
        for process in processes_in(self.folder):
            with suppress(psutil.Error, IndexError):
                found += [process] if process.cmdline()[1:3] == ["server", "start-dev"] else []
        return found

    def crash(self):
        """kill -9 commands, workers, tool servers and the embedded server."""
        kill_all_in(self.folder)
        for process in self._started:
            process.wait()
