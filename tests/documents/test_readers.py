from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers import read_file
from smythe_temporal.documents.spec import Document
from tests.documents.files import pdf, pdf_draft, read_document

SUFFIXES = ["pdf", "docx", "xlsx", "xls", "pptx", "html", "csv", "eml", "md", "txt", "bin"]
SUFFIXES += ["doc", "rtf", "odt", "msg"]


def places(document):
    return {section.place: section.text for section in document.sections}


def problems(document):
    return [(problem.kind, problem.place) for problem in document.problems]


def mail(body, **attachments):
    message = EmailMessage()
    message["Subject"] = "Prüfung"
    message.set_content(body)
    for name, data in attachments.items():
        name = name.replace("_", ".")
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message


def test_a_pdf_keeps_its_pages_and_reports_scans_but_not_blanks():
    pages = ["First", "", "ACME-0042", "", "Last"]
    document = read_document("a.PDF", pdf(*pages, scanned=(2, 3)))
    assert document.pages == 5
    assert places(document) == {"p.1": "First", "p.3": "ACME-0042", "p.5": "Last"}
    assert problems(document) == [("scanned", "pp.2-3")]


def test_a_pdf_gives_its_attachments():
    draft = pdf_draft("Cover")
    draft.embed_file(basename="side letter.txt", bytes=b"A secret rebate")
    document, [attached] = read_file("a.pdf", bytes(draft.output()))
    assert places(document) == {"p.1": "Cover"}
    assert (attached.name, attached.data) == ("side letter.txt", b"A secret rebate")


def test_a_pdf_gives_its_filled_in_fields():
    form = b"""%PDF-1.4
    1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
    2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
    3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Annots[4 0 R]>> endobj
    4 0 obj <</Subtype/Widget/FT/Tx/F 4/Rect[9 9 209 29]/AP<</N 5 0 R>>>> endobj
    5 0 obj <</Subtype/Form/BBox[0 0 200 20]/Length 38/Resources
    <</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> stream
    BT /F 9 Tf (Nine million) Tj ET
    endstream endobj
    trailer <</Root 1 0 R>>"""
    assert read_document("a.pdf", form).text == "Nine million"


def test_pdfs_can_be_read_from_many_threads():
    files = [pdf(*(f"File {file} text {page}" for page in range(8))) for file in range(4)] * 8
    with ThreadPoolExecutor(8) as pool:
        read = list(pool.map(lambda data: read_document("a.pdf", data), files))
    assert read == [read_document("a.pdf", data) for data in files[:4]] * 8


@pytest.mark.parametrize(
    ("name", "data", "kind", "advice"),
    [
        ("a.pdf", pdf("Secret", password="x"), "locked", "open copy"),
        ("a.pdf", pdf("Cut short")[:200], "damaged", "new copy"),
        ("a.xlsx", b"PK not a zip", "damaged", "new copy"),
        ("a.txt", bytes(range(256)) * 4, "damaged", "extension"),
        ("a.pages", b"old", "unknown", "DOCX"),
        ("a.zip", b"PK", "unknown", "Unpack"),
        ("a.txt", b"", "empty", "empty file"),
        ("a.html", b"<script>draw()</script>", "empty", "no text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_says_why_and_what_to_do(name, data, kind, advice):
    document = read_document(name, data)
    assert (document.sections, problems(document)) == ([], [(kind, "")])
    assert advice in str(document.problems[0])


def test_limits_keep_what_fits_and_report_the_rest(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAGES", 2)
    monkeypatch.setattr(limits, "MAX_CHARS", 14)
    long_pdf = read_document("a.pdf", pdf("One", "Two", "Three", "Four"))
    assert (long_pdf.text, problems(long_pdf)) == ("One\nTwo", [("limit", "pp.3-4")])
    long_text = read_document("a.txt", b"The fee is 1000000")
    assert (long_text.text, problems(long_text)) == ("The fee is", [("limit", "")])


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_csv_reads_the_same_however_it_was_saved(delimiter, encoding):
    text = 'Kunden, März\r\n\r\nName~Größe~Ort\r\n"Müller, Jörg"~"1,5"~Köln\r\nSchäfer~~"A\nB"\r\n'
    document = read_document("a.csv", text.replace("~", delimiter).encode(encoding))
    rows = ["", "Name | Größe | Ort", "Müller, Jörg | 1,5 | Köln", "Schäfer |  | A B"]
    assert document.text.split("\n")[1:] == rows


def test_decimal_commas_do_not_pass_for_the_delimiter():
    assert read_document("a.csv", b"a;b\n1,5;2,5\n3,5;4\n").text == "a | b\n1,5 | 2,5\n3,5 | 4"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Договор поставки заключён на пять лет.", "cp1251"),
        ("この契約は五年間有効です。", "cp932"),
        ("The Company\u2019s fee is £5,000, payable to Café Noir.", "cp1252"),
        ("यह अनुबंध पाँच वर्ष के लिए है।", "utf-16"),
    ],
)
def test_text_in_other_scripts_and_encodings(text, encoding):
    assert read_document("a.txt", text.encode(encoding)).text == text


def test_terminal_colours_are_dropped():
    log = b"Audit started\n" * 20 + b"Audit \x1b[1;31mfailed\x1b[0m twice"
    assert read_document("a.log", log).text.endswith("Audit failed twice")


def test_form_feeds_make_pages():
    assert places(read_document("a.txt", b"One\fTwo\f")) == {"p.1": "One", "p.2": "Two"}


def test_markdown_is_cut_at_headings_but_not_inside_code():
    text = "# Term\nTwo years\n```\n# code\n```\n\nFees\n----\nNone"
    document = read_document("a.md", text.encode())
    assert (list(places(document)), document.text) == (["Term", "Fees"], text)


def test_html_keeps_words_whole_and_cells_apart():
    html = (
        "<style>p{}</style><h1>Fees</h1><p>Ter<b>min</b>ation &amp;\n more<p>$5<sup>1</sup>"
        "<table><tr><td><p>a<td>b<tr><td><td>c</table>"
        f"<h2>Deep</h2>{'<div>' * 3000}inside{'</div>' * 3000}</body></html>after"
    )
    assert places(read_document("a.html", html.encode())) == {
        "Fees": "Fees\nTermination & more\n$5¹\na | b\n | c",
        "Deep": "Deep\ninside\nafter",
    }


def test_mail_gives_headers_body_and_attachments():
    message = mail("Grüße", terms_pdf=pdf("One", "Two"), old_pages=b"x")
    message.add_attachment(mail("Forwarded words"))
    document, attached = read_file("a.eml", message.as_bytes())
    assert places(document) == {"headers": "Subject: Prüfung", "body": "Grüße"}
    terms, old, forwarded = (read_document(each.name, each.data) for each in attached)
    assert (terms.name, places(terms)) == ("terms.pdf", {"p.1": "One", "p.2": "Two"})
    assert (forwarded.name, places(forwarded)["body"]) == ("message.eml", "Forwarded words")
    assert problems(old) == [("unknown", "")]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(SUFFIXES), st.binary() | st.text().map(str.encode))
def test_any_bytes_give_text_or_a_problem_and_survive_json(suffix, data):
    document = read_document(f"a.{suffix}", data)
    assert document.sections or document.problems
    assert Document.model_validate_json(document.model_dump_json()) == document
