from tests.support.graphs import node
from tests.web.site import api


async def test_a_run_is_paused_sent_an_event_and_resumed(site, worker, sim):
    wait = {"id": "w", "kind": "wait", "event": "a/b", "output_schema": {"required": ["case"]}}
    id = await site.submit(wait, node("letter", ["w"]))
    assert (await site.until(id))["waits"][0]["event"] == "a/b"
    assert (await site.http.post(api(id, "pause"))).json()["status"] == "paused"
    url, hook = api(id, "events", "a/b"), await site.bearer(roles=["submit"])
    assert (await site.http.post(url, content="{")).status_code == 422
    assert (await site.http.post(url, json={})).status_code == 409
    for _ in range(2):
        keyed = hook | {"Idempotency-Key": "1"}
        answer = await site.http.post(url, json={"case": "K-1"}, headers=keyed)
        assert (answer.json()["status"], answer.json()["nodes"]) == ("paused", [])
    await site.http.post(api(id, "resume"))
    assert (await site.until(id, "completed"))["kept_events"] == {}
    assert "K-1" in sim.of("letter")[0].prompt
