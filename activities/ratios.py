"""A read-only activity: arithmetic belongs in code, where it is exact."""

import csv
import re
from decimal import Decimal

from temporalio import activity
from temporalio.exceptions import ApplicationError

COLUMNS = [
    "year",
    "revenue",
    "cost_of_sales",
    "operating_profit",
    "current_assets",
    "current_liabilities",
    "debt",
    "equity",
]
# `1.234` and `1,234` each mean two things, depending on who saved the file.
PLAIN_NUMBER = re.compile(r"-?\d+([.,](\d{1,2}|\d{4,}))?")
NEGATIVE = re.compile(r"\A(?:\((.+)\)|\N{MINUS SIGN}(.+)|(.+)-)\Z")

Year = dict[str, Decimal]


@activity.defn
def compute_ratios(accounts: str) -> str:
    """From CSV text with a row per year to a sentence per year."""
    years = sorted(_read(accounts), key=lambda year: year["year"])
    before = {year["year"] + 1: year for year in years}
    if len(before) < len(years):
        raise _bad("A year has more than one row. Keep one row for each.")
    return "\n".join(_describe(year, before.get(year["year"])) for year in years)


def _describe(year: Year, before: Year | None) -> str:
    revenue = year["revenue"]
    ratios = {
        "gross margin": _ratio(revenue - year["cost_of_sales"], revenue, ".1%"),
        "operating margin": _ratio(year["operating_profit"], revenue, ".1%"),
        "current ratio": _ratio(year["current_assets"], year["current_liabilities"], ".2f"),
        "debt to equity": _ratio(year["debt"], year["equity"], ".2f"),
    }
    if before:
        ratios["revenue growth"] = _ratio(revenue - before["revenue"], before["revenue"], ".1%")
    return f"In {year['year']:.0f}: " + ", ".join(f"{k} {v}" for k, v in ratios.items()) + "."


def _ratio(top: Decimal, bottom: Decimal, style: str) -> str:
    return format(top / bottom, style) if bottom > 0 else "not meaningful"


def _read(accounts: str) -> list[Year]:
    lines = accounts.splitlines()
    for separator in ",;\t|":
        rows = list(csv.reader(lines, delimiter=separator))
        for number, row in enumerate(rows, 1):
            names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in row]
            if set(COLUMNS) <= set(names):
                below = enumerate(rows[number:], number + 1)
                if years := [
                    _year(names, cells, at) for at, cells in below if "".join(cells).strip()
                ]:
                    return years
    raise _bad(f"The accounts need a row per year, under the columns {', '.join(COLUMNS)}.")


def _year(names: list[str], cells: list[str], line: int) -> Year:
    row = dict(zip(names, map(str.strip, cells), strict=False))
    if any(map(str.strip, cells[len(names) :])):
        raise _bad(f"Line {line} has more cells than the header. Remove thousands separators.")
    return {name: _number(row.get(name, ""), f"Line {line}: {name}") for name in COLUMNS}


def _number(cell: str, place: str) -> Decimal:
    plain = NEGATIVE.sub(r"-\1\2\3", cell)
    if not PLAIN_NUMBER.fullmatch(plain):
        raise _bad(f"{place} is {cell!r}. Write it like -1234.50, with no thousands separator.")
    return Decimal(plain.replace(",", "."))


def _bad(message: str) -> ApplicationError:
    return ApplicationError(message, non_retryable=True)
