"""The benchmark's figures, on public data that is kept beside the repository."""

from pathlib import Path

import pytest

from benchmarks import documents as measure
from benchmarks import figures
from smythe_temporal.documents import open_folder

DATA = Path(__file__).parents[3] / "shared" / "data"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def test_office_files_give_their_strings_or_a_problem():
    assert measure.office_misses(DATA) == []


@pytest.mark.slow
def test_the_filing_answers_its_questions_and_holds_its_quotes():
    with open_folder(DATA / "activision") as room:
        assert sum(rank in range(1, 6) for rank in measure.question_ranks(DATA, room.search)) >= 12
        assert_only_true_quotes_verify(measure.filing_quotes(DATA), room)


@pytest.mark.slow
def test_the_contracts_hold_their_spans_and_no_others():
    quotes = measure.contract_quotes(DATA)
    with open_folder(DATA / "contracts") as room:
        whole = [each for each in quotes if not each.text.endswith((" Locatio", "). I"))]
        assert len(whole) == len(quotes) - 2, "two labels stop inside a word"
        assert_only_true_quotes_verify(whole, room)
        assert [each for each in measure.miscredited(quotes, room) if each.verifies(room)] == []


@pytest.mark.slow
def test_altered_figures_are_caught_and_true_ones_are_not():
    with open_folder(DATA / "activision") as filing, open_folder(DATA / "contracts") as contracts:
        cases = list(figures.made(DATA, {"activision": filing, "contracts": contracts}, False))
        tally = figures.measure(cases[::5])
    assert tally.share(true=False) >= 0.99 and tally.share(true=True) <= 0.03


def assert_only_true_quotes_verify(quotes, room):
    assert [quote for quote in quotes if not quote.verifies(room)] == []
    for false in measure.falsified(quotes).values():
        assert [quote for quote in false if quote.verifies(room)] == []
