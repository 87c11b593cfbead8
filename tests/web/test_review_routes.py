import json

import pytest

from tests.support.graphs import node
from tests.web.site import api

MAP = {"id": "m", "kind": "map", "over": "docs", "each": {"label": "Read ${item}"}}


def form(texts, **request):
    files = [("documents", (name, text.encode())) for name, text in texts.items()]
    return {"data": {"request": json.dumps({"graph": {"nodes": [MAP]}, **request})}, "files": files}


async def test_an_estimate_takes_what_a_submission_does_and_starts_nothing(site, sim):
    texts = {"a.txt": "The rent is $100.", "b.txt": "The loan is due.", "c.mp4": "\0\0"}
    whole, half = [
        (await site.http.post("/api/v1/estimate", **form(texts, **more))).json()
        for more in ({}, {"sample": 1})
    ]
    assert whole["files"] == 3 and [gap["file"] for gap in whole["gaps"]] == ["c.mp4"]
    assert whole["estimated_cost_usd"] == pytest.approx(2 * half["estimated_cost_usd"], rel=0.01)
    assert not sim.calls and (await site.http.get(api())).json() == []
    goal = await site.http.post("/api/v1/estimate", json={"goal": "Buy it."})
    assert goal.status_code == 422 and "planned" in goal.text


@pytest.mark.slow
async def test_a_run_is_compared_and_asked_about_only_by_those_who_may_see_it(site, worker, sim):
    async def run(texts, **request):
        id = (await site.http.post(api(), **form(texts, **request))).json()["id"]
        return (await site.until(id, "completed"))["id"]

    old = await run({"a.txt": "The rent is $100."})
    new = await run({"b.txt": "The rent is $100."}, reuse=old)
    diff = (await site.http.get(api(new, "diff"))).json()
    assert diff["documents"] == [{"change": "renamed", "file": "b.txt", "old_name": "a.txt"}]
    assert (await site.http.get(api(old, "diff"))).status_code == 422

    stranger = await site.bearer(tenant=site.tenant + "x")
    theirs = await site.submit(node("a"), headers=stranger)
    assert (await site.http.get(api(new, "diff"), params={"old": theirs})).status_code == 404
    estimate = await site.http.post("/api/v1/estimate", **form({"a.txt": "x"}, reuse=theirs))
    assert estimate.status_code == 404

    question, blind = {"question": "What is the rent?"}, await site.bearer(roles=["submit"])
    assert (await site.http.post(api(new, "ask"), json=question, headers=blind)).status_code == 403
    sim.brain = lambda request: {"id": "answerer", "say": 'It is [b.txt: "The rent is $100"].'}
    asked = await site.http.post(api(new, "ask"), json=question)
    state = await site.until(asked.json()["id"], "completed")
    assert (state["quotes"]["verified"], state["budget_usd"]) == (1, 5)
