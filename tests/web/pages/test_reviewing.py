"""Forking a run, asking about it, comparing two, and the estimate before one starts."""

import re

from playwright.async_api import expect

from smythe_temporal.web import held_uploads
from tests.documents.inked import CLAUSE, inked
from tests.support.graphs import gate, node
from tests.web.contracts import FILES, TABLE, reader, start
from tests.web.pages.test_starting import filled_in
from tests.web.pages.visitor import IN_THE_BROWSER, MARKUP
from tests.web.site import api

pytestmark = IN_THE_BROWSER


async def runs_of(site):
    return (await site.http.get(api())).json()


async def test_a_fork_repeats_only_what_its_page_showed(ana, site, sim):
    earlier = len(sim.calls)
    nodes = [
        node("facts", label="List the facts about ${claimant}. ${notes}"),
        node("letter", ["facts"], sim={"say": "Dear Sir"}),
        gate("signoff", ["letter"]),
    ]
    graph = {"nodes": nodes, "inputs": {"claimant": "Al", "notes": "\nTwo\nlines\n"}}
    id = (await site.http.post(api(), json={"graph": graph, "max_budget_usd": 7})).json()["id"]
    await site.until(id)
    await site.decide(id, "signoff", "approve")
    await site.until(id, "completed")

    await ana.open("runs", id, "nodes", "letter")
    await ana.follow(ana.link("Fork from here"))
    await expect(ana["#preview td:first-child"]).to_have_text(["letter", "signoff"])
    await expect(ana["#preview"]).to_contain_text(
        re.compile("1 finished node.*again at: signoff", re.S)
    )
    await ana.field("A further instruction").fill(f"In French. {MARKUP}")
    await ana.field("Model").fill("claude-haiku-45")
    await ana.follow(ana.button("Start the fork"))
    await expect(ana["[role=alert]"]).to_contain_text("No price")
    await ana.field("Model").fill("")
    await ana.field("Claimant").fill("Bo")
    await ana.follow(ana.button("Start the fork"))
    await expect(ana["[role=alert]"]).to_contain_text("has changed")
    await expect(ana["#preview"]).to_contain_text("facts")
    await ana.look("fork")
    await ana.field("Claimant").fill("Al")
    await ana.follow(ana.button("Start the fork"))
    assert len(await runs_of(site)) == 1
    async with ana.page.expect_request(lambda sent: sent.method == "POST") as posted:
        await ana.follow(ana.button("Start the fork"))
    await expect(ana["#status"]).to_have_text("waiting")
    await expect(ana["#head"]).to_contain_text(f"Forked at letter from {id}")
    assert (await ana.send_again(await posted.value)).url == ana.page.url
    assert [each["budget_usd"] for each in await runs_of(site)] == [7, 7]
    calls = sim.calls[earlier:]
    assert [each.id for each in calls] == ["facts", "letter", "letter"]
    assert "In French" in calls[-1].system + calls[-1].prompt
    await ana.look("forked")

    await ana.follow(ana.link("Compare"))
    await expect(ana["#head"]).to_contain_text("The run after is waiting")


async def test_a_question_gets_a_cited_answer_with_its_page(ana, site, sim, monkeypatch):
    id = await start(site, node("memo", docs=True), files={"lease.pdf": inked(f"So *{CLAUSE}*.")})
    await site.until(id, "completed")
    said = f'Yes [lease.pdf p.1: "{CLAUSE}"], and for free [lease.pdf p.1: "at no cost to it"].'
    monkeypatch.setattr(sim, "brain", lambda _: {"id": "answerer", "say": said, "hold": 0})
    await ana.open("runs", id)
    await ana.follow(ana.link("Ask"))
    await ana.field("Your question").fill("  ")
    await ana.follow(ana.button("Ask"))
    await expect(ana["[role=alert]"].first).to_contain_text("Give a question")
    question = f"Can the tenant leave? {MARKUP} " + "Say why. " * 150 + "The end."
    await ana.field("Your question").fill(question)
    await ana.look("ask")
    async with ana.page.expect_request(lambda sent: sent.method == "POST") as posted:
        await ana.follow(ana.button("Ask"))
    await expect(ana["#output"]).to_contain_text("Looking for the answer")
    sim.release()
    await expect(ana["#head"]).to_contain_text("1 quote of 2 could not be verified")
    await expect(ana["h1"]).to_have_text(question)
    assert (await ana.send_again(await posted.value)).url == ana.page.url
    assert len(await runs_of(site)) == 2

    await ana.field("Follow up").fill("And the landlord?")
    await ana.follow(ana.button("Ask"))
    await ana[".citation button"].first.click()
    await expect(ana["#source-1 figure > svg rect"]).to_be_visible()
    await ana.page.keyboard.press("Escape")
    await ana.look("answer")
    await ana.become("vi", ["view"])
    await ana.follow(ana.link("Questions"))
    await expect(ana["#asked a"]).to_have_text(["And the landlord?", re.compile("Can the tenant")])
    await expect(ana.button("Ask")).to_have_count(0)


