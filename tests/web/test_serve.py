import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.support.graphs import gate, node, until
from tests.web.browser import serve

pytestmark = pytest.mark.slow


def client(url, secret):
    return httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {secret}"}, timeout=60)


def test_tokens_from_the_command_line_and_a_restart_under_an_open_stream(app):
    server, url, link = serve(app)
    assert url.startswith("http://127.0.0.1:") and httpx2.get(f"{url}/healthz").is_success
    assert "Choose another --port" in app.refusal("serve", "--port", url.rpartition(":")[2])
    assert "'view', 'submit' or 'approve'" in app.refusal("token", "create", "x", "--role", "all")
    secret = app.ok("token", "create", "Dana Roe", "--role", "approve", "--days", 1).strip()
    with client(url, link.partition("#")[2]) as first:
        run = first.post("/api/v1/runs", json={"graph": {"nodes": [gate("g")]}}).headers["location"]
        until(lambda: first.get(run).json()["waiting_for"])
        with first.stream("GET", f"{run}/events") as stream:
            server.terminate()
            assert "event: end" not in stream.read().decode()
    assert server.wait(30) == 0 and "Traceback" not in server.log()

    _, url, link = serve(app, "--no-worker")
    with client(url, secret) as dana:
        state = dana.post(f"{run}/gates/g", json={"decision": "approve"}).json()
        assert link is None and state["decisions"][0]["by"] == "Dana Roe"
        app.ok("token", "revoke", "dana roe")
        assert dana.get(run).status_code == 401
    assert [each["valid"] for each in app.json("token", "list")] == [True, False]


def test_the_worker_and_the_server_end_together(app):
    assert "max_budget_usd" in app.refusal("serve", "--port", 0, "--max-budget", "lots")
    server, _, _ = serve(app, "--model", "offline")
    until(lambda: "Taking runs" in server.log())
    server.kill()
    until(lambda: "Finishing the calls" in server.log())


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
