"""Screenshots land in the test's folder: run with --basetemp=FOLDER to look at them."""

import json

import httpx2
import pytest
from playwright.sync_api import expect

from tests.documents.files import pdf
from tests.support.graphs import gate, node, until
from tests.support.simulator import text_of
from tests.web.browser import follow, look, serve, signed_in

pytestmark = pytest.mark.slow

RENT = "The rent is due on the first day of each month."
FILES = {
    "lease.txt": RENT.encode(),
    "supply.txt": b"A fictional supply agreement.",
    "loan.pdf": pdf("A fictional loan, whose second page is a scan.", "", scanned=(2,)),
    "<b>tour.mp4": b"film",
}


def test_the_console_and_the_report_show_gaps(app, sim, tmp_path):
    def brain(request):
        refused = "supply agreement" in text_of(request["messages"])
        return {"id": "reader", "stop": "refusal" if refused else "end_turn"}

    sim.brain = brain
    each = {"label": "${item}", "failure_policy": "skip"}
    said = f'Go on. [lease.txt: "{RENT}"] There is no debt [loan.pdf: "The loan is repaid"].'
    nodes = [
        {"id": "flags", "kind": "map", "over": "docs", "each": each},
        node("memo", ["flags"], sim={"say": said}, coverage=True),
        gate("signoff", ["memo"]),
    ]
    _, url, link = serve(app)
    token = {"Authorization": f"Bearer {link.partition('#')[2]}"}
    with httpx2.Client(base_url=f"{url}/api/v1", headers=token, timeout=60) as api:
        form = {"request": json.dumps({"graph": {"nodes": nodes}})}
        documents = [("documents", file) for file in FILES.items()]
        id = api.post("/runs", data=form, files=documents).json()["id"]
        until(lambda: api.get(f"/runs/{id}").json()["waiting_for"])
    with signed_in(url, link) as page:

        def check(name):
            expect(page.get_by_text("This work has 3 gaps")).to_be_visible()
            expect(page.locator(".facts")).to_contain_text("2 of 4 read")
            expect(page.locator(".facts")).to_contain_text("1 of 2 verified")
            for gap in ("flags/supply.txt", "loan.pdf", "<b>tour.mp4"):
                expect(page.locator(".gaps").get_by_text(gap, exact=True)).to_be_visible()
            look(page, tmp_path, name)

        page.goto(f"{url}/runs/{id}")
        check("run")
        follow(page, page.get_by_role("link", name="Review signoff"))
        check("gate")
        follow(page, page.get_by_role("button", name="Approve"))
        follow(page, page.get_by_role("link", name="Open the report"))
        check("report")
        page.goto(f"{url}/runs")
        expect(page.get_by_text("with 3 gaps")).to_be_visible()
        look(page, tmp_path, "runs")
        sim.brain = lambda _: {"id": "reader"}
        page.goto(f"{url}/runs/{id}")
        look(page, tmp_path, "completed")
        follow(page, page.get_by_role("button", name="Retry what was skipped"))
        expect(page.get_by_text("This work has 2 gaps")).to_be_visible()
        expect(page.get_by_role("link", name="Review signoff")).to_be_visible()
