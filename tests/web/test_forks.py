from tests.support.graphs import node
from tests.web.site import api


async def test_a_fork_is_previewed_and_started_once_for_a_key(site, worker, sim):
    id = await site.submit(node("a"), node("b", ["a"]))
    await site.until(id, "completed")
    url = api(id, "nodes", "b", "fork")
    assert (await site.http.post(url + "/preview")).json()["kept"] == 1
    blind = await site.bearer(roles=["submit"])
    assert (await site.http.post(url, headers=blind)).status_code == 403
    assert (await site.http.post(url, json={"max_budget_usd": "none"})).status_code == 422
    body = {"graph": {"nodes": [node("a"), node("b", ["a"], label="In French.")]}}
    key = {"Idempotency-Key": "1"}
    ids = [(await site.http.post(url, json=body, headers=key)).json()["id"] for _ in range(2)]
    state = await site.until(ids[0], "completed")
    assert (ids[0], state["tenant"], state["started_by"]) == (ids[1], site.tenant, "ana")
    assert sim.counts == {"a": 1, "b": 2} and "In French." in sim.calls[-1].prompt
    assert (await site.http.post(url, headers=key)).status_code == 409
