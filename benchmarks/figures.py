"""Measures how well figures are traced, on claims made from public contracts and a 10-K.

Figures are found, respelt and altered here, by code that shares nothing with the product's.
Half of the data is held out: mend the product on `--misses` of the other half alone.
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import NamedTuple

from smythe_temporal.documents import Room, check, open_folder

ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
ONES += " fifteen sixteen seventeen eighteen nineteen"
TENS = "- - twenty thirty forty fifty sixty seventy eighty ninety"
POWERS = {None: 0, "thousand": 3, "million": 6, "billion": 9}
NUMBER = r"(?<![\d.,/])(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?)(?![\d/]|[.,]\d)"
MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
UNIT = (
    r"(?:calendar\s+|consecutive\s+|full\s+)?((?:business\s+|working\s+)?day|week|month|year)s?\b"
)
FRAMES = ["The agreement puts it at {} {}.", "It comes to {}. {}", "| Term | {} | {} |"]


def in_words(number: int) -> str:
    if number < 20:
        return ONES.split()[number]
    if number < 100:
        return TENS.split()[number // 10] + (f"-{in_words(number % 10)}" if number % 10 else "")
    name, size = next(
        (name, size)
        for name, size in [("million", 10**6), ("thousand", 1000), ("hundred", 100)]
        if number >= size
    )
    rest = f" {in_words(number % size)}" if number % size else ""
    return f"{in_words(number // size)} {name}{rest}"


SPELT = {in_words(number): number for number in range(1, 100)}


class Fact(NamedTuple):
    """A figure. An amount keeps its precision in the Decimal's exponent."""

    unit: str
    value: Decimal | date


class Found(NamedTuple):
    file: str
    source: str
    fact: Fact
    start: int
    end: int
    quote: str


class Case(NamedTuple):
    kind: str
    memo: str
    is_true: bool


def facts_in(text: str) -> Iterator[tuple[Fact, re.Match[str]]]:
    def number(written: str) -> Decimal:
        return Decimal(written.replace(",", ""))

    def find(pattern: str) -> Iterator[re.Match[str]]:
        return re.finditer(pattern, text, re.IGNORECASE)

    for x in find(
        rf"(?<![A-Z])(?:US)?\$\s?{NUMBER}(?:\s+(thousand|million|billion))?(?!\s?[a-z]\b)"
    ):
        yield Fact("$", number(x[1]).scaleb(POWERS[x[2] and x[2].lower()])), x
    for x in find(rf"{NUMBER}\s?(?:%|percent\b)"):
        yield Fact("%", number(x[1])), x
    for x in find(rf"(?:[a-z-]+\s+\()?{NUMBER}\)?[\s-]+{UNIT}"):
        if int(number(x[1])) < 1000:
            yield Fact(" ".join(x[2].lower().split()), number(x[1])), x
    for x in find(rf"(?<![\w-])(?<!ty )(?<!dred )(?<!and )({'|'.join(SPELT)})[\s-]+{UNIT}"):
        yield Fact(" ".join(x[2].lower().split()), Decimal(SPELT[x[1].lower()])), x
    for pattern in (
        rf"\b(?P<m>{MONTH})\s+(?P<d>\d\d?),?\s+(?P<y>\d{{4}})",
        rf"\b(?P<d>\d\d?)(?:st|nd|rd|th)?\s+(?:day\s+of\s+)?(?P<m>{MONTH}),?\s+(?P<y>\d{{4}})",
    ):
        for x in find(pattern):
            with suppress(ValueError):
                month = MONTH.split("|").index(x["m"].title()) + 1
                yield Fact("date", date(int(x["y"]), month, int(x["d"]))), x


def in_prose(file: str, text: str, source: str, pick: random.Random) -> Iterator[Found]:
    """Half of the quotes hold the figure. The rest are words that lead up to it."""
    for fact, at in facts_in(text):
        line = text[text.rfind("\n", 0, at.start()) + 1 : at.end() + 40].split("\n")[0]
        lead = re.search(
            r"(?<=\s)(?:[A-Za-z,]+ +){6}\Z", text[max(at.start() - 120, 0) : at.start()]
        )
        if " | " in line or not fact.value:
            continue
        if lead and text.count(lead[0]) == 1 and pick.random() < 0.5:
            quote = lead[0]
        else:
            start = text.rfind(" ", 0, max(at.start() - 40, 0)) + 1
            quote = text[start : max(text.find(" ", at.end() + 20), at.end())]
        yield Found(file, source, fact, *at.span(), " ".join(quote.split()))


def in_tables(file: str, page: str) -> Iterator[Found]:
    """Cells under "in millions", in columns that start with a dollar sign or a percent sign."""
    note, units = page.find("in millions"), dict[int, str]()
    for line in re.finditer(r".+", page):
        label, *cells = line[0].split(" | ")
        if not cells and (len(label) > 80 or label.endswith(".")):
            units = {}
        for column, cell in enumerate(cells):
            if not (x := re.fullmatch(rf"(\$ ?)?\(?{NUMBER}\)?( ?%)?", cell)):
                continue
            if x[1] or x[3]:
                units[column] = "%" if x[3] else "$"
            value, unit = Decimal(x[2].replace(",", "")), units.get(column)
            if unit == "$" and "." not in cell and 0 <= note < line.start():
                value = value.scaleb(6)
            elif not (x[3] or (unit == "%" and "." not in cell and value <= 100)):
                continue
            if value and re.search("[a-z]", label):
                yield Found(file, "10-K tables", Fact(unit or "", value), *line.span(), line[0])


