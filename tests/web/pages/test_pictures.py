"""The picture of a cited page, in the console and in the report."""

import re
from base64 import b64decode
from email.message import EmailMessage
from io import BytesIO
from zipfile import ZipFile

import lxml.html
import pytest
from playwright.async_api import expect

from smythe_temporal.client import pictures
from smythe_temporal.documents.readers import formats
from tests.documents.inked import CLAUSE, FILLER, assert_marks_the_blue, inked, photographed, saved
from tests.support.graphs import gate, node
from tests.web.contracts import FILES, TABLE, reader, start
from tests.web.pages.visitor import IN_THE_BROWSER, MARKUP
from tests.web.site import api

pytestmark = IN_THE_BROWSER
LEASE = inked(f"A fictional lease.\n{FILLER}", f"{FILLER}\nIf it wishes, *{CLAUSE}*.\n{FILLER}")
CITED = f'It can end [lease.pdf p.2: "{CLAUSE}"].'


async def cited(site, memo, files=None):
    writer = node("memo", cite=True, sim={"say": memo})
    id = await start(site, writer, gate("signoff", ["memo"]), files=files or {"lease.pdf": LEASE})
    await site.until(id)
    return id


def assert_highlighted(html, count=1):
    """Each whole page in the markup has its highlight on the words that are printed in blue."""
    page = lxml.html.fromstring(html)
    views = page.xpath("//*[@class='pages']//details/svg")
    assert len(views) == count
    for view in views:
        url = page.get_element_by_id(view.find(".//use").get("href")[1:]).get("href")
        boxes = [
            [float(x.get(k)) for k in ("x", "y", "width", "height")] for x in view.iter("rect")
        ]
        areas = [(x, y, x + width, y + height) for x, y, width, height in boxes]
        assert_marks_the_blue(b64decode(url.partition(",")[2]), areas)


async def report(site, id):
    return (await site.http.get(api(id, "report"))).text


async def test_the_console_draws_a_page_only_when_its_citation_is_opened(ana, site):
    id = await cited(site, f'{CITED} It is free [lease.pdf p.1: "there is no rent to pay"].')
    asked = []
    ana.page.on("request", lambda sent: "/pages?" in sent.url and asked.append(sent.url))
    await ana.open("runs", id, "gates", "signoff")
    assert not asked
    await ana[".citation button"].first.click()
    await expect(ana["#source-1 figure > svg"]).to_be_visible()
    assert_highlighted(await ana.page.content())
    await ana.look("citation")
    await ana["#source-1 summary"].click()
    await expect(ana["#source-1 details svg"]).to_be_visible()
    await ana.page.keyboard.press("Escape")
    [address] = asked
    assert "tenant" not in address

    await ana["#source-2"].get_by_text("Show the page").click()
    await expect(ana["#source-2 figure"]).to_contain_text("was not verified, so it is not marked")
    await expect(ana["#source-2 .unmarked svg"]).to_be_visible()
    await expect(ana["#source-2 rect"]).to_have_count(0)

    for headers, status in [
        (await site.bearer(roles=["view"]), 200),
        (await site.bearer(roles=["submit"]), 403),
        (await site.bearer(tenant=site.tenant + "x"), 404),
    ]:
        answer = await site.http.get(address, headers=headers)
        assert (answer.status_code, answer.headers["cache-control"]) == (status, "no-store")
    assert (await site.http.get(address.replace("page=2", "page=3"))).status_code == 404


async def test_a_cell_opens_with_its_page(ana, site, sim, monkeypatch):
    monkeypatch.setattr(sim, "brain", reader(sim))
    id = await start(site, TABLE, files={"alder.pdf": inked(FILES["alder.txt"])})
    await site.until(id, "completed")
    await ana.open("runs", id, "table")
    await ana.link("New York").click()
    await expect(ana["dialog figure > svg rect"]).to_be_visible()
    await ana.look("cell")


async def test_the_report_holds_scans_and_files_from_mail_and_archives(ana, site, monkeypatch):
    monkeypatch.delenv("SMYTHE_OCR")
    scan = saved(photographed(inked(f"{FILLER}\nSo *{CLAUSE}* at once.")), "PNG")
    mail, archive = EmailMessage(), BytesIO()
    mail.set_content("The fictional lease is attached.")
    mail.add_attachment(LEASE, "application", "pdf", filename=f"{MARKUP}.dat")
    with ZipFile(archive, "w") as packed:
        packed.writestr("scan.png", scan)
    files = {"a.eml": bytes(mail), "old.zip": archive.getvalue(), "b.txt": FILLER}
    memo = (
        f'One [a.eml/{MARKUP}.dat p.2: "{CLAUSE}"]. Two [old.zip/scan.png p.1: "{CLAUSE}"]. '
        f'Three [b.txt: "{FILLER}"].'
    )
    id = await cited(site, memo, files)
    (file := ana.folder / "report.html").write_text(html := await report(site, id))
    assert_highlighted(html, 2)
    assert "<script" not in html and not re.search(r'(?:href|src)="(?!#|data:)', html)
    await ana.page.goto(api(id, "report"))
    await ana[".citation button"].nth(1).click()
    await expect(ana["#source-2 figure > svg"]).to_be_visible()
    await expect(ana["#source-3 .pages"]).to_have_count(0)
    await ana.look("report")
    await ana.page.pdf(path=file.with_suffix(".pdf"))


@pytest.mark.parametrize("limit", ["MOST_PAGES", "MOST_BYTES"])
async def test_the_report_says_what_it_left_out(site, monkeypatch, limit):
    again = 'It says [lease.pdf p.2: "If it wishes"].'
    id = await cited(site, f'{CITED} {again} It is [lease.pdf p.1: "A fictional lease"].')
    whole = await report(site, id)
    first, _ = re.findall(r"data:image/webp;base64,([^\"]+)", whole)  # a page is held once
    assert "left out" not in whole
    monkeypatch.setattr(pictures, limit, 1 if limit == "MOST_PAGES" else len(b64decode(first)))
    page = lxml.html.fromstring(await report(site, id))
    assert len(page.findall(".//image")) == 1
    assert "left out of 1 source," in page.get_element_by_id("sources").text_content()
    assert "left out" in page.get_element_by_id("source-3").text_content()


async def test_a_fork_has_its_own_pages_and_delete_leaves_none(site):
    id = await cited(site, CITED)
    values = site.service.connection.store.of(id)
    written = await values.last_written()
    assert_highlighted(await report(site, id))
    assert await values.last_written() == written
    fork = (await site.http.post(api(id, "nodes", "signoff", "fork"))).json()["id"]
    await site.until(fork)
    await site.http.post(api(id, "cancel"))
    assert (await site.http.delete(api(id))).is_success
    assert (await site.http.get(f"/runs/{id}/pages?file=lease.pdf&page=2")).status_code == 404
    assert await values.last_written() is None
    assert_highlighted(await report(site, fork))


async def test_an_index_that_names_no_file_as_in_the_last_release(site, monkeypatch):
    monkeypatch.setattr(formats, "is_printed", lambda *_: False)
    id = await cited(site, CITED)
    assert_highlighted(await report(site, id))
    fork = (await site.http.post(api(id, "nodes", "signoff", "fork"))).json()["id"]
    await site.until(fork)
    assert "no longer has the file" in await report(site, fork)
