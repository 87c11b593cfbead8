"""The table as a grid, and its correction at a gate."""

import re

import pytest
from playwright.async_api import expect

from smythe_temporal.web import grid
from tests.support.graphs import gate, node
from tests.web.contracts import FILES, TABLE, reader, start
from tests.web.pages.visitor import IN_THE_BROWSER, MARKUP
from tests.web.site import api

pytestmark = IN_THE_BROWSER
NAMES = "tbody th .value"


@pytest.fixture(autouse=True)
def scripted(sim, monkeypatch):
    monkeypatch.setattr(sim, "brain", reader(sim))


async def at_the_gate(ana, files=FILES, **keys):
    id = await start(ana.site, TABLE, gate("signoff", ["contracts"], **keys), files=files)
    await ana.site.until(id)
    await ana.open("runs", id, "gates", "signoff")
    return id


def cell(ana, name, column):
    return ana[f"[data-cell*='{name}.txt/{column}']"].first


async def type_in(ana, name, column, text):
    await cell(ana, name, column).click()
    await ana["dialog [name=value]"].fill(text)


async def correct(ana, name, column, text):
    await type_in(ana, name, column, text)
    await ana["dialog .primary"].click()
    await expect(ana["dialog"]).to_be_hidden()


async def shows(ana, *names):
    await expect(ana[NAMES]).to_have_text([f"{name}.txt" for name in names])


async def edited(site, id):
    rows = (await site.http.get(api(id, "table"), params={"format": "json"})).json()["rows"]
    return {
        f"{row['item']}/{name}": each.get("value")
        for row in rows
        for name, each in row["cells"].items()
        if each["state"] == "edited"
    }


async def expire(ana):
    await ana.site.service.tokens.close_session((await ana.page.context.cookies())[0]["value"])


async def sign_in_again(ana, name="ana"):
    await ana.field("Token").fill(await ana.token(name))
    await ana.follow(ana.button("Sign in"))


async def test_sorting_filtering_and_a_cells_source(ana, site):
    id = await start(site, TABLE, files={**FILES, f"{MARKUP}.zip": b"PK"})
    await site.until(id, "completed")
    await ana.open("runs", id)
    await ana.follow(ana.link("Open the table"))
    await expect(ana[NAMES].filter(has_text=MARKUP)).to_have_count(1)
    await expect(cell(ana, "cedar", "liability_cap")).to_contain_text("USD 900,000 Unverified")
    await expect(cell(ana, "birch", "notice_days")).to_have_text("In conflict")
    await expect(cell(ana, "elm", "exclusive")).to_have_text("Not found")
    await ana.look("table")

    await ana.field("Find rows").fill(".TXT")
    await shows(ana, "alder", "birch", "cedar", "elm")
    await ana.link("Notice days").click()
    await shows(ana, "cedar", "alder", "elm", "birch")
    await ana.field("Filter Liability cap").fill("> 0.5m")
    await shows(ana, "cedar", "birch")
    await ana.page.reload()
    await shows(ana, "cedar", "birch")
    await ana.link("Unverified 1").click()
    await shows(ana, "cedar")
    await ana.field("Filter Expires").fill("soon")
    await expect(ana["[role=alert]:visible"]).to_contain_text("Write a date")
    await ana.link("Clear the filters").click()
    await expect(ana.field("Filter Expires")).to_have_value("")

    await cell(ana, "birch", "notice_days").click()
    await expect(ana["dialog mark"]).to_contain_text(["on 120 days", "45 days is enough"])
    await expect(ana["dialog blockquote"].first).to_contain_text("shall not exceed $1,200,000")
    await expect(ana["dialog form:visible"]).to_have_count(0)
    await ana.look("cell")
    await cell(ana, "elm", "governing_law").click()
    await expect(ana["dialog mark"]).to_contain_text(["laws of Ontario"])
    await ana.page.keyboard.press("Escape")
    await ana.page.set_viewport_size({"width": 390, "height": 850})
    await cell(ana, "alder", "expires").click()
    await expect(ana["dialog:modal mark"]).to_contain_text("2031-03-31")


