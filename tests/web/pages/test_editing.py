"""A memo that a person edits at its gate."""

from playwright.async_api import expect

from smythe_temporal.spec.edits import MAX_EDIT_CHARS
from tests.support.graphs import gate, node
from tests.web.contracts import TABLE, reader, start
from tests.web.pages.visitor import IN_THE_BROWSER, MARKUP
from tests.web.site import api

pytestmark = IN_THE_BROWSER
CAP = '[alder.txt: "shall not exceed $250,000"]'
MEMO = f"## Summary\n\nAlder's liability is capped at $250,000 {CAP}.\n\nWe advise going ahead."


async def editing(ana, *others, **keys):
    memo = node("memo", sim={"say": MEMO}, cite=True)
    inputs = ["memo", *(each["id"] for each in others)]
    id = await start(ana.site, memo, *others, gate("signoff", inputs, **keys))
    await ana.site.until(id)
    await ana.open("runs", id, "gates", "signoff")
    await ana.button("Edit memo").click()
    return id, ana.field("Your version of memo")


async def state_of(site, id):
    return (await site.http.get(api(id))).json()


async def test_failed_quotes_and_untraced_figures_are_told_before_the_approval(ana, site):
    id, memo = await editing(ana)
    await expect(memo).to_be_focused()
    await memo.fill(f'{MEMO} It may not assign [alder.txt: "no assignment is allowed"].')
    await ana.button("Approve with your edit").click()
    await expect(ana["#decide [role=alert]"]).to_contain_text("Mend your version of memo")
    await expect(ana["[data-findings] .bad"].first).to_contain_text("no assignment is allowed")
    await ana.look("failed-quote")

    new = MEMO.replace("at $250,000", "at $520,000") + f" {MARKUP}"
    await memo.fill(new)
    await expect(ana["[data-findings] li"]).to_contain_text("$520,000")
    await expect(ana["[data-findings] del"]).to_have_text("$250,000")
    await expect(ana["[data-findings] ins"].last).to_have_text(MARKUP)
    await ana.page.get_by_text("As it will read").click()
    await ana["[data-findings] .citation button"].click()
    await expect(ana["[data-findings] :popover-open mark"]).to_contain_text("$250,000")
    await ana.page.keyboard.press("Escape")
    await ana.look("untraced")
    await ana.page.reload()
    await expect(memo).to_have_value(new)

    async with ana.page.expect_event("dialog") as asked:
        await ana.follow(ana.button("Approve with your edit"))
    assert "$520,000" in (await asked.value).message
    await expect(ana["#decided"]).to_contain_text("$520,000")
    assert "$520,000 [UNTRACED]" in (await site.until(id, "completed"))["output"]


async def test_an_edit_never_undoes_somebody_elses_unasked(ana, site):
    id, memo = await editing(ana, quorum=2)
    await memo.fill(f"{MEMO} Soon.")
    await ana.field("Comment").fill("Reworded.")
    theirs = MEMO.replace("going ahead", "waiting")
    await site.decide(id, "signoff", "approve", await site.bearer("bo"), edit=theirs)
    await site.until(id, gate="signoff#2")
    await ana.follow(ana.button("Approve with your edit"))
    await expect(ana["[role=alert]"]).to_contain_text("was not taken")
    assert "Soon." in await ana.field("What you had typed").input_value()

    await ana.follow(ana.link("Review signoff#2"))
    await expect(memo).to_have_value(f"{MEMO} Soon.")
    await expect(ana["[data-findings] del"]).to_have_text("waiting.")
    await ana.button("Approve with your edit").click()
    await expect(ana["#decide [role=alert]"]).to_contain_text("has changed since you began")
    await ana.look("overtaken")
    await ana.button("Discard my edit").click()
    await expect(ana["article .prose:visible"]).to_contain_text("We advise waiting.")
    await ana.follow(ana.button("Approve"))
    assert theirs in (await site.until(id, "completed"))["output"]


async def test_an_edit_goes_only_with_an_approval_and_may_be_long(ana, site):
    id, memo = await editing(ana)
    await memo.fill(f"{MEMO} Soon.")
    await ana.field("Comment").fill("Again.")
    await ana.follow(ana.button("Send back"))
    await ana.follow(ana.link("Review signoff#2"))
    await expect(memo).to_have_value(f"{MEMO} Soon.")
    await expect(ana.field("Comment")).to_have_value("")

    too_long = {"text": "x" * (MAX_EDIT_CHARS + 2)}
    checked = await site.http.post(f"/runs/{id}/nodes/memo/check", json=too_long)
    assert "2 characters too long" in checked.text
    long = ("語" * 99 + "\n") * 1200 + "."  # over a megabyte, as a form sends it
    paste = "(field, text) => { field.value = text; field.dispatchEvent(new Event('input')) }"
    await memo.evaluate(paste, long)
    await ana.follow(ana.button("Approve with your edit"))
    assert long in (await site.until(id, "completed"))["output"]


async def test_a_memo_and_a_table_are_changed_in_one_approval(ana, site, sim, monkeypatch):
    monkeypatch.setattr(sim, "brain", reader(sim))
    id, memo = await editing(ana, TABLE, node("other"))
    await memo.fill(f"{MEMO} Soon.")
    await ana.field("To send back").select_option("other")  # which must not name what is edited
    await ana["[data-cell*='elm.txt/notice_days']"].click()
    await ana["dialog [name=value]"].fill("61")
    await ana.button("Done").click()
    await ana.follow(ana.button("Approve with 1 correction and your edit"))
    [decision] = (await state_of(site, id))["decisions"]
    assert [each["node"] for each in decision["edits"]] == ["contracts", "memo"]
