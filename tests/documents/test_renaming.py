import json

import pytest

from smythe_temporal.documents import quoted
from smythe_temporal.documents.changes import Changes, Content
from smythe_temporal.documents.renaming import Renaming

MOVES = {
    "3 Deals/lease.pdf": "03 Contracts/office.pdf",
    "a.txt": "b.txt",
    "b.txt": "a.txt",
    "Notes": 'the "notes"',
    "m.eml": "mail/m.eml",
    "m.eml/x.pdf": "mail/m.eml/x.pdf",
}
KEPT = ["old lease.pdf"]
RENAMING = Renaming(MOVES, [*MOVES, *KEPT], [*MOVES.values(), *KEPT])


@pytest.mark.parametrize(
    "before, after",
    [
        ('[3 Deals/lease.pdf p.2: "rent"]', '[03 Contracts/office.pdf p.2: "rent"]'),
        ('[lease.pdf: "rent"] and lease.pdf.', '[office.pdf: "rent"] and office.pdf.'),
        ('[3 deals/LEASE.pdf: "rent"]', '[03 Contracts/office.pdf: "rent"]'),
        ("See flags/3 Deals_lease.pdf", "See flags/03 Contracts_office.pdf"),
        ("a.txt, then b.txt", "b.txt, then a.txt"),
        ('[a.txt: "as lease.pdf says"]', '[b.txt: "as lease.pdf says"]'),
        ("m.eml/x.pdf in m.eml", "mail/m.eml/x.pdf in mail/m.eml"),
        ("old lease.pdf, sublease.pdf, lease.pdfs and Notes", None),
        (quoted("a.txt", "See lease.pdf."), quoted("b.txt", "See lease.pdf.")),
        (quoted("Notes", "Notes"), quoted('the "notes"', "Notes")),
        (
            json.dumps([{"item": "Notes", "n": 1.5, "x": 'So\nlease.pdf [a.txt: "a.txt"]'}]),
            json.dumps([{"item": 'the "notes"', "n": 1.5, "x": 'So\noffice.pdf [b.txt: "a.txt"]'}]),
        ),
    ],
)
def test_names_change_and_what_documents_say_does_not(before, after):
    assert RENAMING.text(before) == (after or before)


def test_an_answer_that_leans_on_an_old_name_is_noticed():
    assert RENAMING.speaks_of_the_past("It is filed under 3 Deals.", "The rent is $100.")
    assert not RENAMING.speaks_of_the_past("It is a lease.", "LEASE. The rent is $100.")


def room(**files):
    seen = []
    for text in files.values():
        seen.append(Content(digest=text, is_copy=any(each.digest == text for each in seen)))
    return {name.replace("_", "/"): each for name, each in zip(files, seen, strict=True)}


def test_files_are_paired_by_content_before_name():
    changes = Changes(
        old=room(a="1", b="2", c="3", x_d="4", e="5", f="6"),
        new=room(a="1", z="2", b="7", c="8", y_d="9", g="6"),
    )
    assert changes.renamed == {"z": "b", "g": "f"}
    assert changes.changed == {"c": "c", "y/d": "x/d"}
    assert (changes.added, changes.removed) == (["b"], ["e"])


def test_a_new_copy_that_is_read_first_stands_for_the_one_that_was():
    changes = Changes(old=room(b="1"), new=room(a="1", b="1"))
    assert (changes.read_as, changes.renamed, changes.added) == ({"a": "b"}, {}, ["a"])
