import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smythe_temporal.documents import annotate, check
from smythe_temporal.documents.figures import figures_in, gives
from smythe_temporal.documents.spec import count_quotes
from smythe_temporal.documents.verdicts import complaint, marked
from smythe_temporal.spec.coverage import Quotes
from tests.documents.files import room_of

FILES = {
    "loan.txt": "Liability shall not exceed $1,000,000. The penalty is $5 million. "
    "Notice is thirty (30) days. The deposit is $250,000, and\nbears interest at 6.5% "
    "from March 31, 2031. Acme Inc. pays €400 under Section 12 for 75 seats.",
    "accounts.md": """# Results

Staff numbered 900.

(Amounts in millions, except per share data)
For the years ended December 31,

| | 2022 | Share | 2021 |
|---|---|---|---|
| Product sales | $ 1,642 | 22 % | $ 2,311 |
| Other revenues | 5,886 | 78 | 6,492 |
| Diluted earnings | 1.92 | | 3.44 |
""",
    "terms.csv": "Supplier,Spend (£000),Notice (days),Margin\nBolt,120,45,0.41\nCog,300,60,0.2",
    "ip.txt": "It holds four granted patents.",
    "redline.html": "<p>The fee is due within <s>30</s>45 days of the invoice.</p>",
}
CAP, NOTICE = '[loan.txt: "shall not exceed $1,000,000"]', '[loan.txt: "Notice is thirty"]'
DEPOSIT, SEATS = '[loan.txt: "The deposit is"]', '[loan.txt: "Acme"]'
OTHER, BOLT = '[accounts.md: "Other revenues"]', '[terms.csv: "Bolt"]'


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    with room_of(tmp_path_factory.mktemp("room"), FILES) as room:
        yield room


def is_given(source, claim):
    claimed = [each for each in figures_in(claim) if not each.incidental]
    assert claimed
    return all(any(gives(each, figure) for each in figures_in(source)) for figure in claimed)


@pytest.mark.parametrize(
    ("source", "true", "false"),
    [
        ("$1,000,000", "$1m|USD 1 million|US$1.0mm|one million dollars", "$1bn|€1m|$1"),
        ("$1m", "1,000,000|$1,000k", "100,000"),
        ("$5 M\u0130LL\u0130ON for s\u0131x months", "$5m|6 months", "$5|5 months"),
        ("a monthly fee of $900", "$900|$900 a month|$900/mo", "$900 a year|an annual fee of $900"),
        ("$900 per contract year", "$900 p.a.|$900 annually|$900 a day later", "$900 monthly"),
        ("an annual fee, in monthly parts of $90", "$90 each month", "$90 yearly"),
        ("a semi-annual fee of $900", "$900 twice a year|$900 a quarter", "$90"),
        ("1.5% per month", "1.5%|a yearly charge of 1.5%", "1.5% per annum"),
        ("$5-10 million a quarter", "$5m quarterly", "$5m a year|$10m a year"),
        ("$7,528 million", "$7.5bn|$7.53 billion|about $7,500m", "$7.6bn|$7.50bn|$8bn"),
        ("$7,528 million", "under $8bn|about $8bn|over $7bn", "under $7.5bn|no more than $7bn"),
        ("$496 million", "$500m", "$490m|$500,000,000"),
        ("$470 million", "about $500m", "$500m"),
        ("$1,400,000", "$1.4m", "$1m|about $1m"),
        ("$7.5 billion", "$7,500 million", "$7,528 million"),
        ("C$500", "$500|CAD 500|500 Canadian dollars", "US$500|£500"),
        ("1.250.000,50 EUR", "€1,250,000.50|€1.25m|EUR 1 250 000", "€1.25"),
        ("€1.250", "€1,250", "€1.25"),
        ("CHF 1'500'000 and 2 000 000 SEK", "CHF 1.5m|SEK 2m", "SEK 1.5m"),
        ("Rs. 2,50,00,000", "₹2.5 crore|INR 25 million", "₹25 lakh"),
        ("Two Million Five Hundred Thousand Dollars", "$2.5m", "$2m|$500,000"),
        ("half a million pounds", "£500,000", "£1m"),
        ("$0.50", "50 cents", "5 cents"),
        ("a loss of $(182) million", "-$182m", "$182"),
        ("$5 million to $10 million", "$5-10m|between $5 and $10m", "$5-12m|$4 to 10 million"),
        ("from $500,000 to $2 million", "$0.5m", "$500,000 million"),
        ("one and one-half percent (1.5%)", "1.5 per cent|150 bps|1½%|1 1/2%", "1%|15%|$1.5"),
        ("66 2/3%", "two-thirds|66.7%", "three-quarters|66%"),
        ("2.87%", "2.9%|3%", "2.8%|2.78%"),
        ("thirty (30) calendar days", "30 days|thirty-day|30", "1 month|31 days|30 weeks|30%"),
        ("ten (10) business days", "10 working days", "10 days"),
        ("twenty-four (24) consecutive months", "two years|2-year", "24 years|one year"),
        ("one hundred and eighty days", "180 days", "80 days|100 days"),
        ("the third (3rd) anniversary", "36 months", "3 months"),
        ("30 to 60 days", "30 days|60 days", "45 days"),
        ("two (2) successive one-year terms", "12 months", "2 years"),
        ("3.5x EBITDA", "3.5 times", "4.5x"),
        ("13,000 employees", "13k|thirteen thousand", "$13,000|1,300"),
        ("the 1st day of March, 2031", "1 Mar 2031|2031-03-01|3/1/2031", "2 March 2031"),
        ("March 1, 2031", "March 2031|in 2031|FY31", "May 2031|2030"),
        ("March 2031", "2031", "March 1, 2031"),
        ("租金为500万元", "¥5m", "¥500"),
    ],
)  # fmt: skip
def test_a_figure_is_known_in_any_spelling_and_no_other_figure_is(source, true, false):
    assert [each for each in true.split("|") if not is_given(source, each)] == []
    assert [each for each in false.split("|") if is_given(source, each)] == []


