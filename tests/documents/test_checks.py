import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smythe_temporal.documents import annotate, check, parse_citations, passage
from smythe_temporal.documents.verdicts import marked as marked_output
from tests.documents.files import pdf, room_of

FILES = {
    "a.pdf": pdf("Rent is due.", "The cap is $5 million and", "never more. Rent is due."),
    "b.txt": "One\nSays the “Buyer”:\n pay [***] now, please.",
    "c.csv": "name,debt\nAcme,5\nBolt,7",
    "long name-two.txt": 'The "rent" is due',
    "locked.pdf": pdf("Secret", password="x"),
}


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    with room_of(tmp_path_factory.mktemp("room"), FILES) as room:
        yield room


def marked(text, room):
    return annotate(text, check(text, room))


@pytest.mark.parametrize("file", ["a.pdf", "x/A, Inc. (1) [v2].pdf", "[old] p.3: 合同.txt"])
@pytest.mark.parametrize(
    "quote", ["plain", 'the ["Buyer"] may', '"Term"', "a\nb", "open [ only", "shut ] only"]
)
def test_names_and_quotes_may_hold_punctuation(file, quote):
    text = f'See [1] and [{file} p.12: "{quote}"], [{file}: “{quote}”].'
    found = [(each.file, each.page, each.quote) for each in parse_citations(text)]
    assert found == [(file, 12, quote), (file, None, quote)]


@pytest.mark.parametrize("pages", [" pp.2-3", " p. 2\u20133", ", pages 2 - 3", " P.2-p.3"])
def test_page_ranges(pages):
    [citation] = parse_citations(f'[a.pdf{pages}: "x"]')
    assert (citation.file, citation.page, citation.last_page) == ("a.pdf", 2, 3)


@pytest.mark.parametrize(
    "citation",
    [
        "[a.pdf p.1]",
        "[a.pdf]",
        "[p.1]",
        "[a.pdf p.1: Rent is due.]",
        "[a.pdf p.1: 'Rent is due.']",
        '[a.pdf p.1 "Rent is due."]',
        '[a.pdf p.1: "Rent is due.]',
        '[a.pdf p.1: "Rent is due."',
        '[a.pdf p.1: "Rent is due." and more]',
        '[a.pdf p.1: "Rent is due."; b.txt: "One"]',
        '[a.pdf p.one: "Rent is due."]',
        '[a.pdf p.1: ""]',
        '["Rent is due.", a.pdf p.1]',
        '[: "Rent is due."]',
        "[a.pdf p.1](a.pdf)",
        '(a.pdf p.1: "Rent is due.")',
        '(a.pdf, p.1, "Rent is due.")',
        '"Rent is due." (a.pdf, p.1)',
        'a.pdf p.1: "Rent is due."',
        '"Rent is due"\n(a.pdf)',
        '"Rent is due" (a.pdf,\np.1)',
        '"Rent is due". (a.pdf)',
        '*"Rent is due"* (a.pdf)',
        '"Rent is due" [a.pdf](a.pdf)',
        '"Rent is due"\n> \u2014 a.pdf, p.1',
        '(minutes.json: "Rent is due.")',
        '(minutes.docm: "Rent is due.")',
        '"Rent is due." (notes.markdown)',
    ],
)
def test_a_malformed_citation_fails_and_spares_the_next(room, citation):
    text = f'So {citation}\nand [b.txt: "One"].'
    assert [each.verified for each in check(text, room)] == [False, True]
    assert marked(text, room) == f'So {citation} [UNVERIFIED]\nand [b.txt: "One"].'


@pytest.mark.parametrize(
    "text",
    [
        '[long\nname-two.txt: "The "rent" is due"]',
        '[long name-\r\ntwo.txt: "The "rent" is due"]',
        '[a.pdf p.\n1: "Rent is due"]',
        '> So [a.pdf p.1:\n> "Rent is\n> due"]',
        r'Then {"why": "[long name-two.txt: \"The \"rent\"\nis due\"]"}',
    ],
)
def test_a_citation_may_wrap_or_stand_in_json_within_prose(room, text):
    assert [each.verified for each in check(text, room)] == [True]
    assert marked(text, room) == text
    assert marked(text.replace("due", "late"), room).count("[UNVERIFIED]") == 1


def test_a_sign_at_the_start_of_a_line_is_no_margin(room):
    assert not check('So [c.csv: "Acme\n> 5"]', room)[0].verified


def test_ordinary_brackets_are_no_citations():
    text = '[1] [sic] [***] - [x] [a.pdf](http://x) ["a", "b"] [{"k": "v"}] (see a.pdf) [step 2]'
    text += '[\n {name: "x"}] [cell.text for cell in row]'
    assert parse_citations(text) == []


