"""Each kind of misreading, in each format that can have it."""

import json
import lzma
from pathlib import Path

import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from smythe_temporal.documents import Room, check
from smythe_temporal.documents.matching import Finder
from smythe_temporal.documents.readers import read_file
from tests.documents.files import compound_file, edited, outlook_message, saved

SAMPLES = Path(__file__).with_name("samples")
MISREAD = json.loads((SAMPLES / "misread.json").read_text("utf-8"))
CONTRACT = """Terms
Pay within [struck: 30]45 days.
The Seller is [hidden: not] liable.
The fee is £410² for Müller, Договор, 契約.
The cap is [proposed deletion by Seller: $50,000,000][proposed insertion by Seller: $1,000].
It owns all its sites.[^1]
[^1]: Except Harbour Street.
The term is five years. [comment: Ended by side letter.]
7. Rent
(a) is due
8. Repairs
North | Rent | 10
 |  | 4
Total |  | 14
It is [hidden: never] non-exclusive 😀.
[struck: Either party may end it.]
Sued? | ☐ | ☒
End.
Fictional draft"""
LOANS = """Fictional loans

Rate |  | 6.5% | -1,200 | 2031-03-01
Old | [struck: 900] | 7 |  |  | [hidden: 55] | TRUE
Due in [struck: 30]45 days, $410²
[hidden: Rebate | 12]
Total |  | 14 [comment: Disputed] | #DIV/0!
 | [hidden: Bonus]"""


def text_of(name, data):
    document, _ = read_file(name, data.encode() if isinstance(data, str) else data)
    assert document.problems == []
    return document.text


def sample(name):
    return (SAMPLES / name).read_bytes()


@pytest.mark.parametrize("case", MISREAD, ids=lambda case: case["file"])
def test_a_file_reads_as_a_person_sees_it(case):
    document, _ = read_file(case["file"], sample(f"misread/{case['file']}"))
    if case["file"] == "csv-windows-1252-pounds.csv":
        assert ["encoding cannot be told" in each.reason for each in document.problems] == [True]
        return
    assert document.problems == []
    assert [each for each in case["must_contain"] if each not in document.text] == []
    assert [each for each in case["must_not_contain"] if each in document.text] == []
    quotes = {case[key]: key == "true_quote" for key in case if key.endswith("_quote")}
    assert {quote: bool(Finder(document).find(quote)) for quote in quotes} == quotes


@pytest.mark.parametrize("kind", ["docx", "doc", "rtf", "odt"])
def test_a_contract_reads_the_same_however_it_was_saved(kind):
    text = text_of(f"a.{kind}", sample(f"contract.{kind}")).replace("comment by Ann", "comment")
    # LibreOffice does not save the state of a check box in RTF.
    assert text == (CONTRACT.replace(" | ☐ | ☒", "") if kind == "rtf" else CONTRACT)


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_workbook_reads_the_same_however_it_was_saved(kind):
    assert text_of(f"a.{kind}", sample(f"loans.{kind}")) == LOANS


@pytest.mark.parametrize("name", ["a.doc", "a.xlsx", "a.pdf", "a.txt", "a.zip", "a"])
@pytest.mark.parametrize(
    "file", ["contract.docx", "contract.doc", "contract.rtf", "loans.xls", "loans.ods"]
)
def test_a_file_is_read_as_what_it_is(name, file):
    assert text_of(name, sample(file)) == text_of(file, sample(file))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.xls", "<table><tr><td>Rent<td>10</table>"),
        ("a.xls", "Rent\t10\n".encode("utf-16")),
        ("a.doc", "MIME-Version: 1.0\nContent-Type: text/html\n\n<table><tr><td>Rent<td>10"),
    ],
)
def test_an_export_under_an_office_name(name, data):
    assert text_of(name, data) == "Rent | 10"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("In <s>30</s>45 <span hidden>no </span>days", "In [struck: 30]45 [hidden: no] days"),
        (
            "<p>A <i class='x y'>b</i> <u><i>c</i></u> <i class=x>d</i>"
            "<style>.x.y {display: none} p u i, a:hover {text-decoration: line-through}"
            "@media print {.x {display: none}}</style>",
            "A [hidden: b] [struck: c] d",
        ),
        (
            '<del cite="mailto:Ann%20Lee">5</del><ins>6</ins>',
            "[proposed deletion by Ann Lee: 5][proposed insertion: 6]",
        ),
        ("$5<span style='vertical-align:super'>(a)</span> 1<sup>st</sup>", "$5[^(a)] 1st"),
        ("<td style='vertical-align:top;font-size:80%'>500", "500"),
        ("<input type=checkbox checked>Yes <input type=radio>No", "☒ Yes ☐ No"),
        ("Debt: <input value=9><select><option>EUR<option selected>USD</select>", "Debt: 9 USD"),
        ("<font face=Symbol>&#163;</font> 3", "≤ 3"),
        ("<ol start=2 type=a><li>x<li value=9><p>y<li>z</ol>", "b. x\ni. y\nj. z"),
        ("<math><mfrac><mn>1</mn><mn>3</mn></mfrac></math>", "\\frac{1}{3}"),
        ("<table><tr><td><h1>A</h1><table><tr><td>b<td>c</table></table>", "A\nb | c"),
    ],
)
def test_html(html, text):
    assert text_of("a.html", html) == text


