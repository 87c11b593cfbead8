"""Reads the figures in a text, however they are spelt, and says when one gives another."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from smythe_temporal.documents import numerals
from smythe_temporal.documents.folding import blanked
from smythe_temporal.documents.numerals import DIGITS, SCALE_WORD, SCALES, WORDS, any_of
from smythe_temporal.spec.words import STOP_WORDS, UNSPACED

Kind = Literal["amount", "share", "period", "date", "number"]
Day = tuple[int | None, int | None, int | None]
"""A year, a month and a day, each of which may be left unsaid."""

ROUNDED, HEDGED, ROUND = Fraction(5, 100), Fraction(10, 100), Fraction(1, 100)
"""How far rounding may move a figure: plainly, with a hedge, and to the like of $500m.

$1.4m does round to $1m, but a reader would be misled.
"""

_SIGNS = {"$": "$", "€": "EUR", "£": "GBP", "¥": "¥", "₹": "INR", "₩": "KRW", "Rs.": "INR"}
_SIGNS |= {"US$": "USD", "U.S.$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD"}
_SIGNS |= {"HK$": "HKD", "S$": "SGD", "NZ$": "NZD", "R$": "BRL", "RMB": "CNY", "RM": "MYR"}
_CODES = "USD EUR GBP JPY CNY CHF CAD AUD NZD HKD SGD INR KRW SEK NOK DKK PLN BRL MXN ZAR AED ILS"
_SIGNS |= {code: code for code in _CODES.split()}
_NAMES = {"dollar": "$", "us dollar": "USD", "u.s. dollar": "USD", "united states dollar": "USD"}
_NAMES |= {"canadian dollar": "CAD", "australian dollar": "AUD", "euro": "EUR", "yen": "JPY"}
_NAMES |= {"pound": "GBP", "pounds sterling": "GBP", "yuan": "CNY", "rupee": "INR"}
_NAMES |= {"swiss franc": "CHF", "cent": "$", "元": "¥", "円": "JPY"}
_SHARED_SIGNS = {"$": {"USD", "CAD", "AUD", "NZD", "HKD", "SGD", "MXN"}, "¥": {"JPY", "CNY"}}
_PERIODS = {"minute": ("day", Fraction(1, 1440)), "hour": ("day", Fraction(1, 24))}
_PERIODS |= {"day": ("day", Fraction(1)), "week": ("day", Fraction(7))}
_PERIODS |= {"month": ("month", Fraction(1)), "quarter": ("month", Fraction(3))}
_PERIODS |= dict.fromkeys(["year", "yr", "anniversary"], ("month", Fraction(12)))

CURRENCY = rf"(?-i:(?:(?<![A-Za-z])|(?=\W)){any_of(_SIGNS)}(?![A-Za-z]{{3}}))"
PERIOD = any_of(_PERIODS)
_EDGE = rf"[^\W_{UNSPACED}]"
_FIGURE = re.compile(
    rf"(?:(?P<sign>{CURRENCY})\s*+(?:\$\s?)?[(\-\u2212]?|(?<!{_EDGE})(?<!\d[.,:]))"
    rf"(?:(?P<digits>{DIGITS})|(?P<words>{WORDS}))"
    rf"(?:\s*+\(\s?(?P<echo>(?(digits){WORDS}|\$?{DIGITS}))(?P<echoed>%|st|nd|rd|th)?\s?\))?"
    rf"(?:(?:\)?[\s-]*+(?={SCALE_WORD})|(?(sign)\s?))(?P<scale>{any_of(SCALES)})(?!{_EDGE}))?"
    rf"(?:\)?[\s-]*+(?:"
    rf"(?P<share>%|per\s?cent(?:um|age\s+points?)?\b|pct\b|pp\b)|(?P<bps>bps?\b|basis\s+points?)"
    rf"|(?P<name>{any_of(_NAMES)})s?(?!{_EDGE})"
    rf"|(?(sign)(?!)|(?P<code>{CURRENCY})(?!\s?\(?\d))"
    rf"|(?:(?:st|nd|rd|th)\)?\s+)?(?:(?:full|consecutive|successive|additional|further|more|fiscal"
    rf"|calendar|contract|(?P<working>business|working|trading|banking))[\s-]+){{0,3}}"
    rf"(?P<period>{PERIOD})s?\b"
    rf"|(?P<times>[x\u00d7](?!\w)|times\b|fold\b))|(?!{_EDGE}|[.,:]\d))",
    re.IGNORECASE,
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May|MAY)|june?|july?"
    r"|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY, _YEAR = r"(?P<day>3[01]|[12]\d|0?[1-9])(?:\s?(?:st|nd|rd|th))?", r"(?P<year>(?:19|2[01])\d\d)"
_DATES = [
    re.compile(rf"(?<![\w$€£])(?<!\d[.,/]){pattern}(?![\w%]|[.,/]\d)", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}[-/](?P<month>\d\d?)[-/]{_DAY}(?:T[\d:]{{5,8}}Z?)?",
        r"(?P<day>\d\d?)(?P<by>[-/.])(?P<month>\d\d?)(?P=by)(?P<year>(?:19|2[01])\d\d|(?<=/)\d\d)",
        rf"{_DAY}(?:\s++(?:day\s++)?(?:of\s++)?|-){_MONTH}\.?[\s,-]++{_YEAR}",
        rf"{_MONTH}\.?\s*+{_DAY}[\s,]++{_YEAR}",
        rf"{_MONTH}\.?[\s,]++(?:of\s++)?{_YEAR}",
        rf"{_MONTH}\.?\s++{_DAY}",
        rf"{_DAY}\s++(?:day\s++)?(?:of\s++)?{_MONTH}",
        r"(?:[FC]Y\s?'?|(?<=\b(?:19|20)\d\d[-\u2013]))(?P<year>(?:19|20)?\d\d)(?!-\d)[AEF]?",
        rf"{_YEAR}(?-i:[AEF])",
    )
]
_PART = r"(?:sections?|articles?|clauses?|paragraphs?|schedules?|exhibits?|annex|appendix|items?"
_PART += r"|notes?|rules?|forms?|pages?|pp?\.|nos?\.|art\.|sec\.|parts?|tables?|rows?|lines?|[§#])"
_REFERENCE = re.compile(
    rf"(?<![a-z]){_PART}\s*(?:\d[\d.]*+(?:\(\w+\))*+(?:,? (?:and|or|to|through) |, |[-\u2013]))*\Z",
    re.IGNORECASE,
)
_IN_A_NAME = re.compile(
    r"(?:[\w,] +[A-Z]\w+ |[A-Za-z]-|\b(?:[A-Z]{2,4}|top) |\d/)(?<!\b(?i:net)[- ])\Z"
)
_RANKED = re.compile(r"(?i)\b(?:top|first|last|next|other|largest|remaining|these|those|of) \Z")
_PLURAL = re.compile(r"(?: +[a-z]+)?? +([a-z]{3,}s)\b")
_HEDGE = re.compile(
    r"(?:(?P<about>\b(?:about|approx\.?|approximately|around|roughly|some|circa|c\.)|[~≈])"
    r"|(?<!no )(?<!not )\b(?:(?P<over>over|above|more than)|(?P<under>under|nearly|almost))"
    r")\s*\Z",
    re.IGNORECASE,
)
_RANGE = re.compile(r"\s*(?:[-\u2013]|to|or|(?P<and>and))\s*")
_EVERY = {"annual": "year", "annum": "year", "yr": "year", "p.a": "year", "mo": "month"}
_EVERY |= {"daily": "day"} | {x: x for x in ("year", "quarter", "month", "week", "day", "hour")}
_PER_AFTER = re.compile(
    rf"\)?(?:\s?/\s?|\s+(?:a|an|per|each|every)\s+(?:(?:calendar|contract|fiscal)\s+)?"
    rf"|\s+(?=\w+ly\b|annual|p\.a\b))({any_of(_EVERY)})(?:ly)?\b"
    rf"(?!-|\s+(?:later|earlier|ago|after|before)\b)",
    re.IGNORECASE,
)
_PER_BEFORE = re.compile(
    r"(?<![\w-])(annual|daily|(?:year|quarter|month|week|hour)(?=ly))(?:ly)?"
    r"(?:\s+[a-z]+){1,2}\s+(?:of|is|was|(?:shall|will)\s+be)\s+\Z",
    re.IGNORECASE,
)
_NEXT_WORD = re.compile(r" +([a-z]+)")


@dataclass(frozen=True)
class Figure:
    """A figure, and where it is written."""

    start: int
    end: int
    kind: Kind
    value: Fraction = Fraction(0)
    """Without its sign, since a loss of 5 is also written -5 and (5). A share is in percent."""
    unit: str = ""
    """An amount's currency, or what a period's value counts."""
    step: Fraction = Fraction(1)
    """What its last digit is worth."""
    scale: Fraction = Fraction(1)
    """What a word such as `million` or `years` has multiplied it by."""
    days: tuple[Day, ...] = ()
    """A date's readings: 3/1/2031 has two."""
    per: str = ""
    """How often an amount or a share is due, if that is said: `month` in "$900 a month"."""
    hedge: str | None = None
    """`about`, `over` or `under`."""
    incidental: bool = False
    """It may well be no figure, as in "one of them" or "Windows 11"."""
    counts: bool = False
    """A bare number that is small, or is followed by what it counts, and so is no amount."""
    noun: str = ""
    """What a small number counts, as in "four granted patents"."""

    def times(self, scale: Fraction) -> "Figure":
        """Returns it as it reads under a heading such as "in millions"."""
        return replace(self, value=self.value * scale, step=self.step * scale, scale=scale)


