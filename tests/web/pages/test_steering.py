"""Answering a question, sending an event, pausing, and retrying what was skipped."""

import json
import re
from datetime import date
from typing import Literal

from playwright.async_api import expect
from pydantic import BaseModel, Field

from tests.support.graphs import gate, node
from tests.web.pages.visitor import IN_THE_BROWSER, MARKUP
from tests.web.site import api

pytestmark = IN_THE_BROWSER


class Insurer(BaseModel):
    name: str


class Claim(BaseModel):
    policy: str = Field(pattern=r"^\d{4}$", max_length=4, description=f"Four digits. {MARKUP}")
    amount: float = Field(ge=0)
    injured: bool
    kind: Literal["theft", "fire"] = "fire"
    happened_on: date
    covers: list[Literal["car", "home"]]
    witnesses: list[str] = []
    excess: int | None = None
    insurer: Insurer


async def output_of(site, id):
    return (await site.until(id, "completed"))["output"]


async def test_a_question_has_a_form_made_from_its_schema(ana, site):
    asked = {"id": "claim", "kind": "question", "label": "What is claimed?"}
    await site.until(id := await site.submit({**asked, "output_schema": Claim.model_json_schema()}))
    await ana.open("runs", id)
    await ana.follow(ana.link("Answer claim"))
    await expect(ana["#decide"]).to_contain_text(MARKUP)
    typed = {"Policy": "42", "Amount": "12.5", "Happened On": "2026-05-03", "Witnesses": "Al\n7"}
    for label, text in {**typed, "Insurer": '{"name": "Acme"}'}.items():
        await ana.field(label).fill(text)
    await ana.field("Injured").select_option(label="No")
    await ana.field("home").check()
    await ana.field("Amount").press("Enter")
    await ana.follow(ana.button("Answer"))
    await expect(ana["[role=alert]"]).to_contain_text("policy")
    await expect(ana["[role=alert]"]).not_to_contain_text("properties")
    await ana.look("question")
    await ana.field("Policy").fill("0042")
    async with ana.page.expect_request(lambda sent: sent.method == "POST") as posted:
        await ana.follow(ana.button("Answer"))
    assert json.loads(await output_of(site, id)) == {
        "policy": "0042",
        "amount": 12.5,
        "injured": False,
        "kind": "fire",
        "happened_on": "2026-05-03",
        "covers": ["home"],
        "witnesses": ["Al", "7"],
        "insurer": {"name": "Acme"},
    }
    assert (await ana.send_again(await posted.value)).url.endswith(id)


async def test_a_question_with_no_schema_takes_a_text(ana, site):
    await site.until(id := await site.submit({"id": "q", "kind": "question", "label": "Which?"}))
    await ana.open("runs", id, "gates", "q")
    await ana.field("Answer").fill("42")
    await ana.follow(ana.button("Answer"))
    await expect(ana["#decided"]).to_contain_text("Answered by ana")
    assert (await site.until(id, "completed"))["decisions"][0]["value"] == "42"


async def test_a_run_says_what_it_waits_for_and_takes_the_event(ana, site):
    schema = {"type": "object", "properties": {"ref": {"type": "string", "minLength": 3}}}
    police = {"id": "report", "kind": "wait", "event": "police", "output_schema": schema}
    bare = {"id": "bell", "kind": "wait", "event": "ring", "label": f"Listen. {MARKUP}"}
    id = await site.submit(police, bare, {"id": "cool-off", "kind": "wait", "for_s": 86400})
    await ana.open("runs", id)
    await expect(ana["#head .ask"]).to_have_count(3)
    await expect(ana["#head"]).to_contain_text(re.compile("cool-off waits until .* UTC"))
    await expect(ana["#head"]).to_contain_text(MARKUP)
    await ana.look("waiting")
    await ana.follow(ana.link("Send police"))
    await ana.field("Ref").fill("7")
    await ana.follow(ana.button("Send"))
    await expect(ana["[role=alert]"]).to_contain_text("too short")
    await ana.look("event")
    await ana.field("Ref").fill("007")
    await ana.follow(ana.button("Send"))
    await ana.follow(ana.link("Send ring"))
    await ana.follow(ana.button("Send"))
    await expect(ana["#head .ask"]).to_have_count(1)
    nodes = (await site.http.get(api(id))).json()["nodes"]
    assert [each["output"] for each in nodes] == ['{"ref": "007"}', "{}", None]


async def test_a_run_is_paused_and_resumed_and_its_gate_stays_in_the_inbox(ana, site):
    await site.until(id := await site.submit(gate("go"), node("after", ["go"])))
    await ana.open("runs", id)
    await ana.follow(ana.button("Pause"))
    await expect(ana["#status"]).to_have_text("paused")
    await ana.look("paused")
    await ana.open()
    await ana.follow(ana["#gates a.card"])
    await ana.follow(ana.button("Approve"))
    await expect(ana["#status"]).to_have_text("paused")
    await ana.follow(ana.button("Resume"))
    await expect(ana["#status"]).to_have_text("completed")


async def test_what_was_skipped_is_a_gap_at_the_top_and_can_be_retried(ana, site):
    flaky = node("flaky-once", sim={"fail": [400]}, failure_policy="skip")
    await site.until(id := await site.submit(flaky, node("sound")), "completed")
    await ana.open("runs", id)
    await expect(ana["#head"]).to_contain_text("1 gap: flaky-once")
    await ana.look("gap")
    await ana.follow(ana.button("Retry what was skipped"))
    await expect(ana["#rows .badge"]).to_have_text(["completed", "completed"])
    await expect(ana["#head"]).not_to_contain_text("gap")
