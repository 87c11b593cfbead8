import json
from contextlib import asynccontextmanager

import pytest

from smythe_temporal.web import events
from tests.support.graphs import gate, node
from tests.web.site import api


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE_S", 0.2)
    monkeypatch.setattr(events, "TOKEN_CHECK_S", 0.2)


@asynccontextmanager
async def listening(site, id, last=None):
    """Frames as dicts of their fields. A comment's name is empty."""

    async def frames(response):
        frame = {}
        async for line in response.aiter_lines():
            if line:
                frame.update([line.split(": ", 1)])
            else:
                yield frame
                frame = {}

    headers = {"Last-Event-ID": last} if last else {}
    async with site.http.stream("GET", api(id, "events"), headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield frames(response)


async def heard(site, id, last=None, until=lambda frame: False):
    found = []
    async with listening(site, id, last) as frames:
        async for frame in frames:
            found += [frame] if "id" in frame else []
            if until(frame):
                break
    return found


def story(frames):
    told = [json.loads(frame["data"]) for frame in frames]
    return [(e["type"], e["node"], e["text"]) for e in told if e["type"] not in ("text", "restart")]


def text_of(frames):
    text = ""
    for event in (json.loads(frame["data"]) for frame in frames):
        text = {"text": text + event["text"], "restart": ""}.get(event["type"], text)
    return text


@pytest.mark.parametrize("after", ["", "node"], ids=["a keep-alive", "a status"])
async def test_a_client_that_reconnects_gets_every_later_event_once(site, worker, after):
    id = await site.submit(node("a"), gate("g", ["a"]), node("b", ["g"]))
    await site.until(id)
    before = await heard(site, id, until=lambda frame: frame.get("event", "") == after)
    await site.decide(id, "g", "approve")
    later = await heard(site, id, before[-1]["id"] if before else None)
    whole = await heard(site, id)
    assert story(before + later) == story(whole) and text_of(before + later) == text_of(whole)
    assert ("gate", "g", "Go on?") in story(whole) and story(later)[-1] == (
        "end",
        None,
        "completed",
    )
    again = await site.http.get(api(id, "events"), headers={"Last-Event-ID": later[-1]["id"]})
    assert again.status_code == 204


async def test_half_an_answer_is_charged_tried_again_and_never_the_output(site, worker, sim):
    answer = "The whole answer, from its first word to its last."
    id = await site.submit(node("a", sim={"cut": 1, "say": answer}), stream=True)
    frames = await heard(site, id)
    state = await site.until(id, "completed")
    assert text_of(frames) == state["output"] == answer and sim.counts == {"a": 2}
    assert state["unconfirmed_usd"] > 0 and state["cost_usd"] >= sim.billed_usd


@pytest.mark.parametrize("ending", ["revoked", "closing"])
async def test_a_stream_ends_with_its_token_or_its_server(site, ending):
    id = await site.submit(gate("g"))
    async with listening(site, id) as frames:
        assert await anext(frames) == {"": "keep-alive"}
        if ending == "revoked":
            await site.service.tokens.revoke("ana", site.tenant)
        site.service.closing = ending == "closing"
        rest = [frame["event"] async for frame in frames if "event" in frame]
    assert rest == (["error"] if ending == "revoked" else [])


async def test_an_id_from_elsewhere_opens_no_other_run(site, worker):
    theirs, mine = await site.submit(node("a", sim={"say": "secret"})), await site.submit(node("a"))
    first = (await heard(site, theirs))[0]["id"]
    async with listening(site, mine, first) as frames:
        assert [frame["event"] async for frame in frames if "event" in frame] == ["error"]
    junk = await site.http.get(api(mine, "events"), headers={"Last-Event-ID": "junk"})
    assert junk.status_code == 422
