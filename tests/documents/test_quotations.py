import pytest

from smythe_temporal.documents import check
from smythe_temporal.documents.verdicts import marked
from tests.documents.files import pdf, room_of

TRUE, FALSE = "The penalty is payable in full", "The penalty is waived in full"
FILES = {
    "deal/the loan.txt": f"It is a loan. {TRUE} on default. The cap is $1,000,000.",
    "lease.pdf": pdf("The tenant may not sublet the", "premises to anyone at all."),
    "合同.txt": "任何一方均可终止本合同。",
}
NAMED = [
    '"%s"[^1]\n\n[^1]: the loan.txt',
    'It says "%s" [1].\n\n[1] The Loan.txt, clause 2',
    '| Issue | Words | Source |\n|---|---|---|\n| Fine | "%s" | the loan.txt |',
    "| Issue | Quote | Source |\n|---|---|---|\n| Fine | %s | the loan.txt |",
    "> %s\n> \u2014 deal/the loan.txt",
    "> %s (the loan.txt)",
    "As the loan.txt has it:\n\n> %s",
    '> "%s"\n> \u2014 the loan.txt, p.1',
    '"%s" (the loan.txt, p.1)',
    '"%s" [the loan.txt]',
    'It is due (the loan.txt: "%s").',
    'According to `the loan.txt`, "%s."',
    "*%s* (the loan.txt)",
]
UNNAMED = [
    'The lender says "%s".',
    "The lender says “%s” (Loan, clause 2).",
    "The lender\u2019s word is \u2018%s\u2019.",
    "The lenders' word is '%s', it's said.",
    "Es heißt „%s“.",
    "Il dit « %s ».",
    "It says <q>%s</q>.",
    'A 5" pipe, and a stray " mark.\n\nIt says "%s".',
    "> %s",
]


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    with room_of(tmp_path_factory.mktemp("room"), FILES) as room:
        yield room


@pytest.mark.parametrize("form", NAMED + UNNAMED)
def test_a_quotation_is_looked_for_however_it_is_attributed(room, form):
    text, [true] = marked(form % TRUE, room)
    assert (true.file, true.verified, text) == ("deal/the loan.txt", True, form % TRUE)
    text, [false] = marked(form % FALSE, room)
    assert (false.file, false.verified, text.count("[UNVERIFIED]")) == (None, False, 1)
    assert marked(text, room)[0] == text
    assert marked(text.replace(FALSE, TRUE), room)[0] == form % TRUE


@pytest.mark.parametrize("form", NAMED + UNNAMED)
def test_a_judges_objection_outlasts_a_check(room, form):
    text = marked(form % FALSE, room)[0].replace(FALSE, TRUE)
    text = text.replace("[UNVERIFIED]", "[UNSUPPORTED: only on default]")
    again, [verdict] = marked(text, room)
    assert (again, verdict.verified) == (text, False) and "only on default" in verdict.reason


@pytest.mark.parametrize("form", NAMED)
def test_a_quotation_that_is_credited_to_the_wrong_file_fails(room, form):
    [verdict] = check(form % "The tenant may not sublet", room)
    assert (verdict.file, verdict.verified) == ("deal/the loan.txt", False)
    assert "lease.pdf does" in verdict.reason


@pytest.mark.parametrize(
    ("text", "verified"),
    [
        ('It "may not sublet the premises to anyone".', True),
        ("它说「任何一方均可终止本合同」。", True),
        ("它说「任何一方不得终止本合同」。", False),
        (f'"{TRUE}" (minutes.pdf)', False),
        ('It may "sublet the premises to anyone".', False),
    ],
)
def test_a_quotation_is_held_to_what_a_citation_is(room, text, verified):
    assert [each.verified for each in check(text, room)] == [verified]


def test_a_quotation_backs_its_claims_figures(room):
    assert check('It is $1m, or $2m: "The cap is $1,000,000".', room)[0].untraced == ["$2m"]


@pytest.mark.parametrize(
    "text",
    [
        "A \"go on conditions\" is the sellers' and the buyers' wish,",
        "It was so in the '90s and in the lenders' day.",
        'Run `echo "one two three four"`.\n\n```\nsay("one two three four")\n```',
        "> **Note:** this memo is only a draft.",
        '[a link](https://example.com "with a long title here") and *some words in italics*.',
    ],
)
def test_what_quotes_nobody_is_not_looked_for(room, text):
    assert check(text, room) == []


def test_the_name_of_a_document_to_ask_for_is_no_quotation(room):
    assert not check(
        'Ask for the "Term Loan Facility Agreement" and a "Deed of Waiver 2025".', room
    )
    for claim in (
        'It is the "penalty waived in full".',
        'See the "Fee Is Now Waived" (lease.pdf).',
    ):
        assert [each.verified for each in check(claim, room)] == [False]


@pytest.mark.parametrize("name", ['Lease "final" v2.txt', '"Old" deals/a.txt', '5" pipe.txt'])
def test_a_file_with_quotation_marks_in_its_name_is_cited_by_it(tmp_path, name):
    with room_of(tmp_path, {name: f"{TRUE} on default."}) as room:
        for written in (name, name.replace('"', '\\"')):
            text, checks = marked(f'[{written}: "{TRUE}"] [{written}: "{FALSE}"]', room)
            assert [(each.file, each.verified) for each in checks] == [(name, True), (name, False)]
            assert text.count("UNVERIFIED") == 1
        assert not any(each.verified for each in check('Try ["x", "a.txt: ", "on default"].', room))