@pytest.mark.parametrize(
    "memo",
    [
        f"It is capped at $1m {CAP}, on 30 days' notice {NOTICE}.",
        f"It is capped at **$1m**. {CAP} They get «60 days» to pay {NOTICE}.",
        f"It is capped at «$250,000» {CAP}. The deposit is $250,000 {DEPOSIT}.",
        f"The deposit earns 6.5% from 31 March 2031, not «7%» from «April 2031» {DEPOSIT}.",
        f"It pays €400, not «$400», for 75 seats, not «12» {SEATS}.",
        f"1. Under Sections 4.2 and 5(a) of the 10-K, one of two ISO 27001 sites is capped {CAP}.",
        f"- Cap: $1m {CAP}\n- Fine: «$1m» {NOTICE}\nDeposit: «$1m» {DEPOSIT}",
        f"| # | Term | Source |\n|-|-|-|\n| 7 | $1m. Or so. | {CAP} |\n| 8 | «$1m» | {NOTICE} |",
        f"The cap is $1m, or «$2m».[^1] The rest is not.\n\n[^1]: {CAP}",
        f"The cap is $1m, or «2%»:\n\n> {CAP}",
        'The cap is «$1m» [loan.txt: "is capped"] [UNVERIFIED].',
        'It is due in 45 days, not «30 days» or «30» [redline.html: "The fee is due"].',
        f"They get 30 days, not «60 days». See also {NOTICE}.",
        f"Terms are net-30, not net-«90» or Net «45» {NOTICE}.",
        'It has four patents, not «five» patents, at two sites [ip.txt: "It holds"].',
        f"| Risk | Severity (1-5) | Seats |\n|-|-|-|\n| Seats {SEATS} | 5 | «5» |",
        # Tables
        f"They were $5.9bn, or 78%, in the year to December 31, 2022 {OTHER}.",
        f"They were «$5,886», «$78m», «€5.9bn», «$1,642m» and «900» in «2020» {OTHER}.",
        'It earned $1.92, not «$1.92m» [accounts.md: "Diluted earnings"].',
        f"It costs £120,000, on 45 days' notice, at 41% {BOLT}.",
        f"It costs «£120», then «£300k», on «120 days'» notice {BOLT}.",
        f"| Line | $m |\n|---|---|\n| Other {OTHER} | $5,886 |\n| Other {OTHER} | «5,868» |",
        # Amounts with no citation
        f"In all, $1m and $5m are at stake, or «$9m», in 90 days.\n\nIt is $1,000,000 {CAP}. "
        'See [loan.txt: "The penalty is $5 million"].',
        f"Capped {CAP}.\n\n```\nprice = $5\n```\n\n## Coverage\n\n1 of 2 files were read. "
        'These could not be:\n\n- `a`: It costs $9, said "the reader of this file".',
        # Arithmetic
        f"With {DEPOSIT} and {CAP}, $1.25m [= 1,000,000 + 250,000] is at stake. So $1.25m it is.",
        f"Interest is $1,354 [= $250k \u00d7 6.5% / 12] a month {DEPOSIT}.",
        f"They fell 9.3% [= (6,492 - 5,886) / 6,492], or $606m [= 6,492 - 5,886] {OTHER}.",
        f"Capped {CAP}. Of that, 25% [= 250,000 / 1,000,000] is held {DEPOSIT}.",
        f"They hold $0.75m [= $1m - 0.25] less {CAP} {DEPOSIT}.",
        f"That is 8.6 weeks [= 30 days + 30 days] {NOTICE}.",
        f"It is due on 30 April 2031 [= 31 March 2031 + 30 days] {DEPOSIT} {NOTICE}.",
        f"It comes to «$1.3m [= 1,000,000 + 300,000]» {CAP}.",
        f"It comes to «$1,000,100 [= 1,000,000 + 100]» or «$9 [= ask me]» {CAP}.",
    ],
)  # fmt: skip
def test_just_the_untraced_figures_are_marked(room, memo):
    plain, expected = (
        memo.translate({171: "", 187: ""}),
        memo.translate({171: "", 187: " [UNTRACED]"}),
    )
    text, checks = marked(plain, room)
    assert text == expected == marked(text, room)[0]
    assert count_quotes(checks).untraced == memo.count("«")
    assert not any(figure.miscalculated for each in checks for figure in each.figures)


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        ("$1.5m [= 1,000,000 + 250,000]", "comes to 1,250,000."),
        ("$1.25bn [= 1,000,000 + 250,000]", "comes to 1,250,000."),
        ("€1.25m [= 1,000,000 + 250,000]", "another currency"),
        ("40% [= 250,000 / 1,000,000]", "comes to 25."),
        ("1 May 2031 [= 31 March 2031 + 1 month]", "comes to 2031-04-30."),
    ],
)
def test_wrong_arithmetic_says_what_it_comes_to(room, claim, reason):
    first, second = check(f"It is {claim} {CAP} {DEPOSIT}.", room)
    [figure] = first.figures
    assert figure.miscalculated and reason in figure.reason
    assert first.untraced == second.untraced == [claim.split(" [")[0]]