async def test_two_runs_are_compared(ana, site, sim, monkeypatch):
    async def run(files, memo, **keys):
        writer = node("memo", ["contracts"], sim={"say": f"# Risks\n\n{memo}"})
        id = await start(site, TABLE, writer, files=files, **keys)
        return (await site.until(id, "completed"))["id"]

    monkeypatch.setattr(sim, "brain", reader(sim))
    old = await run(FILES, "- The cap of Alder is low.\n- Elm has gone quiet.", name="Monday")
    files = {f"{MARKUP}.txt" if k == "cedar.txt" else k: text for k, text in FILES.items()}
    files["alder.txt"] = files["alder.txt"].replace("New York", "Texas")
    files["tour.mp4"] = "\0"
    memo = f"- The cap of Alder is high.\n- {MARKUP}"
    new = await run(files, memo, name="Wednesday", reuse=old)
    await ana.open("runs", new)
    await ana.follow(ana.link("Compare"))
    await expect(ana["#head"]).to_contain_text(re.compile("Monday.*Wednesday.*1 gap", re.S))
    await expect(ana["#documents"]).to_contain_text(f"{MARKUP}.txt was cedar.txt")
    await expect(ana["#cells td"].nth(1)).to_contain_text("New York")
    await expect(ana["#cells td"].nth(2)).to_contain_text("Texas")
    await expect(ana["#findings :is(del, ins)"]).to_have_text(["low.", "high."])
    await expect(ana["#findings .badge"]).to_have_text(["changed", "added", "removed"])
    await ana.look("diff")

    await site.submit(node("a"), name="Theirs", headers=await site.bearer(tenant=site.tenant + "x"))
    await ana.open("runs", old, "diff")
    await expect(ana["td a"]).to_have_text(["Wednesday"])
    await ana.look("choice")
    await ana.follow(ana.link("Wednesday"))
    await expect(ana["#cells td"].nth(1)).to_contain_text("Texas")
    assert (await site.http.delete(api(old))).is_success
    await ana.open("runs", new, "diff")
    await expect(ana["main"]).to_contain_text("There is no other run")


def uploads_to(site, monkeypatch):
    """Gives the names in each upload that reaches the server."""
    received, hold = [], site.service.uploads.hold

    def counted(person, id, documents, spool):
        received.append(sorted(documents))
        hold(person, id, documents, spool)

    monkeypatch.setattr(site.service.uploads, "hold", counted)
    return received


async def test_a_new_run_shows_its_estimate_first_and_uploads_once(ana, site, sim, monkeypatch):
    received, calls = uploads_to(site, monkeypatch), len(sim.calls)
    await filled_in(ana, {**FILES, f"{MARKUP}.mp4": "\0"})
    await expect(ana.button("Start the run")).to_have_count(0)
    await ana.field("Model").fill("claude-haiku-45")
    await ana.field("Model").press("Enter")
    await expect(ana["[role=alert]"]).to_contain_text("claude-haiku-45")
    await ana.field("Model").fill("claude-haiku-4-5")
    await ana.field("Model").press("Enter")
    await expect(ana["#estimate"]).to_contain_text(
        re.compile(r"about \$0\.0.*5 files.*1 gap", re.S)
    )
    await expect(ana["[data-over]"]).to_be_hidden()
    await ana.field("Budget").fill("0.001")
    await expect(ana["[data-over]"]).to_be_visible()
    await ana.look("estimate")
    async with ana.page.expect_response("**/new/estimate*"):
        await ana.field("Budget").press("Enter")
    assert await runs_of(site) == [] and len(sim.calls) == calls

    await ana.field("Budget").fill("3")
    await ana.field("Model").fill("offline")
    await expect(ana.button("Start the run")).to_have_count(0)
    await ana.button("See the estimate").click()
    await ana.field("Name").fill("Heron")
    await ana.follow(ana.button("Start the run"))
    state = await site.until(ana.page.url.rpartition("/")[2], "completed")
    assert (state["name"], state["budget_usd"], state["coverage"]["files"]) == ("Heron", 3, 5)
    assert len(received) == 1


async def test_files_that_are_chosen_anew_or_have_expired_are_sent_again(ana, site, monkeypatch):
    received = uploads_to(site, monkeypatch)
    await filled_in(ana, {"old.txt": CLAUSE})
    await ana.button("See the estimate").click()
    await expect(ana["#estimate"]).to_contain_text("1 file")
    monkeypatch.setattr(held_uploads, "HELD_S", 0.5)
    await ana.field("Files").set_input_files({"name": "new.txt", "mimeType": "", "buffer": b"New."})
    await ana.button("See the estimate").click()
    await expect(ana["#estimate"]).to_contain_text("2 files")
    await ana.page.wait_for_timeout(600)
    await ana.follow(ana.button("Start the run"))
    state = await site.until(ana.page.url.rpartition("/")[2], "completed")
    assert state["coverage"]["files"] == 2 and list(map(len, received)) == [1, 2, 2]


async def test_held_files_are_only_their_senders_and_few(site):
    async def send(address, upload, headers=None, **fields):
        form = {"workflow": "contract-review", "model": "offline", "upload": upload, **fields}
        parts = [(name, (None, text)) for name, text in form.items()]
        parts += [] if fields else [("documents", ("a.txt", CLAUSE))]
        return (await site.http.post(address, files=parts, headers=headers)).status_code

    assert [await send("/new/estimate", id) for id in "abc"] == [200] * 3
    for others in (await site.bearer("bo"), await site.bearer("ana", tenant=site.tenant + "x")):
        assert await send("/new", "c", others, held="true") == 410
    assert [await send("/new", id, held="true") for id in "acc"] == [410, 303, 410]
