from smythe_temporal.spec.lifecycle import Notify
from smythe_temporal.spec.state import RunState
from smythe_temporal.worker.webhook import _message
from tests.support.graphs import gate, graph


async def test_a_notification_links_to_its_gates_page(site, swarm, worker):
    id = f"{site.tenant}/Q3 & co"
    nested = {"id": "part", "kind": "subgraph", "nodes": [gate("signoff", label="Ship it?")]}
    await swarm.start_async(graph(nested), id=id, tenant=site.tenant, detach=True)
    state = RunState(**await site.until(id))
    notice = Notify(id="n", state=state, gate=state.waiting_for[0])
    message = _message(notice, site.url)
    assert message["url"] in message["text"]
    assert "<h1>Ship it?</h1>" in (await site.http.get(message["url"])).text
    assert _message(notice, "")["url"] is None