def test_arithmetic_keeps_a_tables_scale(room):
    [verdict] = check(f"They fell $606 [= 6,492 - 5,886] {OTHER}.", room)
    assert verdict.figures[0].reason == "Its arithmetic comes to 606,000,000."


def test_an_author_cannot_shed_a_mark_and_is_told_of_each(room):
    text, checks = marked(f"It is $1m [UNTRACED], or $2m {CAP}. Or $3m.", room)
    assert text == f"It is $1m, or $2m [UNTRACED] {CAP}. Or $3m [UNTRACED]."
    assert str(count_quotes(checks)) == "1 of 1 verified, 2 figures untraced"
    assert "- $2m, in" in complaint(checks) and "- $3m, in `Or $3m.`" in complaint(checks)


@pytest.mark.parametrize("data", ["$1,200", '{"total": "$1,200", "why": "[loan.txt: \\"Acme\\"]"}'])
def test_data_that_cites_nothing_is_left_as_it_is(room, data):
    text, checks = marked(data, room)
    assert text == data
    assert count_quotes(checks) in (Quotes(), Quotes(verified=1))


PARTS = [*"$%()[]=+/|.,-\n \"'>*", "1", "000", "5 ", "million", " days", "one", " half", "March "]
PARTS += ["2031", " to ", "[= ", "[^1]", ": ", CAP, OTHER, " [UNTRACED]", "a b c d", "loan.txt"]


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(PARTS), max_size=14).map("".join))
def test_checking_loses_no_word_of_any_text(room, text):
    def bare(text):
        return text.replace(" [UNTRACED]", "").replace(" [UNVERIFIED]", "")

    text = f"{text} {CAP}"
    assert bare(annotate(text, check(text, room))) == bare(text)