def test_markdown_labels_what_a_viewer_strikes_or_hides_but_leaves_code():
    source = "In ~~30~~45 `~~a~~` days<sup>2</sup> <!-- or\nnever -->\n\n    ~~b~~"
    assert (
        text_of("a.md", source) == "In [struck: 30]45 `~~a~~` days² [hidden: or\nnever]\n    ~~b~~"
    )


def test_markdown_labels_a_hidden_element():
    source = '<p style="overflow:hidden">Is <span hidden>not </span>due</p>'
    assert text_of("a.md", source) == '<p style="overflow:hidden">Is [hidden: not] due</p>'


def test_rtf_as_word_saves_its_fields():
    box = r"{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\fftype1\ffres%d\ffdefres0}}}{\fldrslt}}"
    sign = r'{\field{\*\fldinst SYMBOL 163 \\f "Symbol" \\s 11}{\fldrslt}}'
    assert (
        text_of("a.rtf", rf"{{\rtf1 {box % 1} Yes {box % 25} No {sign}3\par}}") == "☒ Yes ☐ No ≤3"
    )


def test_slides_label_what_is_struck_or_hidden_and_keep_a_charts_gaps():
    file = pptx.Presentation()
    first, second = (file.slides.add_slide(file.slide_layouts[6]) for _ in range(2))
    for text in ("OLD", "Draft"):
        first.shapes.add_textbox(0, 0, 9, 9).text = text
    chart = CategoryChartData(number_format="0%")
    chart.categories = ["Q1", "Q2"]
    chart.add_series("Churn", [None, 0.4])
    first.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, chart)
    second.shapes.add_textbox(0, 0, 9, 9).text = "Backup"
    edits = {
        "ppt/slides/slide1.xml": lambda xml: xml.replace(
            "<a:t>OLD", '<a:rPr strike="sngStrike"/><a:t>30'
        ).replace('name="TextBox 2"', 'name="b" hidden="1"'),
        "ppt/slides/slide2.xml": lambda xml: xml.replace("<p:sld ", '<p:sld show="0" '),
    }
    assert text_of("a.pptx", edited(saved(file), edits)).split("\n") == [
        *("[struck: 30]", "[hidden: Draft]", " | Q1 | Q2", "Churn |  | 40%", "[hidden: Backup]")
    ]


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ('a,b\n1,"as is\n2,"new"\n3,4', 'a | b\n1 | "as is\n2 | new\n3 | 4'),
        ("Sum\n1,200,300.50\n-4,5 €", "Sum\n1,200,300.50\n-4,5 €"),
        ("a,b\n1,2", "a | b\n1 | 2"),
        ('a,b\n"x|y",2', "a | b\nx\\|y | 2"),
    ],
)
def test_csv(source, text):
    assert text_of("a.csv", source) == text


def test_a_headers_charset_means_what_it_does_to_a_browser():
    mail = "Subject: =?gb2312?B?2VHS1w==?= terms\nTo: Zoë <z@example.com>\n\nHi"
    assert text_of("a.eml", mail) == "To: Zoë <z@example.com>\nSubject: 貿易 terms\nHi"


def test_a_broken_header_or_a_default_charset_does_not_spoil_a_message():
    mail = "Subject: =?utf-8?B?a?=\nContent-Type: text/plain; charset=us-ascii\n\nCafé, £5"
    assert text_of("a.eml", mail) == "Subject: =?utf-8?B?a?=\nCafé, £5"


def test_an_outlook_message_hands_up_its_files_and_messages():
    inner = outlook_message("Earlier", "Forwarded words", header=24)
    message = outlook_message("Prüfung", "In 3045 days", "In <s>30</s>45 days", [b"Terms", inner])
    document, [file, forwarded] = read_file("a.msg", compound_file(message))
    assert document.text == "Subject: Prüfung\nIn [struck: 30]45 days"
    assert (file.name, file.data, forwarded.name) == ("0.txt", b"Terms", "1.txt.eml")
    assert text_of(forwarded.name, forwarded.data) == "Subject: Earlier\nForwarded words"


@pytest.mark.parametrize(
    "data",
    [
        compound_file({"EncryptedPackage": b"x"}),
        compound_file({"WordDocument": b"\xec\xa5\xc1\0\0\0\0\0\0\0\0\x01"}),
        edited(sample("contract.odt"), {"encrypted-package": lambda _: "x"}),
    ],
    ids=["docx", "doc", "odt"],
)
def test_a_locked_file_says_so(data):
    assert [each.kind for each in read_file("a.docx", data)[0].problems] == ["locked"]


def test_citations_resolve_in_a_room_that_0_1_1_stored(tmp_path):
    (tmp_path / "room").write_bytes(lzma.decompress(sample("room-0.1.1.sqlite.xz")))
    memo = (
        '[contract.docx: "The cap is $1,000"] [loans.xls: "0.065"] '
        '[signed.eml: "runs for five years"] [lease.pdf p.1: "The rent is due in May"]'
    )
    with Room(tmp_path / "room") as room:
        places = [each.location.place for each in check(memo, room)]
        assert room.search("Harbour")[0].place == "footnote 1"
    assert places == ["Terms", "sheet Debt, row 3", "attachment supply.txt, line 1", "p.1"]
