"""White text is hidden where the file leaves the paper behind it blank, and only there."""

from io import BytesIO
from zipfile import ZipFile

import docx
import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.formatting.rule import CellIsRule
from openpyxl.styles import Color, Font, PatternFill
from openpyxl.worksheet.table import Table

from tests.documents.files import edited, read_document, saved

HIDDEN, LIVE = "Seller is [hidden: not] liable", "Seller is not liable"


def text_of(name, data):
    return "\n".join(section.text for section in read_document(name, data).sections)


def word(run="", paragraph="", around="{}", colour="FFFFFF", before="", styles=""):
    line = (
        f'<w:p><w:pPr>{paragraph}</w:pPr><w:r><w:t xml:space="preserve">Seller is </w:t></w:r>'
        f'<w:r><w:rPr><w:color w:val="{colour}"/>{run}</w:rPr><w:t>not</w:t></w:r>'
        '<w:r><w:rPr><w:color w:val="FFFFFF"/></w:rPr><w:t xml:space="preserve"> </w:t></w:r>'
        "<w:r><w:t>liable</w:t></w:r></w:p>"
    )
    edits = {
        "word/document.xml": lambda xml: xml.replace(
            "<w:body>", f"{before}<w:body>{around.format(line)}"
        ),
        "word/styles.xml": lambda xml: xml.replace("</w:styles>", f"{styles}</w:styles>"),
    }
    return text_of("a.docx", edited(saved(docx.Document()), edits))


NAVY = '<w:shd w:val="clear" w:fill="000080"/>'
CELL = "<w:tbl><w:tblPr>%s</w:tblPr><w:tr><w:tc><w:tcPr>%s</w:tcPr>{}</w:tc></w:tr></w:tbl>"
FLOATING = '<w:p><w:r><w:drawing><wp:anchor behindDoc="%d"/></w:drawing></w:r></w:p>{}'
DARK_STYLE = f'<w:style w:styleId="Dark"><w:pPr>{NAVY}</w:pPr></w:style>'


@pytest.mark.parametrize(
    "given, reads",
    [
        ({}, HIDDEN),
        ({"colour": "fefefe"}, HIDDEN),
        ({"run": '<w:shd w:val="clear" w:color="auto" w:fill="FFFFFF"/>'}, HIDDEN),
        ({"around": CELL % ('<w:tblStyle w:val="TableGrid"/>', "")}, HIDDEN),
        ({"around": FLOATING % 0}, HIDDEN),
        ({"colour": "auto"}, LIVE),
        ({"colour": "D9D9D9"}, LIVE),
        ({"run": NAVY}, LIVE),
        ({"run": '<w:shd w:val="solid" w:color="000000" w:fill="auto"/>'}, LIVE),
        ({"run": '<w:highlight w:val="black"/>'}, LIVE),
        ({"run": "<w:outline/>"}, LIVE),
        ({"paragraph": NAVY}, LIVE),
        ({"paragraph": '<w:pStyle w:val="Dark"/>', "styles": DARK_STYLE}, LIVE),
        ({"around": CELL % ("", NAVY)}, LIVE),
        ({"around": CELL % (NAVY, "")}, LIVE),
        ({"around": CELL % ('<w:tblStyle w:val="MediumShading1"/>', "")}, LIVE),
        ({"around": "<w:p><w:r><w:txbxContent>{}</w:txbxContent></w:r></w:p>"}, LIVE),
        ({"around": FLOATING % 1}, LIVE),
        ({"before": '<w:background w:color="000000"/>'}, LIVE),
    ],
)
def test_in_word(given, reads):
    assert word(**given) == reads


DARK = PatternFill("solid", fgColor="000080")


def _conditional(sheet):
    sheet.conditional_formatting.add("A1", CellIsRule("greaterThan", ["1"], fill=DARK))