def spellings(fact: Fact) -> list[str]:
    value = fact.value
    if isinstance(value, date):
        day = value.day
        suffix = "th" if 3 < day < 21 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
        forms = ["%Y-%m-%d", f"{day} %B %Y", f"%b. {day}, %Y", f"%B {day}{suffix}, %Y", "%m/%d/%Y"]
        return [value.strftime(form) for form in [*forms, f"the {day}{suffix} of %B %Y"]]
    words = [in_words(int(value))] if value == int(value) and value < 10**9 else []
    if fact.unit == "%":
        forms = [f"{value:f}%", f"{value:f} percent", f"{value:f} per cent"]
        return [*forms, f"{value.scaleb(2):f} basis points", *(f"{x} percent" for x in words)]
    if fact.unit in ("$", "€"):
        sign, code, name = ("$", "USD", "dollars") if fact.unit == "$" else ("€", "EUR", "euros")
        forms = [f"{sign}{value:,f}", f"{code} {value:,f}", f"{value:,f} {name}"]
        for power, short, long in [(3, "k", "thousand"), (6, "m", "million"), (9, "bn", "billion")]:
            if 10 ** (power - 1) <= value < 10 ** (power + 4):
                scaled = f"{value.scaleb(-power).normalize():,f}"
                # Without its last zero, $5.0 billion would be a fair rounding of $5.1 billion.
                scaled = f"{value.scaleb(-power):,f}" if value % 10**power == 0 else scaled
                forms += [f"{sign}{scaled}{short}", f"{code} {scaled} {long}"]
        return [*forms, *(f"{x} {name}" for x in words)]
    plural = fact.unit + "s" * (value != 1)
    forms = [
        f"{value:f} {plural}",
        f"a {value:f}-{fact.unit} term",
        *(f"{x} {plural}" for x in words),
    ]
    if fact.unit == "year":
        forms.append(f"{value * 12:f} months")
    if fact.unit == "month" and value % 12 == 0:
        forms.append(f"{value // 12:f} years")
    return forms


def rounded(fact: Fact, digits: int) -> Fact | None:
    """An amount of a million or more, to two or three digits."""
    if fact.unit != "$" or isinstance(fact.value, date) or fact.value < 10**6:
        return None
    value = fact.value.quantize(
        Decimal(1).scaleb(fact.value.adjusted() - digits + 1), ROUND_HALF_UP
    )
    return Fact("$", value) if value != fact.value else None


def short(fact: Fact) -> str:
    assert isinstance(fact.value, Decimal)
    power, word = (9, "billion") if fact.value >= 10**9 else (6, "million")
    return f"${fact.value.scaleb(-power):f} {word}"


def alterations(fact: Fact, pick: random.Random) -> dict[str, Fact]:
    value = fact.value
    if isinstance(value, date):
        moves = {"day": pick.choice([1, 2, 9, 10]), "month": pick.choice([31, 61, 92]), "year": 365}
        sign = pick.choice([1, -1])
        return {
            "another date": Fact("date", value + sign * timedelta(pick.choice([*moves.values()])))
        }
    _, digits, exponent = value.as_tuple()
    assert isinstance(exponent, int)
    at, changed = pick.randrange(len(digits)), list(digits)
    changed[at] = pick.choice([x for x in range(at == 0, 10) if x != digits[at]])
    swapped = (*digits[1::-1], *digits[2:])
    powers = [1, -1, 3, -3] if fact.unit == "$" else [1]
    other = {"$": "€", "%": "$", "day": "month", "month": "year"}.get(fact.unit, "day")
    altered = {
        "a digit changed": fact._replace(value=Decimal((0, tuple(changed), exponent))),
        "two digits swapped": fact._replace(value=Decimal((0, swapped, exponent))),
        "the scale changed": fact._replace(value=value.scaleb(pick.choice(powers))),
        "the unit or currency changed": fact._replace(unit=other),
    }
    # $231 million made $230 million is rounded, and still true.
    true = [fact, *(rounded(fact, count) for count in range(2, len(digits)))]
    return {kind: each for kind, each in altered.items() if each not in true}


