"""Answers and edits over HTTP."""

from tests.support.graphs import gate, node
from tests.web.site import api


async def test_only_an_approver_of_the_tenant_answers_and_edits(site, worker):
    price = {"id": "price", "kind": "question", "output_schema": {"type": "number"}}
    id = await site.submit(price, node("memo", ["price"]), gate("signoff", ["memo"]))
    await site.until(id, gate="price")
    asked = (await site.http.get(api(id, "gates", "price"))).json()["gate"]
    assert (asked["kind"], asked["output_schema"]) == ("question", {"type": "number"})
    assert "Give a number" in (await site.decide(id, "price", "answer", value="9")).text
    await site.decide(id, "price", "answer", value=9)
    await site.until(id, gate="signoff")
    edit = "Pay nine. " * 40_000
    strangers = {403: await site.bearer(roles=["view"]), 404: await site.bearer(tenant="others")}
    for code, headers in strangers.items():
        refused = await site.decide(id, "signoff", "approve", headers=headers, edit=edit)
        assert refused.status_code == code
    await site.decide(id, "signoff", "approve", edit=edit)
    answered, approved = (await site.until(id, "completed"))["decisions"]
    assert (answered["value"], approved["by"], approved["edits"][0]["node"]) == (9, "ana", "memo")
    assert (await site.http.get(api(id, "result"))).json()["output"] == edit.strip()
