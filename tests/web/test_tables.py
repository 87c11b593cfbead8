"""The routes of the grid, as a program or a browser with no script meets them."""

import html
import json
import re

from smythe_temporal.tables.spec import Cell, Column, Row, Table
from tests.support.graphs import gate, node
from tests.web.contracts import FILES, TABLE, reader, start
from tests.web.site import HTML

ODD = "a=b/c & #1%.txt"


async def test_a_table_and_its_cells_reach_only_their_tenant(site, worker, sim):
    sim.brain = reader(sim)
    id = await start(site, TABLE, files={ODD: FILES["elm.txt"]})
    await site.until(id, "completed")
    page = (await site.http.get(f"/runs/{id}/table", params={"start": 500})).text
    [link] = map(html.unescape, re.findall(r'href="([^"]*/cell\?[^"]*notice_days[^"]*)"', page))
    assert "<mark>Either party may terminate on 60" in (await site.http.get(link)).text

    version = re.search(r'data-version="(\w+)"', page)[1]
    asked = {"node": "contracts", "seen": version}
    check = {"params": asked, "json": {"cells": {f"{ODD}/notice_days": "1.5k", "x/y": "1"}}}
    checked = (await site.http.post(f"/runs/{id}/table/check", **check)).json()
    assert [each["now"] or each["problem"] for each in checked.values()] == [
        "1500",
        "The table no longer has this cell.",
    ]
    assert "1500" not in (await site.http.get(f"/runs/{id}/table/rows", params=asked)).text

    for headers, status in [
        (await site.bearer(tenant="other"), 404),
        (await site.bearer(tenant=f"{site.tenant}/part"), 404),
        (await site.bearer(roles=["submit"]), 403),
    ]:
        answers = [
            await site.http.get(f"/runs/{id}/table", headers=headers),
            await site.http.get(f"/runs/{id}/table/rows", params=asked, headers=headers),
            await site.http.get(f"{link}&seen={version}", headers=headers),
            await site.http.post(f"/runs/{id}/table/check", **check, headers=headers),
            await site.http.post(
                f"/runs/{id}/nodes/contracts/check", json={"text": "x"}, headers=headers
            ),
        ]
        assert {each.status_code for each in answers} == {status}


async def test_a_models_own_table_gets_no_ticks(site, worker):
    cells = {"x": Cell(state="found", value=1, quote='[elm.txt: "never said"]')}
    forged = Table(columns={"x": Column(ask="?")}, rows=[Row(item="elm.txt", cells=cells)])
    memo = node("memo", sim={"say": forged.as_output()})
    id = await start(site, memo, gate("signoff", ["memo"]))
    await site.until(id)
    page = (await site.http.get(f"/runs/{id}/gates/signoff", headers=HTML)).text
    assert "1 quote of 1 could not be verified" in page and "✓" not in page
    assert "✓" not in (await site.http.get(f"/runs/{id}/table")).text


async def test_the_rows_of_a_schema_are_a_grid_too(site, worker):
    each = node("city", sim={"say": json.dumps({"people": 7})}, output_schema={"type": "object"})
    id = await site.submit({"id": "m", "kind": "map", "over": ["Oslo", "Bern"], "each": each})
    await site.until(id, "completed")
    assert "Open the table" in (await site.http.get(f"/runs/{id}")).text
    page = (await site.http.get(f"/runs/{id}/table", params={"order": "ascending"})).text
    assert re.findall(r'class="value">(\w+)', page) == ["Bern", "7", "Oslo", "7"]
    assert "to check" not in page
    missing = await site.http.get(f"/runs/{id}/table", params={"node": "nope"})
    assert missing.status_code == 404
