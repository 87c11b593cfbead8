"""The reading model as text, and what a quote of that text may skip or must carry."""

import pytest

from smythe_temporal.documents import Room, build_index, check, parse_citations, passage, split
from smythe_temporal.documents.matching import Finder
from smythe_temporal.documents.readers import read_file
from smythe_temporal.documents.readers.model import (
    Cell,
    Field,
    Footnote,
    Grid,
    Page,
    Paragraph,
    Region,
    TextRun,
)


def read(*parts):
    return read_file("a.own", b"x", {".own": lambda _: parts})[0]


def cell(text, **spans):
    return Cell([Paragraph(text)], **spans)


CONTRACT = read(
    Region(
        [
            Paragraph(
                ["Pay in ", TextRun("30", "struck"), "45 days", Footnote("1", [Paragraph("Or 9.")])]
            ),
            Paragraph(["The Seller is ", TextRun("not ", "hidden"), "liable."]),
            Paragraph(["The Buyer may ", TextRun("never ", "proposed deletion", "Ann"), "assign."]),
            Paragraph(["The cap is ", TextRun("$1,000", "proposed insertion", "Ann")]),
            Paragraph(
                ["A fee of $410", TextRun("2", "raised"), " on 10", TextRun("6", "raised"), " kg"]
            ),
            Paragraph(
                ["Rent is $1", TextRun("5", "struck"), "00.", TextRun("Too low", "comment", "Bo")]
            ),
            Paragraph(
                [TextRun("Either party may ", "struck"), TextRun("end it at will.", "struck")]
            ),
            Paragraph("Typed [struck: by hand] here"),
        ]
    )
)


def test_text_that_is_not_live_is_labelled():
    assert CONTRACT.text.split("\n") == [
        "Pay in [struck: 30]45 days[^1]",
        "[^1]: Or 9.",
        "The Seller is [hidden: not] liable.",
        "The Buyer may [proposed deletion by Ann: never] assign.",
        "The cap is [proposed insertion by Ann: $1,000]",
        "A fee of $410² on 10⁶ kg",
        "Rent is $1[struck: 5]00. [comment by Bo: Too low]",
        "[struck: Either party may end it at will.]",
        "Typed [struck: by hand] here",
    ]


@pytest.mark.parametrize(
    "quote",
    [
        "Pay in 45 days",
        "Pay in [struck: 30]45 days",
        "Pay in [struck: 30] 45 days The Seller is liable",
        "45 days[^1]",
        "Or 9",
        "The Seller is liable",
        "The Seller is [hidden: not] liable",
        "may [proposed deletion by Ann: never] assign",
        "[proposed insertion by Ann: $1,000]",
        "A fee of $410",
        "A fee of $410 on",
        "A fee of $410²",
        "Rent is $100",
        "[struck: party may end]",
        "[struck: Either party]",
        "[struck: at will.]",
    ],
)
def test_a_quote_may_skip_an_aside_or_carry_its_label(quote):
    assert Finder(CONTRACT).find(quote)


@pytest.mark.parametrize(
    "quote",
    [
        "Pay in 30",
        "Pay in 3045 days",
        "30]45 days",
        "The Seller is not liable",
        "The Buyer may assign",
        "The Buyer may never assign",
        "The cap is $1,000",
        "$1,000",
        "A fee of $4102",
        "on 10 kg",
        "Rent is $1",
        "Too low",
        "party may end it",
        "[hidden: party may end]",
        "[struck: The Seller is]",
        "Typed here",
    ],
)
def test_a_quote_that_leans_on_an_aside_without_its_label_fails(quote):
    assert Finder(CONTRACT).find(quote) is None


@pytest.mark.parametrize("quote", ["The cap is $1,000", "party may end", "Buyer may assign"])
def test_the_verdict_gives_a_wording_that_verifies(tmp_path, quote):
    build_index([CONTRACT], tmp_path / "room")
    with Room(tmp_path / "room") as room:
        [failed] = check(f'[a.own: "{quote}"]', room)
        mended = failed.reason.partition("with their label: ")[2]
        assert [each.verified for each in check(f'[a.own: "{mended}"]', room)] == [True]


def test_a_long_aside_keeps_its_label_in_each_piece_and_in_a_passage(tmp_path):
    words = " ".join(f"word{number}" for number in range(400))
    document = read(Region([Paragraph([TextRun(words, "struck")])]))
    pieces = split(document, 600)
    assert len(pieces) > 5
    assert all("\n[struck: word" in piece.text and len(piece.text) <= 600 for piece in pieces)
    build_index([document], tmp_path / "room")
    with Room(tmp_path / "room") as room:
        [verdict] = check('[a.own: "[struck: word300 word301]"]', room)
        assert passage(room, verdict).before.startswith("[struck: word2")


def test_a_label_in_a_memo_is_no_citation():
    memo = '[struck: "Term" means it] [comment by Ann: see lease.pdf] [hidden: So [a.txt: "x"]]'
    assert [each.file for each in parse_citations(memo)] == ["a.txt"]


def test_a_grid_keeps_each_figure_under_its_heading():
    rows = [
        [cell("North", rows=2), "Rent", "", "11"],
        ["a|b", "4\n5", ""],
        [cell("Total", columns=2), "14", cell([TextRun("16", "struck")])],
    ]
    assert read(Region([Grid(rows)])).text.split("\n") == [
        "North | Rent |  | 11",
        " | a\\|b | 4 5",
        "Total |  | 14 | [struck: 16]",
    ]


def test_a_field_stands_beside_its_label():
    fields = [Field("Debt:", "900"), Field("Cash", "20"), Field("Audited", True)]
    assert read(Region(fields)).text == "Debt: 900\nCash: 20\n☒ Audited"


def test_a_quote_skips_running_lines_and_tells_of_ocr():
    texts = ["Acme lease\nThe rent is", "Acme lease\ndue in May"]
    pages = [Page([Paragraph(text)], at, ocr=at == 2) for at, text in enumerate(texts, start=1)]
    finder = Finder(read(*pages))
    assert [finder.find(quote).ocr for quote in ("The rent", "rent is due")] == [False, True]
