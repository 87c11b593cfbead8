import base64
import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from smythe_temporal import BadInput, Swarm
from smythe_temporal.worker.history import HistoryReader
from tests.support.graphs import eventually, gate, graph, node, waiting_at
from tests.support.product import free_port

KEY = b"a long enough secret"


@pytest.fixture
def posts(home, monkeypatch):
    """What a receiver that fails its first request was sent."""
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204 if len(received) > 1 else 503)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("SMYTHE_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook")
        monkeypatch.setenv("SMYTHE_WEBHOOK_SECRET", "whsec_" + base64.b64encode(KEY).decode())
        yield received
        server.shutdown()


async def test_gates_and_endings_are_posted_signed_and_retried(posts):
    handle = await Swarm().start_async(graph(gate("signoff", label="Ping <!channel>?")))
    await eventually(lambda: len(posts) == 2)
    await handle.reject("signoff")
    await handle.wait()
    for headers, body in posts:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        expected = base64.b64encode(hmac.digest(KEY, signed, hashlib.sha256)).decode()
        assert headers["webhook-signature"] == f"v1,{expected}"
    failed, opened, ended = (json.loads(body) for _, body in posts)
    assert failed["id"] == opened["id"] != ended["id"]
    assert "Ping &lt;!channel&gt;?" in opened["text"] and opened["gate"]["gate"] == "signoff"
    assert (ended["type"], ended["run"]["status"]) == ("run.ended", "rejected")


async def test_a_notice_tells_of_gaps_and_failed_quotes(posts, tmp_path):
    def invent():
        return '[a.txt: "No rent is ever due."]'

    (tmp_path / "a.txt").write_text("The rent is $100.")
    lost = node("lost", sim={"stop": "refusal"}, failure_policy="skip")
    unchecked = {"id": "memo", "kind": "activity", "activity": "invent", "read_only": True}
    work = graph(lost, unchecked, gate("signoff", ["lost", "memo"]))
    handle = await Swarm(activities=[invent]).start_async(work, docs=tmp_path)
    await eventually(lambda: len(posts) == 2)
    await handle.approve("signoff")
    await handle.wait()
    _, opened, ended = (json.loads(body) for _, body in posts)
    for notice in (opened, ended):
        assert "It has 1 gap.\nQuotes: 0 of 1 verified, 1 failed." in notice["text"]
        assert (notice["run"]["gaps"][0]["node"], notice["run"]["quotes"]["failed"]) == ("lost", 1)


@pytest.mark.slow
async def test_a_dead_webhook_stops_nothing_and_its_url_stays_secret(
    posts, connection, run_id, monkeypatch
):
    monkeypatch.setenv("SMYTHE_WEBHOOK_URL", f"http://127.0.0.1:{free_port()}/secret-path")
    handle = await Swarm().start_async(graph(gate("signoff")), id=run_id)
    assert (await waiting_at(handle, "signoff")).stalled is None
    await handle.approve("signoff")
    assert (await handle.wait()).status == "completed"
    events = await HistoryReader(connection.client, run_id).events()
    assert not any(b"secret-path" in event.SerializeToString() for event in events)


async def test_a_webhook_needs_a_secret(posts, monkeypatch):
    monkeypatch.delenv("SMYTHE_WEBHOOK_SECRET")
    with pytest.raises(BadInput, match="SMYTHE_WEBHOOK_SECRET"):
        await Swarm().start_async(graph(gate("signoff")))


async def test_a_gate_is_announced_again_after_a_resume(posts, run_id):
    swarm = Swarm()
    handle = await swarm.start_async(graph(gate("signoff", quorum=2)), id=run_id)
    await eventually(lambda: len(posts) == 2)
    await handle.approve("signoff", by="ann")
    await handle.cancel()
    await handle.wait()
    handle = await swarm.reopen(run_id)
    await eventually(lambda: len(posts) == 4)
    _, opened, _, again = (json.loads(body) for _, body in posts)
    assert again["type"] == "gate.opened" and again["id"] != opened["id"]
    await handle.cancel()
