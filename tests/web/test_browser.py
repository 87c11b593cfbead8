"""Screenshots land in the test's folder: run with --basetemp=FOLDER to look at them."""

import re

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.graphs import gate, node
from tests.support.simulator import text_of
from tests.web.browser import follow, look, serve, signed_in

pytestmark = pytest.mark.slow

MARKUP = "<script>document.title='taken'</script><img src=x onerror=document.title='taken'>"
CLAUSE = "Customer may terminate on a change of control"
MEMO = f"""## Summary

**Proceed at ${{}} million**, on conditions. The largest customer can walk away
[room/contracts/supply.txt: "{CLAUSE}"].

## Findings

| Topic | Severity | Evidence |
|---|---|---|
| Change of control | High | Consent is a condition of closing |
| Debt | Medium | [supply.txt: "The lender has waived the default"] |

{MARKUP} ![chart](http://127.0.0.1:1/chart.png)"""


def started(url, link, nodes):
    answer = httpx2.post(
        f"{url}/api/v1/runs",
        json={"graph": {"nodes": nodes}, "max_concurrency": 64},
        headers={"Authorization": f"Bearer {link.partition('#')[2]}"},
        timeout=60,
    )
    return f"{url}/runs/{answer.json()['id']}"


def test_from_upload_to_signed_report(app, sim, tmp_path):
    def brain(request):
        revised = "Bid lower" in text_of(request["messages"])
        # Holds the call that asks the first reader to mend its false quote.
        return {"id": "any", "say": MEMO.format(80 if revised else 96), "hold": 1}

    sim.brain = brain
    (tmp_path / "room/contracts").mkdir(parents=True)
    (tmp_path / "room/contracts/supply.txt").write_text(f"Fictional. {MARKUP}\n{CLAUSE}, at once.")
    (tmp_path / "room/scans.zip").write_bytes(b"PK")
    server, url, link = serve(app)
    with signed_in(url, link) as page:
        follow(page, page.get_by_role("link", name="Start a run"))
        look(page, tmp_path, "workflows")
        follow(page, page.get_by_role("link", name="diligence").first)
        page.get_by_label("Company").fill("Acme <b>& Sons</b>")
        page.get_by_role("button", name="See the estimate").click()
        expect(page.get_by_role("alert")).to_contain_text("Upload at least one")
        page.get_by_label("Or a whole folder").set_input_files(tmp_path / "room")
        look(page, tmp_path, "form")
        page.get_by_role("button", name="See the estimate").click()
        follow(page, page.get_by_role("button", name="Start the run"))

        expect(page.locator("#rows .badge.running").first).to_be_visible()
        expect(page.locator("h1")).to_contain_text("Acme <b>& Sons</b>")
        look(page, tmp_path, "running")
        follow(page, page.locator("#rows .child a").first)
        expect(page.locator(".stream")).to_contain_text(MARKUP)
        page.go_back()
        sim.release()
        expect(page.get_by_role("link", name="Review signoff")).to_be_visible()
        follow(page, page.get_by_role("link", name="Inbox"))
        expect(page.locator("#gates a.card")).to_be_visible()
        look(page, tmp_path, "inbox")
        follow(page, page.locator("#gates a.card"))

        expect(page.locator("article .prose")).to_contain_text(MARKUP)
        expect(page.get_by_text("1 quote of 2 could not be verified")).to_be_visible()
        page.locator("article .citation button").first.press("Enter")
        expect(page.locator(":popover-open mark")).to_have_text(CLAUSE)
        expect(page.locator(":popover-open")).to_contain_text(MARKUP)
        page.screenshot(path=tmp_path / "passage.png")
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Send back").click()
        expect(page.get_by_label("Comment")).to_be_focused()
        page.keyboard.type("Bid lower.")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)

        follow(page, page.get_by_role("link", name="Review signoff#2"))
        expect(page.locator("#changes del")).to_have_text(" $96")
        expect(page.locator("#changes ins")).to_have_text(" $80")
        look(page, tmp_path, "gate")
        follow(page, page.get_by_role("button", name="Approve"))
        expect(page.locator("#status")).to_have_text("completed")
        look(page, tmp_path, "completed")
        follow(page, page.get_by_role("link", name="Open the report"))

        expect(page.locator("article")).to_contain_text("Proceed at $80 million")
        expect(page.locator("article")).to_contain_text(MARKUP)
        expect(page.locator("#coverage")).to_contain_text("scans.zip")
        expect(page.locator("#decisions li strong")).to_have_text(["Sent back", "Approved"])
        look(page, tmp_path, "report")
        assert page.title() != "taken" and page.locator("img, script").count() == 0
    assert link.partition("#")[2] not in server.log().partition("Serving at")[2]


def test_a_refresh_does_not_swallow_a_click(app, sim):
    _, url, link = serve(app)
    run_page = started(url, link, [node("held", sim={"hold": 0})])
    with signed_in(url, link) as page:
        page.goto(run_page)
        expect(page.locator("#rows .badge.running")).to_be_visible()
        page.locator("#rows td > a").hover()
        page.mouse.down()
        sim.release()
        page.wait_for_timeout(4000)  # only a page that redraws meanwhile can fail
        page.mouse.up()
        page.wait_for_url(f"{run_page}/nodes/held")


def test_a_thousand_nodes_stay_usable_while_they_run(app, sim, tmp_path):
    items = [{"id": f"item-{n}", "model": "offline"} for n in range(998)]
    held = node("held", sim={"hold": 0, "say": "Held no longer."})
    nodes = [held, *items, gate("signoff", ["held", "item-997"])]
    _, url, link = serve(app)
    run_page = started(url, link, nodes)
    with signed_in(url, link) as page:
        page.goto(run_page)
        page.get_by_label("Find a node").fill("item-99")
        expect(page.locator("#head")).to_contain_text("998 of 1,000 done", timeout=300_000)
        expect(page.get_by_label("Find a node")).to_be_focused()
        assert page.locator("#rows tr").count() == 51
        look(page, tmp_path, "thousand")
        with page.expect_event("load"):
            page.keyboard.press("Enter")
        expect(page.locator("#rows td > a")).to_have_count(9)
        follow(page, page.locator("#graph .cell.running"))
        expect(page.locator("#status")).to_have_text("running")
        sim.release()
        expect(page.locator("#output .prose p")).to_have_text("Held no longer.")
        look(page, tmp_path, "node")


def test_a_new_tokens_link_leads_to_the_server_that_is_running(app):
    server, url, _ = serve(app, "--no-worker")
    made = app.call("token", "create", "bo")
    address = re.search(r"http://\S+", made.stderr)[0]
    assert address == f"{url}/signin"
    with signed_in(url, f"{address}#{made.stdout.strip()}") as page:
        expect(page.locator("h1")).to_have_text("Waiting for a decision")
    server.kill()
    server.wait()
    assert url not in app.call("token", "create", "cy").stderr