def figures_in(text: str) -> list[Figure]:
    """Returns a text's figures in order. Both ends of a range have the whole range's place."""
    found: list[Figure] = []
    text = numerals.with_plain_i(text)
    for pattern in _DATES if re.search(r"\d", text) else ():
        if dates := [date for each in pattern.finditer(text) if (date := _date(each))]:
            found, text = found + dates, blanked(text, [(x.start, x.end) for x in dates], "\0")
    numbers: list[Figure] = []
    for match in _FIGURE.finditer(text):
        for figure in _readings(match):
            ends = _range(text, numbers[-1], figure) if numbers else None
            numbers[len(numbers) - bool(ends) :] = ends or [figure]
    found += (_with_its_rate(text, each) for each in numbers)
    return sorted(found, key=lambda figure: figure.start)


def gives(source: Figure, claimed: Figure) -> bool:
    """Whether a claim may write the source's figure as it does."""
    if claimed.kind == "date":
        if any(_within(day, other) for day in claimed.days for other in source.days):
            return True
        return source.kind == "number" and source.value == claimed.value > 0
    if claimed.kind == "number":
        return rounds_to(source.value / (source.scale if source.kind == "period" else 1), claimed)
    if claimed.kind == "amount" and source.kind == "number":
        return not source.counts and rounds_to(source.value, claimed)
    if source.kind != claimed.kind or not same_unit(source.unit, claimed.unit):
        return False
    is_as_often = source.per == claimed.per or not (source.per and claimed.per)
    return is_as_often and rounds_to(source.value, claimed)


