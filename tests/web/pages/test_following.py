"""The list of runs, a run's page, a node's, and the report."""

import json
import re

import pypdfium2
from playwright.async_api import expect

from tests.support.graphs import gate, node
from tests.web.pages.visitor import IN_THE_BROWSER, MARKUP
from tests.web.site import api

pytestmark = IN_THE_BROWSER
CLAUSE = "The rent rises by 3% a year"


def over(items, **script):
    return {"id": "all", "kind": "map", "over": items, "each": node("one", sim=script)}


async def with_documents(site, files, *nodes):
    parts = [("request", ("run.json", json.dumps({"graph": {"nodes": nodes}})))]
    parts += [("documents", each) for each in files.items()]
    return (await site.http.post(api(), files=parts)).json()["id"]


async def find(ana, words):
    await ana["[type=search]"].fill(words)
    async with ana.page.expect_event("load"):
        await ana.page.keyboard.press("Enter")


async def test_runs_are_found_and_show_their_owner_and_their_cost_so_far(ana, site, sim):
    chain = [node("first"), node("second", ["first"], sim={"hold": 0})]
    await site.submit(*chain, name=f"Project Héron {MARKUP}", headers=await site.bearer("bo"))
    await site.until(await site.submit(node("only"), name="Project Osprey"), "completed")
    await ana.open("runs")
    await expect(ana["#runs td > a"]).to_have_text(["Project Osprey", f"Project Héron {MARKUP}"])
    await ana.look("runs")
    await find(ana, "heron BO")
    await expect(ana["#runs tbody tr"]).to_have_text([re.compile(r"by bo[\s\S]*running")])
    await expect(ana["#runs td.right"]).to_have_text(re.compile("[1-9]"))
    sim.release()
    await expect(ana["#runs .badge"]).to_have_text("completed")
    await ana.follow(ana.link("waiting"))
    await expect(ana["#runs"]).to_contain_text("No run matches")
    await expect(ana["[type=search]"]).to_have_value("heron BO")


async def test_an_item_is_found_by_any_of_its_words_and_shown(ana, site):
    cities = ["Porto", f"Lisbon, the capital {MARKUP}", "Filler. " * 200 + "Setúbal"]
    await site.until(id := await site.submit(over(cities)), "completed")
    await ana.open("runs", id)
    await find(ana, "setubal")
    await expect(ana["#rows td > a"]).to_have_text(["all/3"])
    await find(ana, "capital lisbon")
    await expect(ana["#rows tbody tr"]).to_have_text([re.compile("all/2[\\s\\S]*Lisbon")])
    await ana.look("found")
    await ana.follow(ana["#rows td > a"])
    await expect(ana["#item"]).to_contain_text(cities[1])
    await ana.look("item")


async def test_a_long_file_name_is_found_by_its_first_word(ana, site):
    name = "Marrowgate " + "master services agreement " * 5 + "v2.txt"
    id = await with_documents(site, {name: CLAUSE, "other.txt": "Other."}, over("docs"))
    await site.until(id, "completed")
    await ana.page.goto(f"/runs/{id}?find=marrowgate+v2")
    await ana.follow(ana["#rows td > a"])
    await expect(ana["#item"]).to_contain_text(name)


async def test_a_run_over_budget_offers_enough_to_finish(ana, site):
    """What is left costs far more than the step that did not fit, and has yet to be expanded."""
    items = {**over(list(range(12)), full=True), "depends_on": ["first"]}
    first = node("first", sim={"full": True}, max_tokens=200)
    id = await site.submit(first, items, max_budget_usd=0.0001)
    await site.until(id, "over_budget")
    await ana.open("runs", id)
    await expect(ana["main"]).not_to_contain_text("--budget")
    await expect(ana.field("Total budget")).to_have_value(re.compile("[1-9]"))
    await ana.look("over-budget")
    await ana.follow(ana.button("Resume"))
    await site.until(id, "completed")


async def test_the_report_of_a_stopped_review_has_its_finished_rows(ana, site):
    items = over(["Porto", "Lisbon", "Faro"], say="A finished row.", full=True)
    id = await site.submit(items, max_budget_usd=0.06, max_concurrency=1)
    await site.until(id, "over_budget")
    await ana.open("runs", id)
    await ana.follow(ana.link("Report so far"))
    await expect(ana["article"]).to_contain_text("A finished row.")
    await expect(ana["header"]).not_to_contain_text("--budget")