async def test_cells_are_corrected_by_keyboard_and_approved(ana, site):
    id, keys = (
        await at_the_gate(ana, {**FILES, "willow.txt": FILES["alder.txt"]}),
        ana.page.keyboard,
    )
    await expect(ana["header .notice"]).to_contain_text("2 cells to check: 1 unverified, 1 in conf")
    await ana.field("Filter Governing law").focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        await keys.press(key)
    await expect(ana["dialog h2"].first).to_be_focused()
    await expect(ana["dialog .meaning"]).to_contain_text("does not give")
    await ana.field("Amount").fill("plenty")
    await expect(ana["[data-verdict]"]).to_contain_text("Write an amount")
    await keys.press("Enter")
    await expect(ana["dialog"]).to_be_visible()
    await ana.field("Amount").fill("90k")
    await ana.field("The document's words").fill("shall not exceed $9")
    await ana.field("The document's words").fill("is capped at $90,000")
    await expect(ana["[data-verdict]"]).to_contain_text("failed the check")
    await ana.field("The document's words").fill("shall not exceed $90,000")
    await expect(ana["[data-verdict]"]).to_contain_text("USD 90,000")
    await ana.look("correcting")
    await ana.field("Amount").press("Enter")
    await expect(cell(ana, "cedar", "liability_cap")).to_be_focused()
    await expect(cell(ana, "cedar", "liability_cap")).to_contain_text("USD 90,000 Not sent yet")

    await correct(ana, "elm", "expires", "2030-02-01")
    await correct(ana, "alder", "governing_law", MARKUP)
    await expect(ana["tbody tr:last-child"]).to_contain_text(MARKUP)  # its copy
    await cell(ana, "birch", "exclusive").click()
    await ana["dialog [name=value]"].select_option("Yes")
    await ana.button("Row below").click()
    await expect(ana["dialog .eyebrow"]).to_have_text("cedar.txt")
    await ana.button("There is none").click()
    await keys.press("Escape")
    await ana.button("Undo birch.txt, Exclusive").click()
    await ana.look("corrected")
    async with ana.page.expect_request(re.compile(r"gates/signoff\?")) as posted:
        await ana.button("Approve with 4 corrections").dblclick(delay=30)
    await expect(ana["#decided"]).to_contain_text("USD 900,000")
    assert "/gates/" not in (await ana.send_again(await posted.value)).url
    assert await edited(site, id) == {
        "alder.txt/governing_law": MARKUP,
        "willow.txt/governing_law": MARKUP,
        "cedar.txt/liability_cap": 90_000,
        "cedar.txt/exclusive": None,
        "elm.txt/expires": "2030-02-01",
    }
    assert "90k" not in await ana.page.evaluate("JSON.stringify(sessionStorage)")

    # Another tab's corrections were not the ones that counted, and it must be told so.
    other = (await posted.value).post_data.replace("2030-02-01", "2030-03-01")
    form = {"Origin": site.url, "Content-Type": "application/x-www-form-urlencoded"}
    late = await ana.page.request.post((await posted.value).url, data=other, headers=form)
    assert late.status == 409


async def test_nothing_typed_is_lost(ana, site, monkeypatch):
    monkeypatch.setattr(grid, "PAGE_ROWS", 2)
    id = await at_the_gate(ana)
    await ana.field("Comment").fill("Checked.")
    await correct(ana, "birch", "notice_days", "45")
    await ana.link("Next").click()
    await type_in(ana, "elm", "notice_days", "sixty")
    await ana.page.keyboard.press("Escape")
    await ana.button("Approve with 2 corrections").click()
    await ana.page.wait_for_timeout(1000)  # for the check that the typing has left due
    await expect(ana["#decide [role=alert]"]).to_contain_text("Mend or undo 1 correction")
    await ana.link("Notice days").click()
    await ana.link("Last").click()
    await shows(ana, "elm", "birch")
    await expect(cell(ana, "elm", "notice_days")).to_contain_text("sixty Needs mending")

    await cell(ana, "elm", "notice_days").click()
    await expect(ana["dialog [name=value]"]).to_have_value("sixty")
    await expire(ana)
    await ana["dialog [name=value]"].fill("61")
    await ana.follow(ana["dialog"].get_by_role("link", name="Sign in again"))
    await sign_in_again(ana, "bo")
    await expect(ana.button("Approve")).to_be_visible()
    await expect(ana.field("Comment")).to_have_value("")
    await ana.become("ana")
    await ana.page.reload()
    await shows(ana, "elm", "birch")
    await expect(ana["#mine ins"]).to_have_text(["45", "61"])

    await ana.field("Comment").fill("x" * 10_001)
    await ana.page.evaluate("document.querySelector('[name=comment]').setCustomValidity('')")
    await ana.follow(ana.button("Approve with 2 corrections"))
    await expect(ana["header [role=alert]"]).to_contain_text("too long")
    await ana.field("Comment").fill("Checked.")
    await ana.page.wait_for_load_state("networkidle")
    await expire(ana)
    await ana.follow(ana.button("Approve with 2 corrections"))
    await sign_in_again(ana)
    await expect(ana.field("Comment")).to_have_value("Checked.")
    await ana.follow(ana.button("Approve with 2 corrections"))
    assert await edited(site, id) == {"birch.txt/notice_days": 45, "elm.txt/notice_days": 61}


