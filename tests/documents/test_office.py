import random
from datetime import datetime

import docx
import openpyxl
import pptx
import pytest
import xlwt
from openpyxl.chart import BarChart
from openpyxl.comments import Comment

from smythe_temporal.documents import limits
from tests.documents.files import edited, picture, read_document, saved

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
LINK = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def places(document):
    return {section.place: section.text for section in document.sections}


def word_file():
    file = docx.Document()
    file.sections[0].header.paragraphs[0].text = "Confidential"
    file.sections[0].footer.paragraphs[0].text = "Draft 3"
    file.add_heading("Fees")
    file.add_paragraph("The fee is $5").add_run("1").font.superscript = True
    outer = file.add_table(1, 2)
    outer.cell(0, 0).text = "Outer"
    outer.cell(0, 1).add_table(1, 1).cell(0, 0).text = "Inner"
    file.add_heading("Term")
    file.add_paragraph("It lasts CHANGE years.")
    return saved(file)


def slides_file():
    file = pptx.Presentation()
    first, second = (file.slides.add_slide(file.slide_layouts[6]) for _ in range(2))
    group = first.shapes.add_group_shape().shapes.add_group_shape()
    group.shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    table = first.shapes.add_table(1, 2, 0, 0, 99, 99).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Churn", "40%"
    first.notes_slide.notes_text_frame.text = "Skip this one"
    second.shapes.add_picture(picture(), 0, 0)
    return saved(file)


def workbook_file(**cells):
    book = openpyxl.Workbook()
    book.active.title = "Debt"
    for cell, value in {"A1": "Loans", **cells}.items():
        book.active[cell] = value
    return book


def test_word_keeps_headings_nested_tables_and_margins():
    assert places(read_document("a.docx", word_file())) == {
        "Fees": "Fees\nThe fee is $5¹\nOuter | Inner",
        "Term": "Term\nIt lasts CHANGE years.",
        "header": "Confidential",
        "footer": "Draft 3",
    }


def test_word_labels_tracked_changes_and_ties_a_note_to_its_mark():
    change = (
        "</w:t></w:r><w:del><w:r><w:delText> two</w:delText></w:r></w:del>"
        "<w:ins><w:r><w:t> ten</w:t></w:r></w:ins>"
        '<w:r><w:footnoteReference w:id="7"/><w:t>'
    )
    notes = (
        f'<w:footnotes {WORD}><w:footnote w:type="separator"><w:p/></w:footnote>'
        '<w:footnote w:id="7"><w:p><w:r><w:t>Unless renewed</w:t></w:r></w:p></w:footnote>'
        "</w:footnotes>"
    )
    links = (
        f'<Relationship Id="n" Type="{LINK}/footnotes" Target="footnotes.xml"/>'
        f'<Relationship Id="o" Type="{LINK}/oleObject" Target="embeddings/model.bin"/></Rel'
    )
    edits = {
        "word/document.xml": lambda xml: xml.replace(" CHANGE", change),
        "word/footnotes.xml": lambda _: notes,
        "word/_rels/document.xml.rels": lambda xml: xml.replace("</Rel", links),
    }
    document = read_document("a.docx", edited(word_file(), edits))
    assert places(document)["Term"] == (
        "Term\nIt lasts [proposed deletion: two] [proposed insertion: ten][^1] years.\n"
        "[^1]: Unless renewed"
    )
    assert ["model.bin" in problem.reason for problem in document.problems] == [True]


def test_slides_keep_groups_tables_and_notes_and_report_pictures():
    document = read_document("a.pptx", slides_file())
    assert places(document) == {
        "slide 1": "Grouped\nChurn | 40%",
        "slide 1, notes": "Skip this one",
    }
    assert document.pages == 2
    assert [(problem.kind, problem.page) for problem in document.problems] == [("scanned", 2)]


def test_a_damaged_slide_spares_the_others():
    data = edited(slides_file(), {"ppt/slides/slide2.xml": lambda xml: xml[:300]})
    document = read_document("a.pptx", data)
    assert "Grouped" in document.text
    assert [(problem.kind, problem.page) for problem in document.problems] == [("damaged", 2)]


def test_a_workbook_keeps_rows_hidden_sheets_and_comments():
    book = workbook_file(B3=1200, C3=0.1 + 0.2, D3=datetime(2024, 3, 1), E3=True, A4="=B3*2")
    book.active["B3"].comment = Comment("Disputed", "CFO")
    book.create_sheet("Side").append(["Rebate"])
    book["Side"].sheet_state = "hidden"
    document = read_document("a.xlsx", saved(book))
    assert places(document) == {
        "sheet Debt": "Loans\n\n | 1200 [comment by CFO: Disputed] | 0.3 | 2024-03-01 | TRUE",
        "hidden sheet Side": "[hidden: Rebate]",
    }
    assert ["no saved result: 1" in problem.reason for problem in document.problems] == [True]