async def test_a_report_prints_clean_with_a_citation_open(ana, site):
    amounts = [f"$1{n}1,222,333.45" for n in range(10, 20)]
    table = "\n".join("|".join(row) for row in (["Quarterly"] * 10, ["---"] * 10, amounts))
    memo = f'Rent [lease.txt: "{CLAUSE}"].\n\n{table}\n\n' + "More.\n\n" * 60
    files = {"lease.txt": f"{CLAUSE}, says the landlord."}
    id = await with_documents(site, files, node("memo", sim={"say": memo}))
    await site.until(id, "completed")
    await ana.page.goto(api(id, "report"))
    await ana[".citation button"].click()
    with pypdfium2.PdfDocument(await ana.page.pdf(path=ana.folder / "report.pdf")) as pdf:
        pages = [page.get_textpage().get_text_bounded() for page in pdf]
    *earlier, last = ["says the landlord" in page for page in pages]
    assert last and earlier and not any(earlier)
    assert [each for each in amounts if each not in pages[0]] == []


async def test_on_a_phone_a_citation_can_be_tapped_and_a_cost_fits(ana, site):
    memo = node("memo", sim={"say": f'Rent [lease.txt: "{CLAUSE}"].'})
    id = await with_documents(site, {"lease.txt": CLAUSE}, memo, gate("signoff", ["memo"]))
    await site.until(id)
    await ana.page.set_viewport_size({"width": 360, "height": 800})
    await ana.open("runs", id, "gates", "signoff")
    assert (await ana[".citation button"].bounding_box())["height"] >= 24
    await ana.open("runs", id)
    for cost in ("$0.000123", "$1,234.56"):
        fits = "(td, cost) => { td.textContent = cost; return td.scrollWidth <= td.clientWidth }"
        assert await ana["#rows td:last-child"].first.evaluate(fits, cost)


async def test_gaps_and_untraced_figures_stand_at_the_top_of_the_run_and_the_gate(ana, site):
    memo = node("memo", sim={"say": f'The rent is $9,000 [lease.txt: "{CLAUSE}"].'})
    files = {"lease.txt": CLAUSE, "tour.mp4": "\0"}
    await site.until(id := await with_documents(site, files, memo, gate("signoff", ["memo"])))
    await ana.open("runs", id)
    for name in ("run", "gate"):
        await expect(ana["header .notice"].first).to_contain_text("1 gap: tour.mp4")
        await expect(ana["header .notice"].nth(1)).to_contain_text("1 figure could not be traced")
        await ana.look(f"doubts-{name}")
        await ana.open("runs", id, "gates", "signoff")
    await expect(ana["header"]).to_contain_text("$9,000")


async def test_a_node_that_is_not_needed_says_so_and_is_no_gap(ana, site):
    nodes = node("first"), node("fraud", ["first"], when='first == "never"')
    await site.until(id := await site.submit(*nodes), "completed")
    await ana.open("runs", id)
    await expect(ana["#rows .badge"]).to_have_text(["completed", "not needed"])
    await expect(ana["#head"]).not_to_contain_text("gap")
    await ana.follow(ana["#rows td > a"].last)
    await expect(ana["#output"]).to_contain_text("was not needed")
    await expect(ana["#output"]).to_contain_text('first == "never"')
    await ana.look("not-needed")


async def test_a_nodes_transcript_shows_what_was_sent_and_answered(ana, site):
    script = {"tools": [["search_documents", {"query": "rent"}]], "say": f"It rises. {MARKUP}"}
    reader = node("reader", sim=script, docs=True)
    await site.until(id := await with_documents(site, {"lease.txt": CLAUSE}, reader), "completed")
    await ana.open("runs", id, "nodes", "reader")
    await ana.follow(ana.link("Read the transcript"))
    first, second = await ana[".call"].all()
    await expect(first).to_contain_text(re.compile(r"Do reader[\s\S]*It calls search_documents"))
    await expect(second).to_contain_text(CLAUSE)
    await expect(second.locator("pre").last).to_have_text(f"It rises. {MARKUP}")
    await ana.look("transcript")
