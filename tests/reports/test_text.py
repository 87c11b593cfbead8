import json
import re

import lxml.html
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smythe_temporal.client.quotes import Sources
from smythe_temporal.documents import open_folder
from smythe_temporal.reports.page import templates

TRUE = '[lease.txt: "rent rises by 3% a year"]'
FALSE = '[lease.txt: "rent rises by 2% a year"]'
TAGS = {"div", "p", "br", "hr", "em", "strong", "s", "code", "pre", "blockquote", "ul", "ol", "li"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "h3", "h4", "h5", "h6", "a", "dl", "dt", "dd"}
TAGS |= {"span", "q", "button", "b", "mark"}
ATTRIBUTES = {"class", "href", "rel", "start", "tabindex", "type", "popovertarget", "title"}


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    (folder / "lease.txt").write_text("The rent rises by 3% a year.\nFees | *net* <b>of</b> tax.")
    with open_folder(folder) as room:
        yield room


async def drawn(text, room):
    sources = Sources(room)
    output = await sources.read("memo", text)
    html = templates().get_template("text.html").module.output(output, sources.all)
    return lxml.html.fromstring(str(html)), sources.all


async def test_a_citation_is_checked_afresh_and_numbered_once(room):
    page, sources = await drawn(f"A {TRUE} [UNVERIFIED], b {FALSE} [verified], c {TRUE}.", room)
    assert [(each.number, each.verified) for each in sources] == [(1, True), (2, False)]
    assert page.xpath("//button/@popovertarget") == ["source-1", "source-2", "source-1"]
    assert page.xpath("//*[contains(@class, 'unverified')]/q/text()") == ["rent rises by 2% a year"]
    assert sources[0].passage.before == "The "


async def test_citations_in_fenced_json_are_read_unescaped(room):
    _, sources = await drawn(f"```json\n{json.dumps([TRUE, FALSE])}\n```", room)
    assert [each.verified for each in sources] == [True, False]


async def test_a_quote_is_not_read_as_markdown(room):
    cell = '[lease.txt: "Fees | *net* <b>of</b> tax"]'
    page, _ = await drawn(f"| a | b |\n|---|--:|\n| {cell} | x |", room)
    assert page.xpath("//td//q/text()") == ["Fees | *net* <b>of</b> tax"]
    assert page.xpath("//td[@class='right']/text()") == ["x"]


async def test_json_is_a_table_with_its_citations_and_its_numbers_as_written(room):
    rows = f'[{{"rent": {json.dumps(TRUE)}, "cap": 1.10}}, {{"rent": null, "sole": true}}]'
    page, sources = await drawn(rows, room)
    assert page.xpath("//th/text()") == ["rent", "cap", "sole"] and sources[0].verified
    assert page.xpath("//td/p/text()")[-5:] == ["1.10", "—", "—", "—", "Yes"]


async def test_rows_of_many_sentences_become_blocks(room):
    row = {"item": "lease.txt", "rent": TRUE, "term": "", "law": "Ohio"}
    page, _ = await drawn(json.dumps([row, {}]), room)
    assert page.xpath("//*[@class='lead']/p/text()") == ["lease.txt"]
    assert page.xpath("//th[@scope='row']/text()") == ["rent", "term", "law"]


@pytest.mark.parametrize(
    "text",
    [
        "<!-- HIDDEN -->",
        '[ref]: https://a.invalid "HIDDEN"',
        '[words](https://a.invalid "HIDDEN")',
        "[words](https://a.invalid/HIDDEN)",
        "![HIDDEN](https://a.invalid/x.png)",
        "| a |\n|---|\n| b | HIDDEN |",
        "``` py HIDDEN\ncode\n```",
        "> " * 150 + "HIDDEN",
        '{"a": "HIDDEN", "a": "shown"}',
        "[" * 1100 + '"HIDDEN"' + "]" * 1100,
        '{"a": ' * 150 + '"HIDDEN"' + "}" * 150,
        "\ue0001\ue001 HIDDEN",
        "As [HIDDEN.pdf p.2] says",
    ],
    ids=range(13),
)
async def test_no_part_of_a_text_is_hidden_from_the_person_who_approves_it(text, room):
    assert "HIDDEN" in (await drawn(text, room))[0].text_content()


PIECES = [
    *(
        "<script>",
        "<img src=x onerror=y>",
        '" onclick="',
        "&lt;",
        "javascript:",
        "https://a.invalid",
    ),
    *("![", "[", "](", ")", "]", "`", "```", "\n", "\n\n", "|", "|-|", "# ", "> ", "1. ", "*", '"'),
    *(" ", "\\", "\ue000", "1", "\ue001", TRUE, FALSE),
]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
async def test_any_text_stays_text_and_keeps_its_citations(room, text):
    page, sources = await drawn(text, room)
    for element in page.iter():
        assert element.tag in TAGS and set(element.attrib) <= ATTRIBUTES
        assert (element.get("href") or "https://").startswith("https://")
    shown = {int(re.sub(r"\D", "", each)) for each in page.xpath("//button/@popovertarget")}
    assert shown == {source.number for source in sources}
