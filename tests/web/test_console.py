from unittest.mock import AsyncMock

import lxml.html
import pytest

from smythe_temporal.spec.carry import NewerRun
from smythe_temporal.web.changes import hunks
from smythe_temporal.web.common import path
from smythe_temporal.worker.history import HistoryReader
from tests.support.graphs import eventually, gate, node


async def page(site, *segments, headers=None, **query):
    async def answered():
        found = await site.http.get(path(*segments) or "/", params=query, headers=headers)
        return found.status_code != 503 and found

    answer = await eventually(answered)
    assert answer.status_code == 200, answer.text
    return lxml.html.fromstring(answer.text)


def test_changes_are_by_word_within_the_changed_lines():
    assert hunks("Same.\n\nPay 96 now.\n", "Same.\n\n\nPay 80 now.\n") == [
        [("same", "Pay"), ("del", " 96"), ("ins", " 80"), ("same", " now.")]
    ]


@pytest.mark.slow
async def test_a_round_is_compared_with_what_this_gate_last_showed(site, worker, every_way):
    """Another gate sends the work back twice, and the memo itself is only downstream of it."""
    id = await site.submit(
        node("facts"),
        gate("legal", ["facts"]),
        node("memo", ["legal"], sim={"say": ["Pay 96.", "Pay 80."]}),
        gate("signoff", ["memo", "facts"]),
    )
    for name, decision, keys in [
        ("legal", "approve", {}),
        ("signoff", "revise", {"node": "facts", "comment": "Check."}),
        ("legal#2", "revise", {"comment": "Again."}),
        ("legal#3", "approve", {}),
    ]:
        await site.until(id, gate=name)
        assert (await site.decide(id, name, decision, **keys)).status_code == 200
    await site.until(id, gate="signoff#2")
    shown = await page(site, "runs", id, "gates", "signoff#2")
    assert (shown.xpath("//del/text()"), shown.xpath("//ins/text()")) == ([" 96."], [" 80."])
    assert shown.xpath("//*[@id='said']//blockquote/text()") == ["Check.", "Again."]


async def test_no_gate_is_offered_without_its_text(site, worker, monkeypatch):
    id = await site.submit(node("memo"), gate("signoff", ["memo"]))
    await site.until(id)
    monkeypatch.setattr(HistoryReader, "execution", AsyncMock(side_effect=NewerRun("a test")))
    for prefix in ("", "/api/v1"):
        assert (await site.http.get(f"{prefix}/runs/{id}/gates/signoff")).status_code == 503
    assert (await site.http.get(f"/runs/{id}/nodes/memo")).status_code == 503


async def test_a_late_decision_is_refused_and_keeps_its_comment(site, worker):
    id = await site.submit(node("memo"), gate("signoff", ["memo"], approvers=["Ana", "Cy"]))
    await site.until(id)

    async def inbox():
        return (await page(site)).xpath("//*[@id='gates']//a[strong]/@href")

    assert await eventually(inbox) == [f"/runs/{id}/gates/signoff"]
    for onlooker in (await site.bearer("cy", ["view"]), await site.bearer("bo")):
        shown = await page(site, "runs", id, "gates", "signoff", headers=onlooker)
        assert not shown.xpath("//button[@name='decision']")
    await site.decide(id, "signoff", "revise", comment="Shorter.")
    await site.until(id, gate="signoff#2")
    form = {"decision": "approve", "comment": "Fine by me."}
    late = await site.http.post(f"/runs/{id}/gates/signoff", data=form)
    assert late.status_code == 409 and "Fine by me." in late.text and "signoff%232" in late.text
    assert len((await site.until(id))["decisions"]) == 1


@pytest.mark.slow
async def test_a_plan_is_shown_and_can_be_sent_back(site, worker):
    body = {"goal": "Compare two vendors", "model": "offline", "review_plan": True}
    id = (await site.http.post("/api/v1/runs", json=body)).json()["id"]
    await site.until(id, gate="plan")
    await site.http.post(f"/runs/{id}/gates/plan", data={"decision": "revise", "comment": "Less."})
    await site.until(id, gate="plan#2")
    shown = await page(site, "runs", id, "gates", "plan#2")
    assert (
        "nodes:" in shown.findtext(".//pre") and "cannot be read back" not in shown.text_content()
    )


@pytest.mark.slow
async def test_nodes_are_paged_found_and_not_sent_again_unchanged(site, worker):
    each = {"label": "Read ${item}"}
    items = {"id": "all", "kind": "map", "over": list(range(60)), "each": each}
    id = await site.submit(items, model="offline")
    child = (await site.until(id, "completed"))["nodes"][-1]["id"]

    async def rows(**query):
        return (await page(site, "runs", id, **query)).xpath("//*[@id='rows']//td/a/text()")

    first, rest = await rows(), await rows(start=50)
    assert (first[0], len(first), len({*first, *rest})) == ("all", 50, 61)
    assert await rows(find=child.upper()) == [child] and await rows(status="failed") == []
    assert "offline" in (await page(site, "runs", id, "nodes", child)).findtext(".//article//p")
    open_id = await site.submit(gate("g"))
    await site.until(open_id)

    async def unchanged():
        version = (await page(site, "runs", open_id)).xpath("//main/@data-live")[0]
        again = await site.http.get(f"/runs/{open_id}", headers={"If-None-Match": version})
        return again.status_code == 304

    await eventually(unchanged)


async def test_a_stale_page_cannot_approve_another_text(site, worker):
    id = await site.submit(node("memo"), gate("signoff", ["memo"]))
    await site.until(id)
    form = (await page(site, "runs", id, "gates", "signoff")).get_element_by_id("decide")
    for shown, status in [("0" * 64, 409), (form.inputs["shown"].value, 303)]:
        data = {"decision": "approve", "shown": shown}
        answer = await site.http.post(f"/runs/{id}/gates/signoff", data=data)
        assert answer.status_code == status and len(shown) == 64
