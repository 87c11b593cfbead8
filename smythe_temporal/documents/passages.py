"""A quote's passage: the sentences or rows that it touches, with their table's headings."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import accumulate

from smythe_temporal.documents import figures
from smythe_temporal.documents.figures import CURRENCY, PERIOD, Figure, figures_in
from smythe_temporal.documents.numerals import SCALES, with_plain_i
from smythe_temporal.documents.pieces import located
from smythe_temporal.documents.sentences import sentence_ends
from smythe_temporal.documents.spec import Document, Location

REACH = 1200
"""How far a sentence is followed on each side of a quote, in characters."""
HEADING_ROWS, CAPTION_LINES = 6, 4

_SCALE = re.compile(
    rf"(?:\bin\s+(?:{CURRENCY}\s*)?|{CURRENCY}\s?|\(\s*)"
    r"(?:(?P<word>thousand|million|billion|lakh|crore)s?|(?P<zeros>['\u2019]?000)(?:'?s)?)\b(?![,.]\d)"
    rf"|(?:{CURRENCY}\s?|\((?=[mb]n))(?P<letters>mm|mn|bn|[kmb])\b",
    re.IGNORECASE,
)
_PER_UNIT = re.compile(r"(?i)\bper[\s-]+(?:\w+\s+)?(?:share|unit)|\bprice\b|\bEPS\b")
_SHARE = re.compile(r"(?i)%|\bpercent")
_LONE_SIGN = re.compile(rf"{CURRENCY}|\(?")
_ALIGNED = re.compile(r"\S(?:\t| {2})\s*[$€£(]*\s*\d[\d,.]*[)%]*\s*\Z")


@dataclass
class Table:
    """What is said once for many rows."""

    caption: str = ""
    """The lines above it."""
    headings: list[list[str]] = field(default_factory=list)
    first_row: list[str] = field(default_factory=list)
    """Accounts print `$` and `%` only there."""
    scale_above: str = ""
    """An earlier table's, which may or may not hold for this one."""

    @property
    def text(self) -> str:
        """Its caption and headings, as a reader sees them."""
        return "\n".join(filter(None, [self.caption, *map(" | ".join, self.headings)]))

    def dates(self) -> Iterator[Figure]:
        """Yields those of its headings. "December 31," above "2022" is one too."""
        dates = [each for each in figures_in(self.text) if each.days]
        days = [day for each in dates for day in each.days]
        years = [year for year, month, _ in days if month is None]
        whole = ((year, month, day) for none, month, day in days if not none for year in years)
        yield from [*dates, Figure(0, 0, "date", days=tuple(whole))]

    def readings(self, figure: Figure, row: list[str], column: int) -> Iterator[Figure]:
        """Yields what a figure may mean in this cell."""
        is_prose = re.search("[a-z]{3}", row[column])
        if figure.kind not in ("number", "amount") or figure.scale != 1 or is_prose:
            yield figure
            return
        figure = replace(figure, counts=False)
        labels = " ".join([row[0] * bool(column), *(_cell(x, row, column) for x in self.headings)])
        above = _cell(self.first_row, row, column)
        if figure.kind == "number":
            yield replace(figure, counts=True)
            if _SHARE.search(f"{labels} {above}") or 0 < figure.value < 1:
                yield replace(figure, kind="share")
                yield from [replace(figure.times(Fraction(100)), kind="share")] * (figure.value < 1)
            for unit in re.finditer(rf"(?i)\b(business |working )?({PERIOD})s\b", labels):
                yield figures.as_period(figure, unit[2], bool(unit[1]))
            if "%" in above and "%" not in self.first_row[0]:
                return
        corners = " ".join([*(each[0] for each in self.headings), self.caption])
        signs = re.search(CURRENCY, f"{row[column]} {labels} {above} {corners}")
        if signs and figure.kind == "number":
            figure = replace(figure, kind="amount", unit=figures.currency_of(signs[0]))
        note = f"{labels} {corners}"
        scale = _scale_in(note) or _scale_in(self.text)
        has_cents = figure.step == Fraction(1, 100)
        if has_cents and (_PER_UNIT.search(f"{labels} {note}") or "except" in note):
            yield figure
        elif scale:
            yield from [figure.times(scale), *[figure] * bool(_PER_UNIT.search(labels))]
        else:
            yield from [figure, figure.times(_scale_in(self.scale_above) or Fraction(1))]


