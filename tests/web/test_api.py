import asyncio

import pytest

from smythe_temporal.reports import write_report
from smythe_temporal.web import uploads
from tests.support.graphs import eventually, gate, graph, node
from tests.web.site import api


async def test_a_run_is_submitted_sent_back_approved_and_read(site, worker):
    drafts = ["Pay 96. " * 200, "Pay 80."]
    id = await site.submit(node("memo", sim={"say": drafts}), gate("signoff", ["memo"]))
    await site.until(id)
    assert (await site.http.get(api(id, "result"))).status_code == 409
    shown = (await site.http.get(api(id, "gates", "signoff"))).json()
    assert shown["outputs"]["memo"].strip() == drafts[0].strip()
    assert (await site.decide(id, "signoff", "approve", by="the boss")).status_code == 422
    assert "comment" in (await site.decide(id, "signoff", "revise")).json()["detail"]
    await site.decide(id, "signoff", "revise", comment="Lower.")
    await site.until(id, gate="signoff#2")
    late = await site.decide(id, "signoff", "approve")
    assert late.status_code == 409 and "signoff#2" in late.text
    await site.decide(id, "signoff#2", "approve", headers=await site.bearer("Bo Li", ["approve"]))
    state = await site.until(id, "completed")
    assert [each["by"] for each in state["decisions"]] == ["ana", "Bo Li"]
    for query in ({}, {"node": "signoff"}):
        assert (await site.http.get(api(id, "result"), params=query)).json()["output"] == "Pay 80."
    calls = (await site.http.get(api(id, "nodes", "memo", "transcript"))).json()
    assert [each["reply"]["text"] for each in calls] == drafts and "Lower." in str(calls[1])
    for format, kind in [("html", "text/html"), ("md", "text/markdown"), ("json", "application/")]:
        report = await site.http.get(api(id, "report"), params={"format": format})
        assert report.headers["content-type"].startswith(kind) and "Pay 80." in report.text


async def test_a_gate_and_a_result_say_what_was_skipped(site, worker):
    risks = node("risks", sim={"fail": [400]}, failure_policy="skip")
    id = await site.submit(risks, node("memo", ["risks"]), gate("signoff", ["memo"]))
    await site.until(id)
    shown = (await site.http.get(api(id, "gates", "signoff"))).json()
    await site.decide(id, "signoff", "approve")
    await site.until(id, "completed")
    result = (await site.http.get(api(id, "result"))).json()
    assert [gap["node"] for gap in shown["gaps"] + result["gaps"]] == ["risks", "risks"]
    assert result["quotes"]["failed"] == result["more_gaps"] == 0


async def test_a_resume_can_fill_the_gaps_of_a_completed_run(site, worker):
    id = await site.submit(node("risks", sim={"fail": [400]}, failure_policy="skip"), node("memo"))
    assert (await site.until(id, "completed"))["gaps"]
    await site.http.post(api(id, "resume"), json={"retry_skipped": True})
    assert (await site.until(id, "completed"))["gaps"] == []


async def test_rows_can_be_fetched_as_a_spreadsheet(site, worker, tmp_path):
    id = await site.submit(node("rows", sim={"say": '[{"item": "lease", "cap": 5}]'}))
    await site.until(id, "completed")
    assert "table?format=xlsx" in (await site.http.get(f"/runs/{id}")).text
    await write_report(site.service.connection, id, tmp_path / "rows.csv")
    fetched = (await site.http.get(api(id, "table"))).content
    assert fetched == (tmp_path / "rows.csv").read_bytes() and b"lease,5" in fetched
    table = (await site.http.get(api(id, "table"), params={"format": "json"})).json()
    assert (table["node"], table["rows"][0]["cells"]["cap"]["value"]) == ("rows", 5)
    labels = {"documents": ("labels.csv", fetched.replace(b"5", b"6"))}
    [scores] = (await site.http.post("/api/v1/eval", params={"id": id}, files=labels)).json()
    assert scores["columns"]["cap"]["precision"] == 0 and scores["wrong"][0]["expected"] == "6"
    stranger = await site.bearer(tenant=site.tenant + "x")
    theirs = await site.http.post("/api/v1/eval", params={"id": id}, files=labels, headers=stranger)
    assert theirs.status_code == 404


async def test_one_key_is_one_run(site, worker, sim):
    key = {"Idempotency-Key": "deal-1"}
    ids = await asyncio.gather(*(site.submit(node("a"), headers=key) for _ in range(4)))
    await site.until(ids[0], "completed")
    assert {*ids, await site.submit(node("a"), headers=key)} == {ids[0]}
    assert sim.counts == {"a": 1}
    other = await site.http.post(api(), json={"graph": {"nodes": [node("b")]}}, headers=key)
    assert other.status_code == 409 and "new key" in other.text


async def test_cancel_and_resume_with_a_budget(site, worker, sim):
    id = await site.submit(node("a"), gate("g", ["a"]), max_budget_usd=0)
    await site.until(id, "over_budget")
    await site.http.post(api(id, "resume"), json={"max_budget_usd": 1})
    assert (await site.until(id))["budget_usd"] == 1
    assert (await site.http.post(api(id, "cancel"))).json()["status"] == "cancelled"
    await site.http.post(api(id, "resume"))
    await site.until(id)
    assert sim.counts == {"a": 1}


async def test_a_run_with_no_worker_says_so_and_lists_are_paged(site):
    ids = [await site.submit(gate("g")) for _ in range(3)]
    assert "worker" in (await site.http.get(api(ids[0]))).json()["stalled"]

    async def listed(**query):
        return [run["id"] for run in (await site.http.get(api(), params=query)).json()]

    async def all_listed():
        return await listed() == ids[::-1]

    await eventually(all_listed)
    assert await listed(limit=1, offset=1) == [ids[1]] and await listed(status="failed") == []


async def test_an_id_may_hold_any_character(site, worker, swarm):
    id = f"{site.tenant}/Q3 #1 50%2F ü?"
    await swarm.start_async(graph(gate("g")), id=id, tenant=site.tenant, detach=True)
    await site.until(id)
    assert (await site.decide(id, "g", "approve")).json()["id"] == id


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (b"{", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b'{"workflow": "\\ud800"}', "not JSON"),
        (b"{}", "exactly one"),
        (b'{"graph": {"nodes": [{"id": "a", "cite": true}]}}', "Upload"),
        (b'\xef\xbb\xbf{"workflow": "aquisition"}', "acquisition"),
        (b'{"workflow": "acquisition", "inputs": {"compny": "x"}}', "company"),
        (b'{"graph": {"inputs": {"x": null}, "nodes": [{"id": "a"}]}}', "required"),
        (b'{"graph": {"nodes": [{"id": "a", "depends_on": ["a"]}]}}', "cycle"),
    ],
    ids=range(9),
)
async def test_a_bad_submission_is_explained(site, body, says):
    answer = await site.http.post(api(), content=body)
    assert answer.status_code == 422 and says in answer.json()["detail"]


async def test_bodies_have_limits(site):
    async def endless():
        for _ in range(uploads.MAX_REQUEST_BYTES // 2**20 + 2):
            yield b" " * 2**20

    assert (await site.http.post(api(), content=endless())).status_code == 413
    comment = "x" * uploads.MAX_REQUEST_BYTES
    assert (await site.decide("a", "g", "approve", comment=comment)).status_code == 413
