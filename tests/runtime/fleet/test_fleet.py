"""The fleet as real processes, which share only Temporal, PostgreSQL and an S3 bucket."""

import base64
import json
import os
import re
import time
from collections import Counter

import httpx2
import pytest

from smythe_temporal.runtime.binary import temporal_binary
from tests.support.graphs import ROOT, until
from tests.support.otlp import tree
from tests.support.product import API_KEY, free_port
from tests.support.programs import listens, postgres, s3, s3_client
from tests.support.simulator import text_of, turn_of

pytestmark = pytest.mark.slow

ROOM = ROOT / "workflows" / "data-room"
KEY = base64.b64encode(os.urandom(32)).decode()
COLLECTOR_TOKEN = "collector-3f9a77"
FINDING = 'Heron is tied [contracts/gripper-supply.txt: "Buyer shall buy all of its grippers"].'
ANALYSTS = {"quality-of-earnings": "financial", "buyer's counsel": "legal", "audited them": "tech"}


def brain(request):
    """Each analyst searches the documents, and is then held in the middle of its second call."""
    system = text_of(request.get("system"))
    for words, id in ANALYSTS.items():
        if words in system:
            return {
                "id": id,
                "say": FINDING,
                "tools": [["search_documents", {"query": "gripper"}]],
                "hold": 1,
            }
    return {"id": "other", "say": FINDING}


@pytest.fixture
def fleet(app, receiver):
    with postgres() as database, s3() as aws:
        app.cluster()
        app.env = {name: value for name, value in app.env.items() if not name.startswith("AWS_")}
        app.env |= aws | {
            "SMYTHE_DATABASE": database,
            "SMYTHE_STORE": "s3://smythe/fleet",
            "SMYTHE_ENCRYPTION_KEY": KEY,
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"authorization={COLLECTOR_TOKEN}",
        }
        yield app
        app.crash()


def at_home(fleet, name):
    fleet.env |= {"SMYTHE_HOME": str(fleet.folder / name), "OTEL_SERVICE_NAME": name}
    return fleet


def serve(fleet):
    token = at_home(fleet, "laptop").ok("token", "create", "ana", "--role=view,submit,approve")
    port = free_port()
    at_home(fleet, "api").start("serve", "--no-worker", "--port", port)
    until(lambda: listens(port))
    bearer = {"Authorization": f"Bearer {token.strip()}"}
    return httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=bearer, timeout=60)


def submit(api):
    request = {"workflow": "diligence", "inputs": {"company": "Heron"}, "max_budget_usd": 5}
    paths = [path for path in ROOM.rglob("*") if path.is_file()]
    files = [("documents", (str(path.relative_to(ROOM)), path.read_bytes())) for path in paths]
    answer = api.post("/api/v1/runs", data={"request": json.dumps(request)}, files=files)
    return answer.raise_for_status().json()["id"]


def reaches(api, run, status):
    def state():
        time.sleep(1)
        found = api.get(f"/api/v1/runs/{run}").raise_for_status().json()
        assert found["status"] in ("running", "waiting", status), found["error"]
        return found["status"] == status and found

    return until(state, 120)


def test_diligence_completes_while_one_of_two_workers_is_killed(fleet, sim, receiver):
    def turns(analyst):
        return [turn_of(call.request) for call in sim.of(analyst)]

    def checks_of_two_workers():
        checks = {each["check"]: each for each in at_home(fleet, "laptop").json("doctor")}
        return "'smythe': 2." in checks["workers"]["text"] and checks

    sim.brain = brain
    first = at_home(fleet, "first").worker()
    with serve(fleet) as api:
        run = submit(api)
        until(lambda: all(turns(id) == [0, 1] for id in ANALYSTS.values()), 120)
        second = at_home(fleet, "second").worker()
        checks = until(checks_of_two_workers, 120)
        assert {each["level"] for each in checks.values()} == {"ok"}, checks
        read_before = sim.counts["other"]

        # A killed worker loses the spans that it has not sent.
        until(lambda: len(receiver.named("chat")) == len(sim.calls) - 3)
        first.kill()
        first.wait()
        sim.release()
        reaches(api, run, "waiting")
        api.post(f"/api/v1/runs/{run}/gates/signoff", json={"decision": "approve"})
        state = reaches(api, run, "completed")

        # Only the three calls in flight were made again, before draft, red team, memo and judge.
        assert [turns(id) for id in ANALYSTS.values()] == [[0, 1, 1]] * 3
        assert sim.counts["other"] == read_before + 4
        assert state["cost_usd"] >= sim.billed_usd and state["decisions"][0]["by"] == "ana"
        assert FINDING in state["output"] == fleet.ok("result", run).removesuffix("\n")
        check_that_only_the_codec_reads_it(fleet, api, run)
        second.terminate()
        assert second.wait(60) == 0
        check_telemetry(receiver, sim, state)
        secrets = [API_KEY, KEY, COLLECTOR_TOKEN, fleet.env["AWS_SECRET_ACCESS_KEY"], "Heron"]
        secrets.append(api.headers["Authorization"].split()[1])
    assert not [secret for secret in secrets if secret.encode() in receiver.everything]
    assert not list(fleet.folder.glob("*/values")) and not list(fleet.folder.glob("*/sql"))


def check_that_only_the_codec_reads_it(fleet, api, run):
    bucket = s3_client({k: v for k, v in fleet.env.items() if k.startswith("AWS_")})
    keys = [each["Key"] for each in bucket.list_objects_v2(Bucket="smythe")["Contents"]]
    stored = [bucket.get_object(Bucket="smythe", Key=key)["Body"].read() for key in keys]
    assert len(stored) > 9 and all(data.startswith(b"\0smythe/aes-gcm") for data in stored)
    show = ["workflow", "show", "--workflow-id", run]
    codec = [f"--codec-endpoint={api.base_url}/codec", "--codec-auth", api.headers["Authorization"]]
    assert "Heron" not in fleet.ok(*show, command=temporal_binary())
    assert "Heron" in fleet.ok(*show, *codec, command=temporal_binary())


def check_telemetry(receiver, sim, state):
    spans, calls = receiver.spans, receiver.named("chat")
    assert "invoke_workflow > invoke_agent legal > execute_tool search_documents" in tree(spans)
    assert {span.service for span in spans} == {"api", "first", "second"}
    assert {span.service for span in calls} == {"first", "second"}
    ends = Counter(span.attributes.get("error.type") for span in calls)
    assert ends == {None: len(sim.calls) - 3, "lost": 3}
    # A lost call is charged once its receipt has been read.
    spent = sum(span.attributes["smythe.cost_usd"] for span in calls + receiver.named("recover"))
    assert spent == pytest.approx(state["cost_usd"])
    traced = {
        span.attributes["smythe.node.id"]
        for span in spans
        if "smythe.node.status" in span.attributes
    }
    # A map's items are named after files, which stay out of telemetry.
    assert traced == {re.sub(r"^flags/(?!reduce$).+", "flags/*", n["id"]) for n in state["nodes"]}
    assert receiver.points("temporal_activity_execution_latency")
    assert {headers["authorization"] for _, headers, _ in receiver.requests} == {COLLECTOR_TOKEN}