async def test_a_row_is_sent_back_and_corrections_wait_for_the_next_round(ana, site, sim):
    id = await at_the_gate(ana)
    before = sim.counts
    await correct(ana, "birch", "notice_days", "45")
    await correct(ana, "cedar", "liability_cap", "80,000")
    await cell(ana, "cedar", "liability_cap").click()
    await ana["dialog summary"].click()
    await ana.field("do differently").fill("Look again at clause 2.")
    await ana.look("sending-back")
    await ana.follow(ana.button("Send the row back"))
    await expect(cell(ana, "cedar", "liability_cap")).to_have_text("USD 90,000 ✓")
    await ana.follow(ana.link("Review signoff#2"))
    assert sim.counts - before == {"cedar": 1}
    await expect(ana["#changes .hunk"]).to_contain_text(["cedar.txt, Liability cap"])

    await ana.button("Approve with 2 corrections").click()
    await expect(ana["#decide [role=alert]"]).to_contain_text("Mend or undo 1 correction")
    await expect(ana["#mine"]).to_contain_text("It has become “USD 90,000” since")
    await ana.look("next-round")
    await ana.button("Keep mine").click()
    await ana.follow(ana.button("Approve with 2 corrections"))
    assert await edited(site, id) == {
        "birch.txt/notice_days": 45,
        "cedar.txt/liability_cap": 80_000,
    }


async def test_a_row_is_sent_back_from_the_gate_of_a_memo_made_from_it(ana, site):
    id = await start(site, TABLE, node("memo", ["contracts"]), gate("signoff", ["memo"]))
    await site.until(id)
    await ana.open("runs", id, "table")
    await cell(ana, "cedar", "liability_cap").click()
    await ana["dialog summary"].click()
    await ana.field("do differently").fill("Look again.")
    await site.decide(id, "signoff", "revise", comment="Shorter.")
    await site.until(id, gate="signoff#2")
    await ana.button("Send the row back").click()
    await expect(ana["dialog [role=alert]:visible"]).to_contain_text("Open now: signoff#2")
    await ana.page.reload()
    await cell(ana, "cedar", "exclusive").click()
    await expect(ana.field("do differently")).to_have_value("Look again.")
    await ana.follow(ana.button("Send the row back"))
    await expect(ana.link("Review signoff#3")).to_be_visible()
    await expect(cell(ana, "cedar", "liability_cap")).to_have_text("USD 90,000 ✓")


async def test_an_approver_may_still_correct_and_a_reader_may_not(ana, site):
    id = await at_the_gate(ana, quorum=2)
    await site.decide(id, "signoff", "approve")
    await ana.page.reload()
    await expect(ana["#decide .primary"]).to_be_hidden()
    await cell(ana, "cedar", "liability_cap").click()
    await ana.button("Confirm USD 900,000").click()
    await ana.button("Done").click()
    await ana.follow(ana.button("Approve with 1 correction"))
    await ana.become("vi", ["view"])
    await ana.follow(ana.link("Review signoff#2"))
    await expect(cell(ana, "cedar", "liability_cap")).to_have_text("USD 900,000 Edited")
    await expect(ana[".facts dd"].first).to_have_text("22 of 22 verified")
    await cell(ana, "cedar", "liability_cap").click()
    await expect(ana["dialog mark"]).to_contain_text("shall not exceed")
    await expect(ana["dialog :is(form, details):visible"]).to_have_count(0)


async def test_half_a_date_is_not_taken_for_none_and_signing_out_leaves_nothing(ana):
    await at_the_gate(ana)
    await cell(ana, "alder", "expires").click()
    await ana["dialog [name=value]"].press("Backspace")
    await expect(ana["[data-verdict]"]).to_contain_text("Write a date")
    await ana.button("Close").click()
    assert "alder.txt" in await ana.page.evaluate("JSON.stringify(sessionStorage)")
    await ana.follow(ana.button("Sign out"))
    assert await ana.page.evaluate("sessionStorage.length") == 0


async def test_the_table_fills_in_while_the_run_works_and_stays_when_it_stops(ana, site, sim):
    sim.brain = reader(sim, elm={"hold": 0})
    id = await start(site, TABLE)
    await ana.open("runs", id)
    await ana.follow(ana.link("Table so far"))
    await expect(ana["#head"]).to_contain_text("1 row of 4 is not finished")
    await expect(cell(ana, "elm", "expires")).to_have_text("Unread")
    await site.http.post(api(id, "cancel"))
    await expect(ana["#head"]).to_contain_text("Resume the run to read them")
    await ana.field("Filter Notice days").fill(">= 30")
    await shows(ana, "alder")
    await expect(ana[".tabular"]).to_contain_text("2 more rows might match")
    await ana.look("stopped")

    await site.http.post(api(id, "resume"), json={})
    await ana.page.reload()
    await ana.field("Filter Notice days").focus()
    sim.release()
    await shows(ana, "alder", "elm")
    await expect(ana.field("Filter Notice days")).to_be_focused()