@pytest.mark.parametrize(
    ("number", "code", "text"),
    [
        (0.15, "0%", "15%"),
        (-0.07125, "0.00%", "-7.13%"),
        (15, '0"%"', "15%"),
        (1200.5, '"$"#,##0.00', "$1,200.50"),
        (-1200, "[$€-407] #,##0", "-€ 1,200"),
        (-1200, '_("$"* #,##0_);_("$"* \\(#,##0\\);_("$"* "-"??_);_(@_)', "$(1,200)"),
        (-1200, "#,##0_);(#,##0)", "(1,200)"),
        (-1200, "#,##0;[Red]#,##0", "-1,200"),
        (2_450_000, '0.0,,"m"', "2.5m"),
        (2_450_000, "#,##0,", "2,450"),
        (3.5, "0.0x", "3.5x"),
        (1200.5, "£#,##0", "£1,201"),
        (-0.065, "[Color10]▲0.0%;[Red]▼0.0%", "▼6.5%"),
        (-1200, '"$"#,##0_);("$"#,##0)', "(1,200)"),
        (501, "00000", "00501"),
        (0.15, "General", "0.15"),
        (0.25, "# ?/?", "1/4"),
        (1500, "0.00E+00", "1.50E+03"),
        (1500, '[>999999]0,,"m";0', "1500"),
        (1500, ";;;", "[hidden: 1500]"),
        ("n/a", "0%", "n/a"),
    ],
)
def test_a_number_reads_as_its_cell_shows_it(number, code, text):
    book = workbook_file(B2=number)
    book.active["B2"].number_format = book.active["D9"].number_format = code
    assert read_document("a.xlsx", saved(book)).text == f"Loans\n | {text}"


def test_error_cells_are_shown_and_a_chart_sheet_spares_the_rest():
    book = workbook_file(B1="#REF!")
    book.create_chartsheet("Chart", 0).add_chart(BarChart())
    document = read_document("a.xlsx", saved(book))
    assert document.text == "Loans | #REF!"


def test_one_long_string_in_many_cells_is_cut_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CHARS", 100_000)
    cells = {f"A{row}": "x " * 9000 for row in range(2, 200)}
    document = read_document("a.xlsx", saved(workbook_file(**cells)))
    assert 99_000 < len(document.text) <= 100_000
    assert [problem.kind for problem in document.problems] == ["limit"]


def test_an_old_workbook():
    book = xlwt.Workbook()
    book.add_sheet("Debt").write(1, 1, 1200)
    assert places(read_document("a.xls", saved(book))) == {"sheet Debt": "\n | 1200"}


def test_a_far_cell_keeps_its_row_and_column():
    document = read_document("a.xlsx", saved(workbook_file(XFD20000="stray")))
    assert document.text == "Loans" + "\n" * 19_999 + " | " * 16_383 + "stray"


@pytest.mark.parametrize(
    ("name", "make", "part"),
    [
        ("a.docx", word_file, "word/document.xml"),
        ("a.pptx", slides_file, "ppt/slides/slide1.xml"),
        ("a.xlsx", lambda: saved(workbook_file()), "xl/styles.xml"),
    ],
)
def test_a_zip_bomb_is_refused(monkeypatch, name, make, part):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2_000_000)
    document = read_document(name, edited(make(), {part: lambda xml: xml + " " * 2_000_000}))
    assert [problem.kind for problem in document.problems] == ["limit"]


def test_an_entity_cannot_pull_in_a_local_file(tmp_path):
    (tmp_path / "private").write_text("PRIVATE")
    doctype = f'<!DOCTYPE d [<!ENTITY x SYSTEM "{(tmp_path / "private").as_uri()}">]><w:document '

    def edit(xml):
        return xml.replace("<w:document ", doctype).replace("CHANGE", "&x;")

    document = read_document("a.docx", edited(word_file(), {"word/document.xml": edit}))
    assert "It lasts" in document.text
    assert "PRIVATE" not in document.text


@pytest.mark.parametrize(("name", "make"), [("a.docx", word_file), ("a.pptx", slides_file)])
def test_corrupted_bytes_give_text_or_a_problem(name, make):
    pick, whole = random.Random(1), make()
    for _ in range(20):
        at = pick.randrange(len(whole))
        document = read_document(name, whole[:at] + pick.randbytes(8) + whole[at + 8 :])
        assert document.problems or document.text == read_document(name, whole).text
