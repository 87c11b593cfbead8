import pytest

from smythe_temporal import BadInput, Column


@pytest.mark.parametrize(
    "type, text, shown",
    [
        ("number", "1,250.5", "1250.5"),
        ("number", "1.250,5", "1250.5"),
        ("number", "1,250", "1250"),
        ("number", "0,125", "0.125"),
        ("number", "12,34,567", "1234567"),
        ("number", "1\u202f250", "1250"),
        ("number", "(300)", "-300"),
        ("number", "4.5%", "4.5"),
        ("number", "1E+06", "1000000"),
        ("number", "Not found", "Not found"),
        ("money", "$1.5m", "USD 1,500,000"),
        ("money", "CAD $5,000", "CAD 5,000"),
        ("money", "2 million eur", "EUR 2,000,000"),
        ("money", "-£20", "GBP -20"),
        ("date", "January 31st, 2031", "2031-01-31"),
        ("date", "01.02.2031", "2031-02-01"),
        ("date", "1/31/2031", "2031-01-31"),
        ("boolean", "FALSE", "No"),
    ],
)
def test_a_value_as_people_write_it(type, text, shown):
    assert str(Column(type=type).parse(text)) == shown


@pytest.mark.parametrize(
    "type, texts",
    [
        ("number", ["soon", "nan", "inf", "1,2,3", "30 days", "$5", "9" * 5000]),
        ("money", ["EUR USD 5", "5%", "lots"]),
        ("date", ["01/02/2031", "2031-02-30", "March 2031", "1/31/31", "5 Ju 2031"]),
        ("boolean", ["maybe"]),
    ],
)
def test_what_does_not_fit_or_could_mean_two_things_is_refused(type, texts):
    for text in texts:
        with pytest.raises(BadInput, match=f"{type} column"):
            Column(type=type).parse(text)


def test_a_choice_is_one_of_its_options():
    column = Column(type="choice", options=["New York", "Not found"])
    assert [column.parse(x).value for x in ("new-york", "Not found")] == column.options
    with pytest.raises(BadInput, match="New York"):
        column.parse("York")
