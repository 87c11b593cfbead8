import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smythe_temporal.documents.matching import Finder
from smythe_temporal.documents.spec import Document, Section
from tests.documents.files import pdf, read_document


def find(text, quote):
    return Finder(Document(name="a", sections=[Section(text=text)])).find(quote)


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("shall  not\r\n\tassign\xa0it", "shall not assign it"),
        ("the Agree ment of theCompany", "the Agreement of the Company"),
        ("the “Buyer\u2019s” right", 'the "Buyer\'s" right'),
        ('the "Buyer" may', "the 'Buyer' may"),
        ("in 2020\u20132021 — twice", "in 2020-2021--twice"),
        ("a loss of \u22125", "a loss of -5"),
        ("a loss of -5 million", "-5 million"),
        ("of\ufb01ce sta\ufb00", "office staff"),
        ("Cafe\u0301 Noir", "Café Noir"),
        ("may termi-\nnate it", "may terminate it"),
        ("may termi\xadnate it", "may terminate it"),
        ("a non-\nexclusive right", "a non-exclusive right"),
        ("Cash | $ | 7,060 | 20 %", "Cash $7,060 20%"),
        ("Cash $ 7,060 $ 10,423", "7,060"),
        ("Debt — —", "Debt - -"),
        ("must **never** pay:\n- fees\n• costs", "must never pay: fees costs"),
        ("Steps:\n* Pay", "Steps: * Pay"),
        ("The buyer pays, always", "the buyer pays."),
        ("the Company's debts", "the Company"),
        ("25 million, then 5 million", "5 million"),
        ("-13-\n\nNeither party", "Neither party"),
        ("任何一方均可\n终止本合同", "均可终止"),
        ("价格为500元", "500元"),
        ("may not assign, but Bolt may assign", "assign"),
        ("whether or not it is paid", "it is paid"),
        ("Consent | No\nTerm | 5", "Term 5"),
        ("It is payable not later than May", "It is payable"),
    ],
)
def test_what_extraction_changes_is_forgiven(text, quote):
    assert find(text, quote)


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("shall not assign", "shall assign"),
        ("shall not ever assign", "shall ... assign"),
        ("pay 25 million", "5 million"),
        ("pay 2.5 million", "5 million"),
        ("pay .5 million", "5 million"),
        ("pay 1,500 now", "500 now"),
        ("pay 1\u202f500 now", "500 now"),
        ("pay $7.5 billion", "pay $7"),
        ("pay $7,500", "pay $7,"),
        ("pay 1.5 now", "pay 15 now"),
        ("rows 1 2", "rows 12"),
        ("rows 12", "rows 1 2"),
        ("rows 1 | 2", "rows 12"),
        ("items 1, 200", "items 1,200"),
        ("net -5 million", "net 5 million"),
        ("net -5 million", "5 million"),
        ("net \u2212$5 million", "$5 million"),
        ("net $-5 million", "5 million"),
        ("net 5 million", "-5 million"),
        ("net 5 million", "\u22125 million"),
        ("net 5 million", "net -5 million"),
        ("net - 5", "net -5"),
        ("net (5) million", "net 5 million"),
        ("net $(1,234)", "1,234"),
        ("net ($5.2 million)", "$5.2 million"),
        ("churn <5% a year", "5% a year"),
        ("up 20% a year", "up 20"),
        ("10-20 days", "20 days"),
        ("10-20 days", "1020 days"),
        ("10² units", "102 units"),
        ("price * units", "price units"),
        ("price - costs", "price costs"),
        ("pay €5", "pay $5"),
        ("an unlimited right", "limited right"),
        ("an un-\nlimited right", "limited right"),
        ("an un\xadlimited right", "limited right"),
        ("a non-exclusive right", "exclusive right"),
        ("a non\u2013exclusive right", "exclusive right"),
        ("is royalty-free", "is royalty"),
        ("we can't pay", "we can"),
        ("will re-sign it", "will resign it"),
        ("is notable here", "is not able here"),
        ("is now here", "is nowhere"),
        ("sold to the US", "sold to the us"),
        ("the Café", "the Cafe"),
        ("the Cafe\u0301", "the Cafe"),
        ("यह किताब", "यह क"),
        ("the Licensee", "the Licens"),
        ("at the Locations", "at the Locatio"),
        ("under Art. IV", "under Art. I"),
        ("The penalty is $5 million", "The penalty is $5"),
        ("pay five\nhundred dollars", "pay five"),
        ("shall not be liable for loss", "be liable for loss"),
        ("shall not be liable for loss", "liable for loss"),
        ("shall **NOT**\nassign it", "assign it"),
        ("it won't renew the lease", "renew the lease"),
        ("No party may assign", "party may assign"),
        ("Neither party may assign it", "may assign it"),
        ("Neither matter has a provision", "a provision"),
        ("and no termination fee is then due", "is then due"),
        ("In no event shall Acme be liable", "Acme be liable"),
        ("The Seller shall not pay", "The Seller shall"),
        ("we can**not** pay", "we can"),
        ("an *un*limited right", "limited right"),
        ("some, text", ""),
        ("some, text", ","),
    ],
)
def test_a_changed_word_digit_or_sign_is_not(text, quote):
    assert not find(text, quote)


def contract(*bodies):
    pages = (f"ACME LEASE\n{body}\nPage {n} of 9" for n, body in enumerate(bodies, start=1))
    return Finder(read_document("a.pdf", pdf(*pages)))


def test_a_quote_may_cross_a_page_break_with_or_without_its_running_lines():
    finder = contract("Intro", "The tenant may termi-", "nate at will.")
    found = finder.find("The tenant may terminate at will.")
    assert (found.first_page, found.last_page) == (2, 3)
    assert finder.find("Intro Page 1 of 9 ACME LEASE The tenant")


def test_a_page_break_hides_no_word_or_figure():
    finder = contract("The fee is\n500", "dollars. It is\nnot", "due. Tax is\n700", "dollars.")
    assert finder.find("The fee is 500 dollars. It is not due.")
    assert not finder.find("The fee is dollars")
    assert not finder.find("It is due.")


def test_a_word_is_not_cut_at_a_page_break():
    header = "A LEASE BETWEEN ACME HOLDINGS LIMITED AND BOLT INDUSTRIES INCORPORATED"
    bodies = ["It has an un-", "limited right and can-", "not assign it."]
    pages = (f"{header}\n{body}\nPage {n} of 9" for n, body in enumerate(bodies, start=1))
    finder = Finder(read_document("a.pdf", pdf(*pages)))
    assert finder.find("an unlimited right and cannot assign it")
    assert not finder.find("limited right")
    assert not finder.find("right and can")


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.lists(st.text("aB1.,-(\u2013)$%é\ufb01'*|", min_size=1, max_size=4), max_size=9))
def test_a_verbatim_stretch_is_found_where_it_stands(words):
    quote = " ".join(["Start", *words, "end"])
    text = "ﬃ — " * 99 + f"and {quote} of it"
    found = find(text, quote)
    assert text[found.start : found.end] == quote
