import base64
import io
import json
import zipfile
from datetime import UTC, datetime

import docx
import lxml.etree
import pytest
from PIL import Image

from smythe_temporal.client.quotes import Sources
from smythe_temporal.documents import open_folder
from smythe_temporal.reports.record import EncodedImage, Report
from smythe_temporal.reports.word import as_word
from smythe_temporal.spec.state import RunState

TRUE = '[lease.txt: "rent rises by 3% a year"]'
FALSE = '[lease.txt: "rent rises by 2% a year"]'


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    (folder / "lease.txt").write_text("The rent rises by 3% a year.")
    with open_folder(folder) as room:
        yield room


async def written(text, room, status="completed", images=()):
    sources = Sources(room)
    report = Report(
        written_at=datetime.now(UTC),
        goal="Buy Acme?",
        run=RunState(id="r", status=status),
        memo=[await sources.read(None, text)],
        citations=sources.all,
        documents=room.files(),
        images=list(images),
        graph=None,
        trace=[],
    )
    data = as_word(report)
    notes = lxml.etree.fromstring(zipfile.ZipFile(io.BytesIO(data)).read("word/footnotes.xml"))
    return docx.Document(io.BytesIO(data)), ["".join(note.itertext()) for note in notes[2:]]


def styled(document, prefix):
    return [(p.style.name, p.text) for p in document.paragraphs if p.style.name.startswith(prefix)]


def cells(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


async def test_headings_lists_and_tables_are_words_own(room):
    memo = "## Risks\n### Rent\n- one\n  - *inner* part\n\n3. third\n\n| a | b |\n|-|-:|\n| | 2 |"
    document, _ = await written(memo, room)
    assert styled(document, "Heading")[:2] == [("Heading 1", "Risks"), ("Heading 2", "Rent")]
    assert [(style, text.strip()) for style, text in styled(document, "List")] == [
        ("List Bullet", "one"),
        ("List Bullet 2", "inner part"),
        ("List Number", "third"),
    ]
    assert document.part.numbering_part.element.xpath("//w:startOverride/@w:val") == ["3"]
    assert cells(document.tables[0]) == [["a", "b"], ["", "2"]]


async def test_each_citation_is_a_footnote_and_a_false_one_shows_in_the_text(room):
    document, notes = await written(f"It climbs {TRUE} {TRUE}. Or less {FALSE}.", room)
    assert document.element.xpath("//w:footnoteReference/@w:id") == ["1", "2", "3"]
    assert notes[0] == notes[1] and "lease.txt" in notes[0] and "“rent rises by 3%" in notes[0]
    assert "Unverified" in notes[2] and "Unverified" not in notes[0]
    assert "It climbs,. Or less [UNVERIFIED]." in [each.text for each in document.paragraphs]
    assert ("Warning", "1 quote of 2 could not be verified.") in styled(document, "Warning")


async def test_a_quote_with_no_claim_before_it_stays_in_the_text(room):
    document, _ = await written(f"- {TRUE}\n- It says: {TRUE}", room)
    assert [text for _, text in styled(document, "List")] == [
        "“rent rises by 3% a year”",
        "It says: “rent rises by 3% a year”",
    ]


async def test_a_draft_says_so_and_a_models_text_stays_text(room):
    text = "</w:t><w:fldSimple w:instr='DDE'/> &amp; \x01 [x](https://a.invalid/x)"
    document, _ = await written(text, room, status="failed")
    assert "This work is unfinished" in styled(document, "Warning")[0][1]
    body = "\n".join(each.text for each in document.paragraphs)
    assert "</w:t><w:fldSimple w:instr='DDE'/> & \ufffd x (https://a.invalid/x)" in body
    assert not document.element.xpath("//w:fldSimple | //w:hyperlink")


async def test_rows_of_json_are_a_table_and_an_image_is_kept(room):
    Image.new("RGB", (4000, 100)).save(file := io.BytesIO(), "WEBP")
    data = base64.b64encode(file.getvalue()).decode()
    images = [EncodedImage(node="logo", media_type="image/webp", data=data)]
    rows = json.dumps([{"cap": 1.5, "sole": True}, {"cap": None, "sole": False}])
    document, _ = await written(rows, room, images=images)
    assert cells(document.tables[0]) == [["cap", "sole"], ["1.5", "Yes"], ["—", "No"]]
    assert [each.width.inches for each in document.inline_shapes] == [6]
