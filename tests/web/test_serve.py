import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.support.graphs import gate, node, until
from tests.support.product import COMMAND, processes_in
from tests.web.browser import serve

pytestmark = pytest.mark.slow


def client(url, secret):
    return httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {secret}"}, timeout=60)


def test_tokens_from_the_command_line_and_a_restart_under_an_open_stream(app):
    server, url, link = serve(app)
    assert url.startswith("http://127.0.0.1:") and httpx2.get(f"{url}/healthz").is_success
    assert "Choose another --port" in app.refusal("serve", "--port", url.rpartition(":")[2])
    assert "'approve' or 'delete'" in app.refusal("token", "create", "x", "--role", "all")
    secret = app.ok("token", "create", "Dana Roe", "--role", "approve", "--days", 1).strip()
    with client(url, link.partition("#")[2]) as first:
        run = first.post("/api/v1/runs", json={"graph": {"nodes": [gate("g")]}}).headers["location"]
        until(lambda: first.get(run).json()["waiting_for"])
        with first.stream("GET", f"{run}/events") as stream:
            server.terminate()
            assert "event: end" not in stream.read().decode()
    assert server.wait(30) == 0 and "Traceback" not in server.log()

    _, url, _ = serve(app, "--no-worker")
    with client(url, secret) as dana:
        state = dana.post(f"{run}/gates/g", json={"decision": "approve"}).json()
        assert state["decisions"][0]["by"] == "Dana Roe"
        app.ok("token", "revoke", "dana roe")
        assert dana.get(run).status_code == 401
    assert [each["valid"] for each in app.json("token", "list")] == [True, False, True]


def test_no_token_is_written_to_a_log(app):
    server = app.start("serve", "--port", 0, "--no-worker")
    until(lambda: "Serving at" in server.log())
    assert "smt_" not in server.log() and "token create" in server.log()
    assert app.json("token", "list") == []
    made = app.call("token", "create", "ana")
    assert made.stdout.startswith("smt_") and "smt_" not in made.stderr


def test_a_worker_that_refuses_its_options_ends_the_server(app):
    assert "max_budget_usd" in app.refusal("serve", "--port", 0, "--max-budget", "lots")


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_the_worker_ends_with_the_server_and_the_terminal_stays_blocking(app, sent, code):
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 65536))
        return text in shown

    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = [COMMAND, "serve", "--port", "0"]
    server = subprocess.Popen(command, cwd=app.folder, env=app.env, **ends)
    until(lambda: shows(b"Taking runs") and shows(b"Serving at"))
    [worker] = [each for each in psutil.Process(server.pid).children() if is_worker(each)]
    assert os.get_blocking(terminal) and shows(b"/signin#smt_") and not shows(b"Finishing")
    server.send_signal(sent)
    assert server.wait(60) == code
    until(lambda: shows(b"Finishing the calls") and worker not in processes_in(app.folder))
    assert os.get_blocking(terminal) and not shows(b"Traceback")
    os.close(screen)
    os.close(terminal)


def is_worker(process):
    with suppress(psutil.NoSuchProcess):
        return "worker" in process.cmdline()


def test_schemathesis_finds_no_server_error(app):
    """Most calls name a real run and gate. Streams are of a run that has ended."""
    server, url, link = serve(app, "--model", "offline")
    secret = link.partition("#")[2]
    with client(url, secret) as http:
        ids = []
        for nodes in ([node("memo")], [node("memo"), gate("signoff", ["memo"], quorum=2)]):
            ids.append(http.post("/api/v1/runs", json={"graph": {"nodes": nodes}}).json()["id"])
            until(lambda: http.get(f"/api/v1/runs/{ids[-1]}").json()["status"] != "running")
    (app.folder / "schemathesis.toml").write_text(CONFIG.format(*ids))
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"]
    command += ["-H", f"Authorization: Bearer {secret}", "--seed", "1", "--max-examples", "15"]
    command += ["--phases", "examples,fuzzing", "--checks", CHECKS]
    command += ["--suppress-health-check", "too_slow", "--request-timeout", "120"]
    done = subprocess.run(command, cwd=app.folder, env=app.env, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0 and "Traceback" not in server.log(), server.log()[-3000:]


CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"
CONFIG = """
[parameters]
"path.id" = "{1}"
"path.gate" = "signoff"
"header.x-tenant-id" = "default"
"header.x-sub-tenant-id" = ""
"header.x-namespace" = ""

[[operations]]
include-path-regex = "/(events|result|cancel)$"
parameters = {{ "path.id" = "{0}" }}
"""
