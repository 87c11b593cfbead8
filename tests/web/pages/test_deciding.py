"""A gate's page, and what it leads to."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from smythe_temporal import Swarm
from tests.support.graphs import gate, node
from tests.web.pages.visitor import IN_THE_BROWSER, MARKUP

pytestmark = IN_THE_BROWSER


async def at_the_gate(ana, **keys):
    id = await ana.site.submit(node("memo"), gate("signoff", ["memo"], **keys))
    await ana.site.until(id)
    await ana.open("runs", id, "gates", "signoff")
    return id


async def decisions(site, id):
    state = (await site.http.get(f"/api/v1/runs/{id}")).json()
    return [(each["decision"], each["by"], each["comment"]) for each in state["decisions"]]


@pytest.mark.parametrize(("button", "decision"), [("Approve", "approve"), ("Send back", "revise")])
async def test_a_second_click_is_the_same_decision(ana, site, button, decision):
    id = await at_the_gate(ana)
    await ana.field("Comment").fill("Noted.")
    async with ana.page.expect_request(lambda sent: sent.method == "POST") as posted:
        await ana.button(button).dblclick(delay=30)
    await expect(ana["#status"]).to_be_visible()
    assert (await ana.send_again(await posted.value)).url.endswith(id)
    assert await decisions(site, id) == [(decision, "ana", "Noted.")]


@pytest.mark.parametrize(("returning", "kept"), [("ana", "Only below 90."), ("bo", "")])
async def test_a_comment_outlasts_its_authors_sign_in(ana, site, returning, kept):
    id = await at_the_gate(ana)
    await ana.field("Comment").fill("Only below 90.")
    await site.service.tokens.close_session((await ana.page.context.cookies())[0]["value"])
    await ana.follow(ana.button("Approve"))
    await expect(ana["[role=alert]"]).to_contain_text("sign-in had expired")
    await ana.field("Token").fill(await ana.token(returning))
    await ana.follow(ana.button("Sign in"))
    await expect(ana["[role=alert]:visible"]).to_contain_text("was not taken")
    await expect(ana.field("Comment")).to_have_value(kept)
    assert await decisions(site, id) == []


async def test_a_page_acts_only_for_the_person_who_opened_it(ana, site):
    id = await at_the_gate(ana)
    await ana.field("Comment").fill("Mine.")
    await ana.become("bo")
    await ana.follow(ana.button("Approve"))
    await expect(ana["[role=alert]"]).to_contain_text("now signed in as bo")
    await expect(ana.field("What you had typed")).to_have_value("Mine.")
    await ana.look("refused")
    await ana.open("runs", id)
    await ana.become("cy")
    await ana.follow(ana.button("Cancel the run"))
    await expect(ana["[role=alert]"]).to_contain_text("now signed in as cy")
    assert (await site.until(id))["decisions"] == []


async def test_a_gate_shows_all_that_people_have_said(ana, site):
    nodes = node("memo"), gate("legal", ["memo"]), gate("signoff", ["legal"], quorum=2)
    id = await site.submit(*nodes)
    said = ["Add the leases.", "Legal is content.", f"Only below 90. {MARKUP}"]
    steps = [("legal", "revise"), ("legal#2", "approve"), ("signoff", "approve")]
    for (name, decision), comment in zip(steps, said, strict=True):
        await site.until(id, gate=name)
        await site.decide(id, name, decision, await site.bearer("ann"), comment=comment)
    await ana.open("runs", id, "gates", "signoff")
    await expect(ana[".decisions blockquote"]).to_have_text(said)
    await ana.look("gate")


async def test_a_first_vote_shows_and_the_inbox_leads_with_what_i_can_decide(ana, site):
    voted = await at_the_gate(ana, quorum=2)
    await ana.follow(ana.button("Approve"))
    await expect(ana["#head .ask"]).to_contain_text("1 of 2")
    await ana.look("run")
    await site.until(theirs := await site.submit(gate("theirs", approvers=["cy"])))
    await site.until(mine := await site.submit(gate("mine"), name="Project Heron"))
    await ana.open()
    cards = ana["#gates a.card"]
    await expect(cards).to_have_text([re.compile(id) for id in (mine, voted, theirs)])
    await expect(cards.nth(0)).to_contain_text("for less than a minute")
    await expect(cards.nth(1)).to_contain_text("1 of 2")
    await expect(ana.page).to_have_title(re.compile(r"Inbox \(1\)"))
    await ana.look("inbox")


async def test_a_decision_that_no_worker_has_seen_leaves_the_inbox(ana, site, monkeypatch):
    monkeypatch.setattr(site.service, "swarm", swarm := Swarm(task_queue=site.tenant))
    async with swarm.worker(drain_s=0):
        await at_the_gate(ana)
        await site.http.get("/")
    await ana.follow(ana.button("Approve"))
    await expect(ana["#decided"]).to_contain_text("Approved by ana")
    await ana.open()
    await expect(ana["#gates"]).to_contain_text("Nothing is waiting")
    await ana.open("runs")
    await expect(ana["#runs .badge"]).to_have_text("running")


async def test_the_inbox_pages_through_every_gate_of_a_run(ana, site):
    await site.until(other := await site.submit(gate("other")))
    id = await site.submit(*(gate(f"g{n}") for n in range(55)))
    await ana.open("runs", id)
    await ana.follow(ana.link("45 more are waiting"))
    await expect(ana["#gates a.card"]).to_have_count(50)
    await ana.follow(ana.link("Next"))
    await expect(ana["#gates a.card"]).to_have_count(5)
    await ana.open()
    await expect(ana[".pager"]).to_contain_text("1 to 50 of 56")
    await expect(ana["#gates a.card"].first).to_contain_text(other)


async def test_a_decision_past_the_deadline_is_told_that_the_gate_expired(ana, site):
    id = await at_the_gate(ana, timeout_s=6)
    await ana.field("Comment").fill("Just in time?")
    await site.until(id, "rejected")
    await ana.follow(ana.button("Approve"))
    await expect(ana["h1"]).to_have_text("This gate has expired")
    await expect(ana["main"]).not_to_contain_text("rejected")
    await expect(ana["main"]).to_contain_text("Just in time?")
    await ana.look("expired")


async def test_a_long_comment_is_neither_cut_nor_lost(ana, site):
    id, line = await at_the_gate(ana), "😀" + "x" * 98 + "\n"
    await ana.field("Comment").focus()
    await ana.page.keyboard.insert_text(line * 120)
    await expect(ana["#decide"]).to_contain_text("2,000 characters too long")
    await ana.button("Approve").click()
    await expect(ana.field("Comment")).to_have_value(line * 120)
    form = {"decision": "approve", "comment": line * 120}
    unguarded = await site.http.post(f"/runs/{id}/gates/signoff", data=form)
    assert "2,000 characters too long" in unguarded.text and line * 120 in unguarded.text
    await ana.field("Comment").fill(line * 100)
    await ana.follow(ana.button("Approve"))
    assert await decisions(site, id) == [("approve", "ana", (line * 100).strip())]


async def test_an_approver_written_with_a_space_can_decide(ana, site):
    id = await at_the_gate(ana, approvers=["ana "])
    await ana.follow(ana.button("Approve"))
    await site.until(id, "completed")


async def test_a_rejection_has_a_reason_and_is_no_failure(ana, site):
    id = await at_the_gate(ana)
    await ana.button("Reject").click()
    await expect(ana.field("Comment")).to_be_focused()
    unguarded = await site.http.post(f"/runs/{id}/gates/signoff", data={"decision": "reject"})
    assert "Say why" in unguarded.text
    await ana.page.keyboard.type("Too dear.")
    await ana.follow(ana.button("Reject"))
    await expect(ana["#status"]).to_have_text("rejected")
    await expect(ana["main"]).not_to_contain_text("smythe-temporal")
    await expect(ana["#rows .badge"]).to_have_text(["completed", "rejected"])
    await expect(ana["main"]).not_to_contain_text("failed")
    await ana.look("rejected")


async def test_enter_never_approves(ana, site):
    id = await site.submit(node("a"), node("b"), gate("signoff", ["a", "b"]))
    await site.until(id)
    await ana.open("runs", id, "gates", "signoff")
    # Whatever field the form gains, as well as those that it has.
    await ana["#decide"].evaluate("form => form.append(document.createElement('input'))")
    for field in await ana["#decide :is(input, textarea, select):visible"].all():
        await field.press("Enter")
        await ana.page.keyboard.press("Escape")
    await asyncio.sleep(0.5)
    assert ana.page.url.endswith("/signoff") and await decisions(site, id) == []


async def test_a_token_that_only_submits_is_led_to_a_page_that_it_may_see(ana):
    await ana.become("intake", ["submit"])
    await ana.open("runs")
    await ana.follow(ana["main a"])
    await expect(ana["h1"]).to_have_text("Choose a workflow")
    await ana.open()
    await expect(ana["h1"]).to_have_text("Choose a workflow")
