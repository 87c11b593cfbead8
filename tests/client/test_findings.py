from smythe_temporal.client.findings import differences, statements_in

CAP = '[loan.txt: "Liability shall not exceed one million dollars"]'
SHORTER = '[loan.txt p.1: "shall not exceed one million dollars"]'
RENT = '[lease.txt: "The rent doubles on a sale"]'
TERM = '[lease.txt: "The lease ends in May next year"]'


def compared(old, new):
    pairs = differences(statements_in(old), statements_in(new))
    return [tuple(each and each.text for each in pair) for pair in pairs]


def test_order_numbering_and_wrapping_are_no_change():
    assert compared(f"1. A cap {CAP}\n2. Rent {RENT}", f"1. Rent\n   {RENT}\n2. A cap {CAP}") == []


def test_a_finding_is_known_by_its_evidence_however_it_is_worded():
    old, new = f"- Low: a cap {CAP}\n- Rent {RENT}", f"- Grave exposure {SHORTER}\n- Rent {TERM}"
    assert compared(old, new) == [
        (f"Low: a cap {CAP}", f"Grave exposure {SHORTER}"),
        (None, f"Rent {TERM}"),
        (f"Rent {RENT}", None),
    ]


def test_a_verdict_that_turns_is_shown_beside_the_old_one():
    assert compared("# Advice\n\nGo.", "# Advice\n\nNo go.") == [("Go.", "No go.")]
    assert compared("# Buy", "# Do not buy") == [("Buy", "Do not buy")]
    assert compared('{"risk": "low", "n": 1}', '{"n": 1, "risk": "high"}') == [("low", "high")]


def test_a_finding_that_moves_to_another_heading_has_changed():
    [(old, new)] = differences(
        *(statements_in(f"# Low\n{a}\n# High\n{b}") for a, b in [(CAP, ""), ("", CAP)])
    )
    assert (old.section, new.section) == ("Low", "High")


def test_each_row_of_a_table_is_a_finding():
    table = "| Issue | Cost |\n|---|---|\n| Tax | {} |\n| Rent | $2 |"
    assert compared(table.format("$1"), table.format("$9")) == [("| Tax | $1 |", "| Tax | $9 |")]