@pytest.mark.parametrize(
    ("written", "right", "quote"),
    [
        ("a.pdf p.9", "a.pdf p.2", "cap is $5 million"),
        ("a.pdf", "a.pdf p.2", "cap is $5 million"),
        ("a.pdf pp.1-3", "a.pdf p.2", "cap is $5 million"),
        ("a.pdf pp.2-3", "a.pdf pp.2-3", "million and never more"),
        ("a.pdf p.3", "a.pdf p.3", "Rent is due"),
        ("a.pdf p.2", "a.pdf p.1", "Rent is due"),
        ("b.txt p.4", "b.txt", "One"),
    ],
)
def test_a_wrong_page_is_corrected(room, written, right, quote):
    assert marked(f'[{written}: "{quote}"]', room) == f'[{right}: "{quote}"]'


@pytest.mark.parametrize(
    ("citation", "reason"),
    [
        ('[b.txt: "Rent is due"]', "does not hold"),
        ('[a.pfd: "Rent is due"]', "Did you mean 'a.pdf'"),
        ('[locked.pdf p.1: "Secret"]', "password"),
        ('[a.pdf p.2: "The cap ... million"]', "leaves words out"),
        ('[a.pdf p.2: "The cap is $5"]', "cuts off `million`"),
        ('[a.pdf p.3: "more. Rent is due"]', "cuts off `never`"),
    ],
)
def test_a_failure_says_why(room, citation, reason):
    [verdict] = check(f"So {citation}.", room)
    assert (verdict.verified, verdict.span) == (False, (3, 3 + len(citation)))
    assert reason in verdict.reason
    assert passage(room, verdict) is None


def test_marks_are_the_checkers_alone(room):
    text = '[b.txt: "Two"] [VERIFIED] ✓, [b.txt: "One"] [UNVERIFIED]'
    assert marked(text, room) == '[b.txt: "Two"] [UNVERIFIED], [b.txt: "One"]'
    assert annotate('[b.txt: "One"]', []) == '[b.txt: "One"] [UNVERIFIED]'


def test_a_passage_has_the_documents_own_wording_and_place(room):
    text = '[b.txt: "the "Buyer": pay [***] now"] [c.csv: "Bolt 7"]'
    prose, row = (passage(room, each, context=12) for each in check(text, room))
    assert (prose.before, prose.after) == ("One\nSays ", ", please.")
    assert (prose.quote, prose.place) == ("the “Buyer”:\n pay [***] now", "lines 2-3")
    assert (row.quote, row.place) == ("Bolt | 7", "row 3")


@pytest.mark.parametrize(
    "form",
    [
        '{"a": %s, "n": 1.10, "b": [%s]}',
        '{"a": %s, "a": %s}',
        "```json\n[%s, %s]\n```",
        "[%s, %s,\n]",
        '// the "memo\n[%s, /* and */ %s]',
    ],
)
def test_json_is_checked_in_place_however_it_is_written(room, form):
    true, false = r'"[a.pdf p.%d: \"cap is\"]"', r'"[b.txt: \"Two\"]%s"'
    text, checks = marked_output(form % (false % "", true % 9), room)
    assert [each.verified for each in checks] == [False, True]
    assert text == form % (false % " [UNVERIFIED]", true % 2)


def test_a_comment_in_json_hides_no_citation(room):
    assert marked_output('[] // [b.txt: "Two"]', room)[0] == '[] // [b.txt: "Two"] [UNVERIFIED]'


FRAGMENTS = [
    *'[]()" \n:',
    *(
        "a.pdf",
        " p.1",
        ': "',
        '"]',
        "Rent is due",
        " [UNVERIFIED]",
        "(verified)",
        "> ",
        "\u2014",
        "\\",
    ),
    *('[a.pdf p.2: "Rent is due"]', '[b.txt: "Invented"]', '[a.pdf: "'),
]


@settings(deadline=None, derandomize=True, max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_annotating_twice_changes_nothing_and_leaves_no_failure_unmarked(room, text):
    once = marked(text, room)
    assert marked(once, room) == once
    for verdict in check(once, room):
        assert once[: verdict.span[1]].endswith("[UNVERIFIED]") != verdict.verified


def test_a_mark_does_not_change_how_what_follows_it_is_read():
    text = 'a.pdf: "x"(b.pdf: "y" and so on)'
    marked = annotate(text, [])
    assert (
        marked
        == annotate(marked, [])
        == 'a.pdf: "x" [UNVERIFIED](b.pdf: "y" [UNVERIFIED] and so on)'
    )
