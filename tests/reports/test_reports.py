import base64
import hashlib
import json

import lxml.html
import pytest
from markdown_it import MarkdownIt

from smythe_temporal import BadInput
from smythe_temporal.reports import write_report
from tests.client.erasing.traces import expire
from tests.support.graphs import finish, gate, graph, node, persona, waiting_at

HOSTILE = "<script>alert(1)</script><img src=https://a.invalid/x> ![x](https://a.invalid/x)"
MEMO = f"""# Findings
Rent climbs [lease.txt: "rises by 3% a year"], or not [lease.txt: "is fixed for ever"].

{HOSTILE}"""


@pytest.fixture
def written(connection, run_id, tmp_path):
    async def write(suffix):
        await write_report(connection, run_id, tmp_path / f"report.{suffix}")
        return (tmp_path / f"report.{suffix}").read_text("utf-8")

    return write


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "room").mkdir()
    (tmp_path / "room/lease.txt").write_text(f"{HOSTILE} The rent rises by 3% a year.")
    (tmp_path / "room/<b>old.zip").write_bytes(b"PK")
    return tmp_path / "room"


def loads_or_runs(html):
    return lxml.html.fromstring(html).xpath(
        "//script | //link | //*[@src[not(starts-with(., 'data:'))]]"
    )


async def test_a_draft_and_then_the_signed_memo_in_every_format(swarm, run_id, docs, written, sim):
    work = graph(
        node("memo", sim={"say": MEMO}, cite=True), gate("signoff", ["memo"]), goal=HOSTILE
    )
    handle = await swarm.start_async(work, id=run_id, docs=docs)
    await waiting_at(handle, "signoff")
    await handle.leave()
    draft = await written("html")
    assert "This is a draft" in draft and "Rent climbs" in draft
    await handle.approve("signoff", by="Counsel", comment=f"a | b\n{HOSTILE}")
    state = await (await swarm.reopen(run_id)).wait()

    html = await written("html")
    page = lxml.html.fromstring(html)
    assert not loads_or_runs(html) and "This is a draft" not in html
    assert page.xpath("//*[@id='source-1']//mark/text()") == ["rises by 3% a year"]
    assert page.xpath("//article//*[contains(@class, 'unverified')]/q/text()") == [
        "is fixed for ever"
    ]
    assert "<b>old.zip" in page.get_element_by_id("coverage").text_content()
    assert "Approved by Counsel" in page.get_element_by_id("decisions").text_content()
    for part in ("//article", "//*[@id='source-1']", "//*[@id='decisions']"):
        assert HOSTILE.partition(" !")[0] in page.xpath(part)[0].text_content()

    markdown = await written("md")
    assert not loads_or_runs(MarkdownIt("commonmark").enable("table").render(markdown))
    assert '[lease.txt: "is fixed for ever"] [UNVERIFIED]' in markdown
    assert "**rises by 3% a year**" in markdown and "| Approved | Counsel | a \\| b " in markdown

    record = json.loads(await written("json"))
    assert (record["format"], record["version"]) == ("smythe-temporal/report", 1)
    assert record["memo"][0]["sha256"] == hashlib.sha256(state.output.encode()).hexdigest()
    assert [each["verified"] for each in record["citations"]] == [True, False]
    steps = [span["cost_usd"] for span in record["trace"] if span["kind"] == "step"]
    assert sum(steps) == pytest.approx(sim.billed_usd) and record["run"]["decisions"][0]["shown"]


async def test_a_route_and_an_image_are_shown(swarm, run_id, written):
    hand_over = [["handoff", {"target_agent": "Billing", "message": "Yours."}]]
    team = [
        {"name": "Triage", "persona": persona("triage", tools=hand_over)},
        {"name": "Billing", "persona": persona("billing")},
    ]
    desk = {"id": "desk", "kind": "handoff", "agents": team}
    await finish(
        swarm, graph(desk, {"id": "logo", "output": "image", "model": "offline"}), id=run_id
    )
    page = lxml.html.fromstring(await written("html"))
    assert "Triage → Billing" in page.text_content() and "Triage → Billing" in await written("md")
    kind, _, data = page.xpath("//img/@src")[0].partition(",")
    assert kind == "data:image/png;base64" and base64.b64decode(data).startswith(b"\x89PNG")
    [image] = json.loads(await written("json"))["images"]
    assert (image["node"], image["data"]) == ("logo", data)


async def test_a_failed_run_shows_its_furthest_work_and_its_gaps(swarm, run_id, written):
    work = graph(
        node("notes", sim={"say": "Early notes."}),
        node("draft", ["notes"], sim={"say": "A draft. " * 200}),
        node("memo", ["draft"], sim={"fail": [400]}),
    )
    await finish(swarm, work, id=run_id)
    page = lxml.html.fromstring(await written("html"))
    assert (
        page.xpath("//article/h2/text()") == ["draft"] and "ended as failed" in page.text_content()
    )
    assert page.xpath("//*[@id='coverage']//td[1]/text()") == ["memo"]
    nodes = json.loads(await written("json"))["run"]["nodes"]
    assert nodes[1]["output"].strip() == ("A draft. " * 200).strip()


@pytest.mark.slow
async def test_a_report_outlives_temporals_history(swarm, connection, run_id, docs, written):
    await finish(swarm, graph(node("memo", sim={"say": MEMO}, cite=True)), id=run_id, docs=docs)
    await expire(connection, run_id)
    record = json.loads(await written("json"))
    assert record["trace"] == [] and record["citations"][0]["verified"]
    assert "1 of 2 verified" in await written("html")


async def test_mistakes_are_explained(swarm, connection, run_id, tmp_path):
    await finish(swarm, graph(node("a")), id=run_id)
    for id, name, says in [
        (run_id, "r.pdf", r"\.html"),
        (run_id, "no/r.html", "Cannot write"),
        ("nope", "r.html", "no run"),
    ]:
        with pytest.raises(BadInput, match=says):
            await write_report(connection, id, tmp_path / name)
