"""Typed values from the words in which people write them. What could mean two things is refused."""

import re
from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from smythe_temporal.spec.base import respell

_BOOLEANS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)
_SCALES = {"k": 3, "thousand": 3, "m": 6, "mm": 6, "million": 6, "bn": 9, "b": 9, "billion": 9}
_NUMBER = re.compile(rf"([-+]?)([\d.,' ]*\d)(e[-+]?\d\d?)? ?({'|'.join(_SCALES)}|%)?")
_DIGITS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d\d)*(?:[,' ]\d{3})+)(?:\.\d+)?"),
    ",": re.compile(r"(?:\d+|[1-9]\d{0,2}(?:[. ]\d{3})+)(?:,\d+)?"),
}
"""How digits are written, by the mark that is set before a fraction."""
_SYMBOLS = {"US$": "USD", "C$": "CAD", "A$": "AUD", "$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY"}
_CURRENCY = re.compile(r"(?:US|[CA])?\$|[€£¥]|(?<![A-Z])[A-Z]{3}(?![A-Z])")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]00:00(?::00)?)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?: 0?0:00(?::00)?)?")


def parse_boolean(text: str) -> bool:
    """Reads yes or no. Like the others here, it raises `ValueError` with what to write."""
    if (value := _BOOLEANS.get(text.casefold().rstrip("."))) is None:
        raise ValueError("Write yes or no.")
    return value


def parse_number(text: str, mark: str = ".") -> int | float:
    """Reads `1,250.5`, `1.250,5`, `(300)` or `1.5m`. A percentage is its number: `5%` is 5.

    `mark` is the decimal mark to assume in `1,250` and `1.250`. With none, they are refused.
    """
    readings = _readings(text)
    if not readings:
        raise ValueError("Write a number, such as 45 or 1,250.5.")
    if len(set(readings.values())) > 1 and not mark:
        raise ValueError("It may have a fraction or thousands. Leave out the mark for thousands.")
    number = readings.get(mark, next(iter(readings.values())))
    return int(number) if number == int(number) else float(number)


def parse_money(text: str, mark: str = ".") -> tuple[int | float, str]:
    """Reads an amount and its currency's code, which is empty if none is written."""
    signs = _CURRENCY.findall(text.upper())
    codes = [sign for sign in signs if sign not in _SYMBOLS] or [_SYMBOLS[sign] for sign in signs]
    amount = _CURRENCY.sub("", text.upper())
    if len(codes) > 1 or "%" in text or not _readings(amount):
        raise ValueError("Write an amount, such as $250,000 or EUR 1.5m.")
    return parse_number(amount, mark), "".join(codes)


def decimal_mark(text: str) -> str:
    """Returns the decimal mark that a number or an amount shows to be in use, if it shows one."""
    readings = _readings(_CURRENCY.sub("", text.upper()))
    return next(iter(readings)) if len(readings) == 1 else ""


def day_comes_first(text: str) -> bool | None:
    """Returns the order that a date such as `31/01/2031` shows, if it shows one."""
    found = _YEAR_LAST.fullmatch(text)
    return int(found[1]) > 12 if found and max(int(found[1]), int(found[2])) > 12 else None


def parse_date(text: str, day_first: bool | None = None) -> str:
    """Reads a date, and returns it as `2031-01-31`. `day_first` says how to take `01/02/2031`."""
    try:
        return date(*_date_parts(text, day_first)).isoformat()
    except (ValueError, OverflowError):
        raise ValueError("Write a date, such as 2031-01-31 or 31 January 2031.") from None


def parse_choice(text: str, options: Sequence[str]) -> str:
    """Returns the option that is meant, whatever its case."""
    meant = [text] if text in options else [x for x in options if respell(x) == respell(text)]
    if len(meant) != 1:
        raise ValueError(f"Write one of: {', '.join(options)}.")
    return meant[0]


def _readings(text: str) -> dict[str, Decimal]:
    plain = " ".join(text.casefold().replace("\u2212", "-").replace("\u2019", "'").split())
    plain = re.sub(r"^\((.*?) ?\)$", r"-\1", plain)
    if len(plain) > 60 or not (found := _NUMBER.fullmatch(plain)):
        return {}
    sign, digits, exponent, scale = found.groups("")
    bare = {
        mark: re.sub(rf"[^\d{mark}]", "", digits).replace(mark, ".")
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits.strip())
    }
    return {k: Decimal(sign + v + exponent).scaleb(_SCALES.get(scale, 0)) for k, v in bare.items()}


def _date_parts(text: str, day_first: bool | None) -> tuple[int, int, int]:
    if found := _YEAR_FIRST.fullmatch(text):
        return int(found[1]), int(found[2]), int(found[3])
    if found := _YEAR_LAST.fullmatch(text):
        first, second, year = map(int, found.groups())
        if first == second or max(first, second) > 12:
            return year, min(first, second), max(first, second)
        if "." in text or day_first:
            return year, second, first
        if day_first is None:
            raise ValueError
        return year, first, second
    words = re.findall(r"[^\W\d]+|\d+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text.casefold()))
    [name] = (word for word in words if not word.isdecimal())
    [month] = (n for n, each in enumerate(_MONTHS, 1) if len(name) > 2 and each.startswith(name))
    day, year = (int(word) for word in words if word != name)
    if year < 1000:
        raise ValueError
    return year, month, day