def cases(found: Found, others: list[Found], pick: random.Random) -> Iterator[Case]:
    def case(kind: str, figure: str, is_true: bool = False) -> Case:
        citation = f'[{found.file}: "{found.quote}"]'
        return Case(kind, pick.choice(FRAMES).format(figure, citation), is_true)

    for spelling in pick.sample(spellings(found.fact), 2):
        yield case(f"respelt, {found.source}", spelling, is_true=True)
    if near := rounded(found.fact, pick.choice([2, 3])):
        assert isinstance(near.value, Decimal)
        yield case("rounded", short(near), is_true=True)
        step = Decimal(pick.choice([2, -2])).scaleb(near.value.as_tuple().exponent)  # type: ignore[arg-type]
        yield case("rounded wrongly", short(near._replace(value=near.value + step)))
    for kind, fact in alterations(found.fact, pick).items():
        yield case(kind, pick.choice(spellings(fact)))
    beside = {x.fact for x in others if abs(x.start - found.start) < 1500}
    if far := [x.fact for x in others if x.fact.unit == found.fact.unit and x.fact not in beside]:
        yield case("taken from elsewhere in the file", pick.choice(spellings(pick.choice(far))))


def clauses(data: Path, files: set[str], pick: random.Random) -> Iterator[Case]:
    """A labelled clause as its own claim, section numbers and all, with one figure respelt."""
    for contract in json.loads((data / "contracts-labels.json").read_text(encoding="utf-8")):
        spans = {span for spans in contract["spans"].values() for span in spans}
        for span in sorted(spans) if contract["file"] in files else []:
            for fact, at in facts_in(span):
                claim = span[: at.start()] + pick.choice(spellings(fact)) + span[at.end() :]
                claim = " ".join(re.sub(r'["“”|\[\]]', "", claim).split())
                quote = " ".join(span.split())
                yield Case("a whole clause", f'| {claim} | [{contract["file"]}: "{quote}"] |', True)


def made(data: Path, rooms: dict[str, Room], held_out: bool) -> Iterator[tuple[Room, Case]]:
    pick = random.Random(held_out)
    paths = sorted((data / "contracts").iterdir())[held_out::2]
    texts = [(x.name, "contracts", x.read_text(encoding="utf-8")) for x in paths]
    filing = rooms["activision"].document(rooms["activision"].files()[0].name)
    pages = (x for x in filing.sections if (x.page or 0) // 5 % 2 != held_out)
    texts += [(f"{filing.name} p.{x.page}", "activision", x.text) for x in pages]
    for file, folder, text in texts:
        source = "contracts" if folder == "contracts" else "10-K prose"
        found = [*in_prose(file, text, source, pick), *in_tables(file, text)]
        yield from ((rooms[folder], x) for each in found for x in cases(each, found, pick))
    yield from ((rooms["contracts"], x) for x in clauses(data, {x.name for x in paths}, pick))


@dataclass
class Tally:
    """Cases are counted by their truth and their kind."""

    total: Counter[tuple[bool, str]] = field(default_factory=Counter)
    marked: Counter[tuple[bool, str]] = field(default_factory=Counter)
    misses: list[Case] = field(default_factory=list)
    unquoted: int = 0

    def share(self, true: bool) -> float:
        kinds = [key for key in self.total if key[0] == true]
        return sum(self.marked[x] for x in kinds) / sum(self.total[x] for x in kinds)

    def lines(self) -> Iterator[str]:
        for true, title in {False: "Altered and caught", True: "True and marked"}.items():
            kinds = sorted(key for key in self.total if key[0] == true)
            yield f"  {title}: {self.share(true):.2%} of {sum(self.total[x] for x in kinds):,}"
            yield from (f"    {x[1]}: {self.marked[x]:,} of {self.total[x]:,}" for x in kinds)
        yield f"  Left out, since their quotes failed: {self.unquoted}"


def measure(claims: Iterable[tuple[Room, Case]]) -> Tally:
    tally = Tally()
    for room, case in claims:
        checks = check(case.memo, room)
        # A failed quote leaves every figure untraced, which would flatter the result.
        if not all(each.verified for each in checks):
            tally.unquoted += 1
            continue
        is_marked = any(each.untraced for each in checks)
        tally.total[case.is_true, case.kind] += 1
        tally.marked[case.is_true, case.kind] += is_marked
        tally.misses += [case] * (is_marked == case.is_true)
    return tally


def report_growth(data: Path, rooms: dict[str, Room]) -> None:
    claims = [x.memo for room, x in made(data, rooms, False) if room is rooms["contracts"]]
    random.Random(0).shuffle(claims)
    for count in (500, 2000, 8000):
        memo, start = "\n\n".join((claims * 4)[:count]), time.process_time()
        check(memo, rooms["contracts"])
        print(f"A memo of {count:,} claims: {time.process_time() - start:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public test data")
    parser.add_argument("--misses", action="store_true", help="list those of the tuning half")
    arguments = parser.parse_args()
    data = arguments.data
    with open_folder(data / "activision") as filing, open_folder(data / "contracts") as contracts:
        rooms = {"activision": filing, "contracts": contracts}
        for held_out in (False,) if arguments.misses else (False, True):
            tally = measure(made(data, rooms, held_out))
            print(*tally.misses * arguments.misses, sep="\n")
            print("Held out" if held_out else "Tuning", *tally.lines(), sep="\n")
        if not arguments.misses:
            report_growth(data, rooms)


if __name__ == "__main__":
    main()