def rounds_to(value: Fraction, claimed: Figure) -> bool:
    """Whether a value may be written as this figure. A period is rounded only with a hedge."""
    off, step = value - claimed.value, claimed.step
    if not off or (claimed.kind == "period" and not claimed.hedge):
        return not off
    # The zeros of "$650m" and "about $100,000" may be rounding. Those of "$100,000" are exact.
    is_round = claimed.hedge or claimed.step == claimed.scale > 1
    while is_round and claimed.value and claimed.value % (step * 10) == 0:
        step *= 10
    ways = {"over": (Fraction(0), step), "under": (-step, Fraction(0))}
    low, high = ways.get(claimed.hedge or "", (-step / 2, step / 2))
    most = HEDGED if claimed.hedge else ROUND if claimed.step < step > value / 10 else ROUNDED
    return low <= off <= high and abs(off) <= value * most


def same_unit(one: str, other: str) -> bool:
    """Whether they may be the same: `$` is any dollar."""
    pairs = ((one, other), (other, one))
    return one == other or any(code in _SHARED_SIGNS.get(sign, ()) for sign, code in pairs)


def currency_of(sign: str) -> str:
    """Returns the unit that a match of `CURRENCY` stands for."""
    return _SIGNS[re.sub(r"\s", "", sign)]


def as_period(number: Figure, word: str, working: bool = False) -> Figure:
    """Returns a number of days, months or the like. A month is no number of days."""
    unit, length = _PERIODS[numerals.with_plain_i(word).casefold()]
    return replace(number.times(length), kind="period", unit="working " * working + unit)


def _with_its_rate(text: str, figure: Figure) -> Figure:
    said = _PER_AFTER.match(text, figure.end) if figure.kind in ("amount", "share") else None
    if not said and figure.kind == "amount":  # "monthly interest of 12%" may be 12% a year
        said = _PER_BEFORE.search(text, max(figure.start - 60, 0), figure.start)
    return replace(figure, per=_EVERY[said[1].casefold()]) if said else figure


def _within(claimed: Day, source: Day) -> bool:
    return all(part in (None, given) for part, given in zip(claimed, source, strict=True))