@pytest.mark.parametrize(
    "colour, keys, change, is_hidden",
    [
        ("FFFFFFFF", {}, None, True),
        (Color(theme=0), {}, None, True),
        (Color(indexed=9), {}, None, True),
        ("FFFFFFFF", {"fill": PatternFill("solid", fgColor=Color(theme=0))}, None, True),
        (Color(theme=0, tint=-0.5), {}, None, False),
        (Color(theme=1), {}, None, False),
        ("FFFFFFFF", {"fill": DARK}, None, False),
        ("FFFFFFFF", {"number_format": "[Blue]0"}, None, False),
        ("FFFFFFFF", {}, _conditional, False),
        ("FFFFFFFF", {}, lambda x: x.add_table(Table(displayName="T", ref="C1:C2")), False),
    ],
)
@pytest.mark.filterwarnings("ignore:File may not be readable")
def test_in_a_workbook(colour, keys, change, is_hidden):
    book = openpyxl.Workbook()
    for name, value in {"value": 700, "font": Font(color=colour), **keys}.items():
        setattr(book.active["A1"], name, value)
    if change:
        change(book.active)
    assert text_of("a.xlsx", saved(book)) == ("[hidden: 700]" if is_hidden else "700")


@pytest.mark.parametrize("fill, reads", [(PatternFill(), HIDDEN), (DARK, LIVE)])
def test_in_part_of_a_cell(fill, reads):
    book = openpyxl.Workbook()
    white = TextBlock(InlineFont(color="FFFFFFFF"), "not")
    book.active["A1"], book.active["A1"].fill = CellRichText("Seller is ", white, " liable"), fill
    assert text_of("a.xlsx", saved(book)) == reads


WHITE = 'Seller is <span style="color: #fff">not</span> liable'


@pytest.mark.parametrize(
    "html, reads",
    [
        (WHITE, HIDDEN),
        ("Seller is <font color=white>not</font> liable", HIDDEN),
        ("<style>i {color: rgb(255,255,254)}</style>Seller is <i>not</i> liable", HIDDEN),
        (
            '<p style="color: white"><b style="color: #000">Seller is</b> not <a href=x>liable',
            HIDDEN,
        ),
        (f'<body bgcolor=navy><p style="background: #FFF">{WHITE}', HIDDEN),
        (f'<p style="background: transparent">{WHITE}', HIDDEN),
        (f'<body bgcolor=navy><p style="background: none">{WHITE}', LIVE),
        (f'<p style="background: #fff url(night.png)">{WHITE}', LIVE),
        (f'<p style="background-color: white; background-image: url(night.png)">{WHITE}', LIVE),
        (f'<p style="position: absolute">{WHITE}', LIVE),
        (f"<link rel=stylesheet href=dark.css>{WHITE}", LIVE),
        (f"<style>p:first-child {{background: navy}}</style><p>{WHITE}", LIVE),
        (f"<style>@media screen {{p {{background: navy}}}}</style><p>{WHITE}", LIVE),
    ],
)
def test_in_a_web_page(html, reads):
    assert text_of("a.html", f"<html>{html}".encode()) == reads


def opendocument(styles, body):
    spaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("o", "s", "t", "fo"))
    drawing = 'xmlns:d="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"'
    white = '<s:style s:family="text" s:name="W"><s:text-properties fo:color="#ffffff"/></s:style>'
    line = '<t:p t:style-name="P">Seller is <t:span t:style-name="W">not</t:span> liable</t:p>'
    xml = f"<o:d {spaces} {drawing}>{white}{styles}<o:body><o:text>{body.format(line)}"
    with ZipFile(buffer := BytesIO(), "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.text")
        file.writestr("content.xml", f"{xml}</o:text></o:body></o:d>")
    return text_of("a.odt", buffer.getvalue())


def shade(family, name, colour="#000080"):
    properties = f'<s:{family}-properties fo:background-color="{colour}"/>'
    return f'<s:style s:family="{family}" s:name="{name}">{properties}</s:style>'


TABLE = '<t:table><t:table-row t:style-name="R"><t:table-cell t:style-name="C">{}'
TABLE += "</t:table-cell></t:table-row></t:table>"
PAGE = '<s:page-layout><s:page-layout-properties fo:background-color="#000000"/></s:page-layout>'


@pytest.mark.parametrize(
    "styles, body, reads",
    [
        ("", "{}", HIDDEN),
        (shade("paragraph", "P", "transparent"), TABLE, HIDDEN),
        (shade("paragraph", "P"), "{}", LIVE),
        (shade("table-cell", "C"), TABLE, LIVE),
        (shade("table-row", "R"), TABLE, LIVE),
        (PAGE, "{}", LIVE),
        ("", "<t:p><d:frame><d:text-box>{}</d:text-box></d:frame></t:p>", LIVE),
    ],
)
def test_in_opendocument(styles, body, reads):
    assert opendocument(styles, body) == reads