class Tables:
    """The tables among a text's lines, found in one pass."""

    def __init__(self, text: str, titles: dict[int, str] | None = None) -> None:
        """`titles` name the places where a sheet, or the text under a heading, starts."""
        self.lines = text.split("\n")
        self.starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.of_line: dict[int, Table] = {}
        table, scale, titles = Table(), "", titles or {}
        between: list[str] = []
        prose: list[str] = []  # searched only once a table follows, since that is slow
        for number, line in enumerate(self.lines):
            if (title := titles.get(self.starts[number])) is not None:
                table, scale, between, prose = Table(), "", [title], []
            if len(row := cells_of(line)) < 2:
                between.append(line[-300:])
                prose.append(line)
                continue
            if not (table.first_row or table.headings) or any(map(_parts_tables, between)):
                scales = (found[0] for each in reversed(prose) if (found := _SCALE.search(each)))
                scale, prose = next(scales, scale), []
                caption = [each for each in between if each.strip()][-CAPTION_LINES:]
                table = Table("\n".join(_last_sentences(caption)), scale_above=scale)
            if (not table.first_row or not row[0]) and _is_a_heading(row, not table.headings):
                headings = [] if table.first_row else table.headings[: HEADING_ROWS - 1]
                table = replace(table, headings=[*headings, row], first_row=[])
            elif not table.first_row and re.search(r"\d", line):
                table = replace(table, first_row=row)
            self.of_line[number], between = table, []

    def line_at(self, offset: int) -> int:
        """Returns the number of the line that holds this offset."""
        return bisect_right(self.starts, offset) - 1


@dataclass(frozen=True)
class Evidence:
    """A passage, and the figures that it gives."""

    text: str
    figures: list[Figure]


class Passages:
    """One document, prepared for reading round any number of quotes."""

    def __init__(self, document: Document) -> None:
        self._text, sections = document.text, list(located(document))
        titles = {at: each.place for at, each in sections if each.page is None}
        self._tables = Tables(self._text, titles)
        self._asides = sorted(
            (at + start, at + end, kind)
            for at, each in sections
            for start, end, kind in [
                *((aside.start, aside.end, aside.kind) for aside in each.asides),
                *_page_numbers(each.text, each.header, each.footer),
            ]
        )

    def around(self, at: Location, quote: str) -> Evidence:
        """Returns the passage of the quote that stands here."""
        tables, parts, found = self._tables, list[str](), list[Figure]()
        start, end = self._bounds(at)
        prose = start
        for number in range(tables.line_at(start), tables.line_at(end - 1) + 1):
            if table := tables.of_line.get(number):
                first, last = tables.starts[number], tables.starts[number + 1] - 1
                found += figures_in(" ".join(self._live(prose, first, quote).split()))
                if table.text not in parts:
                    parts.append(table.text)
                    found += table.dates()
                found += figures_in_row(self._live(max(first, start), min(last, end), quote), table)
                prose = last
        found += figures_in(" ".join(self._live(prose, end, quote).split()))
        text = "\n".join(filter(None, [*parts[:2], self._text[start:end].strip()]))
        return Evidence(text, found)

    def _bounds(self, at: Location) -> tuple[int, int]:
        tables, text = self._tables, self._text
        first, last = tables.line_at(at.start), tables.line_at(at.end - 1)
        low, high = max(at.start - REACH, 0), min(at.end + REACH, len(text))
        while first not in tables.of_line and tables.starts[first] > low and self._wraps(first - 1):
            first -= 1
        while tables.starts[last + 1] < high and self._wraps(last):
            last += 1
        # Cut at a space, or the half of a number would pass for one.
        start = tables.starts[first] if tables.starts[first] >= low else text.find(" ", low)
        end = tables.starts[last + 1] - 1
        end = end if end <= high else text.rfind(" ", 0, high)
        start, end = min(max(start, 0), at.start), max(end, at.end)
        if first not in tables.of_line:
            start = max([start, *(x for x in sentence_ends(text, start, at.end) if x <= at.start)])
        if last not in tables.of_line:
            ends = sentence_ends(text, max(at.end - 5, at.start), end)
            end = next((each for each in ends if each >= at.end), end)
        return start, end

    def _wraps(self, number: int) -> bool:
        """Whether a sentence may go on from this line to the next."""
        if number in self._tables.of_line or number + 1 in self._tables.of_line:
            return False
        line, following = self._tables.lines[number : number + 2]
        is_a_field = re.match(r"\s*\"?\w[\w ]{0,30}\"?: ", following)
        return not is_a_field and not (0 < len(line.strip()) < 40 and following[:1].isupper())

    def _live(self, start: int, end: int, quote: str) -> str:
        """Struck and hidden text gives no figure, unless the quote carries its label."""
        parts = []
        for index in range(max(bisect_left(self._asides, (start,)) - 1, 0), len(self._asides)):
            first, last, kind = self._asides[index]
            if first >= end:
                break
            is_quoted = kind == "note" and last - first > 12 and first <= start < last
            if last > start and f"[{kind}" not in quote and not is_quoted:
                parts.append(self._text[start:first])
                start = last
        return "".join([*parts, self._text[start:end]])