def _date(found: re.Match[str]) -> Figure | None:
    parts = found.groupdict()
    year, day = (int(parts[name]) if parts.get(name) else None for name in ("year", "day"))
    if year is not None and year < 100:
        year += 2000 if year < 70 else 1900
    name = parts.get("month", "")[:3].casefold()
    month = _MONTHS.index(name) + 1 if name in _MONTHS else int(name) if name.isdecimal() else None
    readings = [(year, month, day), *([(year, day, month)] if parts.get("by") else [])]
    days = tuple(each for each in readings if (each[1] or 0) <= 12 and (each[2] or 0) <= 31)
    return Figure(*found.span(), "date", days=days) if days else None


def _readings(found: re.Match[str]) -> Iterator[Figure]:
    """One figure, or two where words and digits disagree, as in "thirty (60) days"."""
    before = found.string[max(found.start() - 60, 0) : found.start()]
    hedge = _HEDGE.search(before[-24:])
    is_european = "EUR" in (_SIGNS.get(found["sign"]), _SIGNS.get(found["code"]))
    spellings = filter(None, [found["echo"], found["digits"], found["words"]])
    numbers = (numerals.read(each, is_european and not found["scale"]) for each in spellings)
    start, end = found.span()
    end += found[0].count("(") > found[0].count(")") and found.string[end : end + 1] == ")"
    for value, step in dict(filter(None, numbers)).items():
        number = Figure(start, end, "number", value, step=step, hedge=hedge and hedge.lastgroup)
        if found["scale"]:
            number = number.times(SCALES[found["scale"].casefold()])
        if figure := _with_unit(number, found) or _bare(number, found, before):
            yield figure


def _with_unit(number: Figure, found: re.Match[str]) -> Figure | None:
    name = " ".join((found["name"] or "").casefold().split())
    if name == "cent":
        number = number.times(Fraction(1, 100))
    if sign := found["sign"] or found["code"]:
        return replace(number, kind="amount", unit=_NAMES.get(name) or currency_of(sign))
    if name or "$" in (found["echo"] or ""):
        return replace(number, kind="amount", unit=_NAMES.get(name, "$"))
    if found["share"] or found["echoed"] == "%":
        return replace(number, kind="share")
    if found["bps"]:
        return replace(number.times(Fraction(1, 100)), kind="share")
    if found["period"]:
        return as_period(number, found["period"], bool(found["working"]))
    return number if found["times"] else None


def _bare(number: Figure, found: re.Match[str], before: str) -> Figure | None:
    digits, after = found["digits"] or "", found.string[number.end : number.end + 48]
    if re.fullmatch(r"(?:19|20)\d\d", found[0]):
        return replace(number, kind="date", days=((int(digits), None, None),))
    if _REFERENCE.search(before) and re.fullmatch(r"[\d.]+", found[0]):
        return None
    if not digits and 0 < number.value < 1:
        share = replace(number, kind="share", value=number.value * 100, step=Fraction(1))
        return replace(share, incidental=found[0].casefold() == "half")
    is_short = bool(re.fullmatch(r"\d{1,5}|\d\d?\.\d\d?", found[0]))
    is_in_a_name = is_short and (_IN_A_NAME.search(before) or re.match(r"-[A-Z]|/\d|\(\w\)", after))
    is_a_label = number.value < 20 and before.endswith("(") and after.startswith(")")
    is_a_word = not (digits or found["echo"]) and number.value <= 10
    word = _NEXT_WORD.match(after)
    is_a_tally = 1 < number.value <= 12 and word and word[1] not in STOP_WORDS
    noun = is_a_tally and not (is_in_a_name or _RANKED.search(before)) and _PLURAL.match(after)
    return replace(
        number,
        incidental=bool(is_in_a_name or is_a_label or is_a_word),
        noun=noun[1] if noun else "",
        counts=number.value < 1000 or bool(word and word[1] not in {*STOP_WORDS, "per"}),
    )


def _range(text: str, low: Figure, high: Figure) -> list[Figure] | None:
    """In "$5-10 million" and "30 to 60 days", each end takes what only the other says."""
    joint = _RANGE.fullmatch(text, low.end, high.start) if 0 < high.start - low.end < 20 else None
    if not joint or low.scale != 1 or "date" in (low.kind, high.kind):
        return None
    if joint["and"] and "between" not in text[max(low.start - 10, 0) : low.start].casefold():
        return None
    if low.kind == "amount" and high.kind == "number" and low.value < high.value:
        high = replace(high, kind="amount", unit=low.unit)
    elif low.kind not in ("number", high.kind) or (high.scale == 1 and low.kind == high.kind):
        return None
    if low.value * high.scale < high.value or high.kind == "period":
        low = low.times(high.scale)
    elif low.kind == high.kind:
        return None
    low = replace(low, end=high.end, kind=high.kind, unit=high.unit, incidental=high.incidental)
    return [low, replace(high, start=low.start)]
