"""The form that starts a run, and what becomes of its files."""

import re

import pytest
from playwright.async_api import expect

from smythe_temporal.documents import limits
from tests.web.pages.visitor import IN_THE_BROWSER, MARKUP
from tests.web.site import api

pytestmark = IN_THE_BROWSER
CLAUSE = "Either party may terminate this agreement on a change of control."


async def filled_in(ana, files, workflow="contract-review"):
    for name, text in files.items():
        (file := ana.folder / "room" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    await ana.page.goto(f"/new?workflow={workflow}")
    await ana.field("Model").fill("offline")
    await ana.field("Or a whole folder").set_input_files(ana.folder / "room")


async def started(ana):
    await ana.button("See the estimate").click()
    await ana.follow(ana.button("Start the run"))
    await expect(ana["#status"]).to_have_text(re.compile("completed|waiting"))
    return (await ana.site.http.get(api(ana.page.url.rpartition("/")[2]))).json()


async def test_litter_is_ignored_as_on_the_command_line(ana):
    litter = dict.fromkeys([".DS_Store", ".git/config", "legal/~$lock.docx"], "left behind")
    await filled_in(ana, {"lease.txt": CLAUSE, **litter})
    state = await started(ana)
    assert (state["coverage"]["files"], state["gaps"]) == (1, [])


async def test_a_file_that_is_too_large_is_a_gap(ana, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    await filled_in(ana, {"a-tour.mp4": "x" * 300_000, "lease.txt": CLAUSE})
    state = await started(ana)
    await expect(ana["#head"]).to_contain_text("1 gap: room/a-tour.mp4")
    await expect(ana["#gaps"]).to_contain_text("200 MB")
    assert (state["coverage"]["files"], state["coverage"]["unread_files"]) == (2, 1)


async def test_a_files_name_stays_as_it_is(ana):
    names = ['Lease "final" v2.txt', "__init__ *draft*.txt", "100%22.txt", "[a](b) `c`.txt"]
    await filled_in(
        ana, {**{name: f"{n}. {CLAUSE}" for n, name in enumerate(names)}, "_x_.mp4": "\0"}
    )
    state = await started(ana)
    assert {node["file"] for node in state["nodes"]} - {None} == {f"room/{x}" for x in names}
    assert state["quotes"]["verified"] and not state["quotes"]["failed"]
    await ana.page.goto(api(state["id"], "report"))
    await expect(ana["article :is(em, strong, code)"]).to_have_count(0)
    for name in [*names, "_x_.mp4"]:
        await expect(ana["article"]).to_contain_text(f"room/{name}")
    markdown = await ana.site.http.get(api(state["id"], "report"), params={"format": "md"})
    assert r"** room/\_\_init\_\_ \*draft\*.txt" in markdown.text


@pytest.mark.parametrize("own_worker", [True, False])
async def test_a_mistake_is_refused_and_the_files_are_kept(ana, site, monkeypatch, own_worker):
    monkeypatch.setattr(site.service, "has_worker", own_worker)
    await filled_in(ana, {"lease.txt": CLAUSE}, "diligence")
    for company, model, says in [
        ("   ", "offline", "'company' is required"),
        ("Acme", "antropic:claude-haiku-4-5", "antropic"),
        ("Acme", "claude-haiku-45", "claude-haiku-45"),
    ]:
        await ana.field("Company").fill(company)
        await ana.field("Model").fill(model)
        await ana.button("See the estimate").click()
        await expect(ana["[role=alert]"]).to_contain_text(says)
    await ana.look("form")
    assert (await site.http.get(api())).json() == []
    await ana.field("Model").fill("offline")
    assert (await started(ana))["coverage"]["files"] == 1


async def test_the_form_outlasts_a_sign_in_and_names_its_run(ana):
    await filled_in(ana, {"lease.txt": CLAUSE})
    await ana.field("Name").fill(f"Heron {MARKUP}")
    await ana.page.context.clear_cookies()
    await ana.button("See the estimate").click()
    await expect(ana["[role=alert]"]).to_contain_text("sign-in has expired")
    await ana.become("ana")
    await started(ana)
    await expect(ana["h1"]).to_have_text(f"Heron {MARKUP}")
    await expect(ana["#head"]).to_contain_text("Started by ana")