def cells_of(line: str) -> list[str]:
    """Returns a row's cells. A line that is no row has one."""
    if " | " in line or line.startswith("|"):
        bare = line.strip().removesuffix("|")[1:] if line.startswith("|") else line
        return [cell.strip() for cell in re.split(r"(?<!\\)\|", bare)]
    is_aligned = len(line) < 200 and _ALIGNED.search(line)
    return re.split(r"(?<![$€£\s])(?:\t|\s{2})\s*", line.strip()) if is_aligned else [line]


def figures_in_row(line: str, table: Table) -> Iterator[Figure]:
    """Yields each figure of a row, in each way that its table lets it be read."""
    row = cells_of(line)
    for column, cell in enumerate(row):
        # Web pages give a number's signs cells of their own.
        before = row[column - 1] if column and _LONE_SIGN.fullmatch(row[column - 1]) else ""
        after = "%" * (row[column + 1 : column + 2] in (["%"], [")%"]))
        for figure in figures_in(before + cell + after):
            yield from table.readings(figure, row, column)


def _cell(other: list[str], row: list[str], column: int) -> str:
    """Headings may lack the cell above the rows' labels."""
    column -= len(other) == len(row) - 1 and bool(re.search(r"\d", other[0]))
    return other[column] if 0 <= column < len(other) else ""


def _scale_in(text: str) -> Fraction | None:
    found = _SCALE.search(with_plain_i(text))
    return SCALES[(found["word"] or found["letters"] or "k").casefold()] if found else None


def _is_a_heading(row: list[str], is_first: bool) -> bool:
    text = _SCALE.sub("", " | ".join(row))
    if is_first and not row[0] and not re.search(r"\d,\d|\d\.\d", text):
        return True
    found = [each for each in figures_in(text) if not each.incidental]
    return all(each.days for each in found) and (is_first or not row[0] or len(found) > 1)


def _parts_tables(line: str) -> bool:
    """A short line between two rows only labels those below it."""
    return (
        not line.strip() or line.rstrip().endswith(".") or len(line) > 110 or bool(_scale_in(line))
    )


def _last_sentences(lines: list[str]) -> list[str]:
    """Of the prose above a table, only the last sentence leads into it."""
    ends = [n for n, line in enumerate(lines[:-1], 1) if line.endswith(".") and not _scale_in(line)]
    return lines[max(ends, default=0) :]


def _page_numbers(page: str, header: int, footer: int) -> Iterator[tuple[int, int, str]]:
    """A running line may be a table's heading or its scale, so only short ones are left out."""
    for start, end in ((0, header), (len(page) - footer, len(page))):
        for line in re.compile(r"(?im)^\W*(?:page )?[\w-]*\d+(?: of \d+)?\W*$").finditer(
            page, start, end
        ):
            yield *line.span(), "page number"
