"""Traces each figure of a claim to the passages that it cites, with no model."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from smythe_temporal.documents.arithmetic import ARITHMETIC, Sum, Unreadable
from smythe_temporal.documents.citations import FILE_NAME
from smythe_temporal.documents.claims import UNTRACED_MARK, Claim, Claims
from smythe_temporal.documents.figures import Day, Figure, figures_in, gives
from smythe_temporal.documents.folding import blanked
from smythe_temporal.documents.passages import Tables, cells_of
from smythe_temporal.documents.spec import Untraced

NOT_GIVEN = "None of its claim's passages gives it."
NOT_CITED = "It has no citation."
UNREADABLE = "Its arithmetic cannot be read. Use figures, brackets, +, -, * and /."

_NO_FIGURES = re.compile(
    rf"^[ \t>#*|]*+\d{{1,3}}(?:(?:\.\d+)*[.)]|(?= *\|))(?=[\s*|])|^#+ [\d.]+ |\[\^?\d+\]|[*_`\\]"
    rf"|{FILE_NAME}",
    re.MULTILINE | re.IGNORECASE,
)
_RATING = re.compile(r"(?i)\W*(?:risk )?(?:severity|priority|likelihood|rank|score|rating)\b")
_UNSAID_SCALES = [Fraction(10**power) for power in (3, 6, 9)]


class Known:
    """Figures, in order of value, so that a long memo is not compared with all of itself."""

    def __init__(self, figures: Sequence[Figure]) -> None:
        self._dates: dict[Day, Figure] = {
            (year, month, day): each
            for each in figures
            for y, m, d in each.days
            for year, month, day in ((y, m, d), (y, m, None), (y, None, None), (None, m, d))
        }
        distinct = {(x.kind, x.unit, x.counts, x.per, x.value, x.scale): x for x in figures}
        self._sorted: dict[object, list[Figure]] = defaultdict(list)
        for key, each in sorted(distinct.items(), key=lambda item: item[1].value):
            self._sorted[*key[:4], each.scale if each.kind == "period" else 1].append(each)

    def giving(self, claimed: Figure) -> Figure | None:
        """Returns the nearest figure that may be written as this one is."""
        near = [self._dates[day] for day in claimed.days if day in self._dates]
        for figures in self._sorted.values():
            is_counted = claimed.kind == "number" and figures[0].kind == "period"
            value = claimed.value * (figures[0].scale if is_counted else 1)
            at = bisect_left(figures, value, key=lambda each: each.value)
            near += figures[max(at - 1, 0) : at + 1]
        fitting = (each for each in near if gives(each, claimed))
        return min(fitting, key=lambda each: abs(each.value - claimed.value), default=None)


class Tracer:
    """Traces the claims of one text. A figure that is traced once may be used again."""

    def __init__(self, text: str, claims: Claims) -> None:
        self._text, self._claims = text, claims
        self._tables = Tables(claims.text)
        self._wordings = [UNTRACED_MARK.sub("", text[x.start : x.end]).strip() for x in claims.all]
        self._traced: list[Figure] = []

    def untraced(
        self, given: Sequence[list[Figure] | None], quoted: list[Figure]
    ) -> list[list[Untraced]]:
        """Returns each claim's untraced figures.

        `given` has what each claim's passages give, or None for one with no citation.
        """
        claims = self._claims.all
        read = [self._read(claim, each or []) for claim, each in zip(claims, given, strict=True)]
        own = [Known(each or []) for each in given]
        found: list[list[Untraced]] = [[] for _ in claims]
        for number, figures in enumerate(read):
            for figure in (each for each, shown in figures if not shown):
                if given[number] is not None and not self._trace(figure, own[number]):
                    found[number].append(self._untraced(figure, _why_not(figure, given[number])))
        elsewhere, results = Known([*self._traced, *quoted]), list[Figure]()
        for number, figures in enumerate(read):
            for figure, shown in figures:
                if shown:
                    # A result may be an operand of the sums that follow it.
                    sources = [own[number], elsewhere, Known(results[-100:])]
                    doubt = self._recomputed(figure, shown, sources)
                    found[number] += [doubt] if doubt else []
                    results += [] if doubt else [figure]
        elsewhere = Known([*self._traced, *quoted, *results])
        for number, figures in enumerate(read):
            for figure in (each for each, shown in figures if not shown):
                is_uncited = given[number] is None and figure.kind == "amount"
                if is_uncited and not self._trace(figure, elsewhere):
                    found[number].append(self._untraced(figure, NOT_CITED))
        computed = Known(results)
        restated = {
            (figure.start, figure.end)
            for figures in read
            for figure, shown in figures
            if not shown and figure.kind == "amount" and computed.giving(figure)
        }
        distinct = ({x.span: x for x in each if x.span not in restated} for each in found)
        return [[each[span] for span in sorted(each)] for each in distinct]

    def _read(self, claim: Claim, given: list[Figure]) -> list[tuple[Figure, re.Match[str] | None]]:
        """The claim's figures, each with the arithmetic that follows it.

        A word such as "three" is one only if a passage counts the same things.
        """
        text = self._claims.text
        sums = list(ARITHMETIC.finditer(text, claim.start, claim.end))
        spans = [(each.start() - claim.start, each.end() - claim.start) for each in sums]
        words = blanked(text[claim.start : claim.end], spans, "\0")
        words = blanked(words, [each.span() for each in _NO_FIGURES.finditer(words)])
        figures = [
            replace(each, start=claim.start + each.start, end=claim.start + each.end)
            for each in figures_in(words)
        ]
        shown = {_result_of(each, figures): each for each in sums}
        nouns = {each.noun for each in given if each.noun}
        return [
            (each, shown.get(n))
            for n, each in enumerate(figures)
            if n in shown or each.noun in nouns or not (each.incidental or self._is_a_rating(each))
        ]

    def _is_a_rating(self, figure: Figure) -> bool:
        """Under a heading such as "Severity" stands the author's own mark."""
        line = self._tables.line_at(figure.start)
        table, text = self._tables.of_line.get(line), self._tables.lines[line]
        if table is None or figure.kind != "number" or figure.value > 10 or text[2000:]:
            return False
        column = text[: figure.start - self._tables.starts[line]].count("|") - text.startswith("|")
        headings = [*table.headings, table.first_row]
        return any(_RATING.match(cell) for row in headings for cell in row[column : column + 1])

    def _trace(self, figure: Figure, known: Known) -> bool:
        for reading in self._readings(figure):
            if source := known.giving(reading):
                self._traced += [reading, source]
                return True
        return False

    def _readings(self, figure: Figure) -> list[Figure]:
        """In a table of the memo's own, a heading such as `$m` scales the figures below it."""
        line = self._tables.line_at(figure.start)
        table, text = self._tables.of_line.get(line), self._tables.lines[line]
        if table is None or text[2000:]:
            return [figure]
        row = [re.sub(r"[^ -~€£¥]|\[=.*", "", cell).strip() for cell in cells_of(text)]
        before = text[: figure.start - self._tables.starts[line]]
        column = min(before.count("|") - text.startswith("|"), len(row) - 1)
        scaled = [x for x in table.readings(figure, row, column) if x.value > figure.value * 100]
        return scaled or [figure]

    def _recomputed(
        self, figure: Figure, shown: re.Match[str], known: list[Known]
    ) -> Untraced | None:
        def doubt(reason: str, miscalculated: bool = False) -> Untraced:
            update = {"span": (figure.start, shown.end()), "miscalculated": miscalculated}
            return self._untraced(figure, reason).model_copy(update=update)

        work = Sum(shown["sum"])
        sources = [
            _source_of(x, known, not work.is_constant(n)) for n, x in enumerate(work.operands)
        ]
        meant = [source or operand for source, operand in zip(sources, work.operands, strict=True)]
        try:
            mistakes = [work.mistake(each, meant) for each in self._readings(figure)]
        except Unreadable:
            return doubt(UNREADABLE)
        if all(mistakes):
            return doubt(mistakes[0] or "", miscalculated=True)
        lacking = [n for n, each in enumerate(sources) if not each and not work.is_constant(n)]
        if lacking or not any(sources):
            names = ", ".join(work.written[n] for n in lacking or range(len(sources)))
            return doubt(f"Its arithmetic uses {names}, which no cited passage gives.")
        return None

    def _untraced(self, figure: Figure, reason: str) -> Untraced:
        written = " ".join(re.sub(r"[*_`\\]", "", self._text[figure.start : figure.end]).split())
        rest = re.match(r"['\u2019]s?(?= )|", self._text[figure.end : figure.end + 3])
        end = figure.end + (len(rest[0]) if rest and figure.kind == "period" else 0)
        claim = self._wordings[self._claims.number_at(figure.start)]
        return Untraced(written=written, reason=reason, claim=claim, span=(figure.start, end))


def _result_of(shown: re.Match[str], figures: list[Figure]) -> int | None:
    """The last figure before the arithmetic. In "$5m in 2031 [= …]", that is not the year."""
    at = bisect_left(figures, shown.start(), key=lambda each: each.start)
    is_of_dates = any(each.days for each in figures_in(shown["sum"]))
    near = range(at - 1, max(at - 4, -1), -1)
    return next((n for n in near if is_of_dates or not figures[n].days), None)


def _source_of(operand: Figure, known: list[Known], may_be_scaled: bool) -> Figure | None:
    """A bare operand may leave its scale out: 14.6 for $14.6m, or a cell in millions."""
    is_bare = may_be_scaled and operand.kind == "number" and operand.scale == 1
    for each in known:
        for scale in _UNSAID_SCALES if is_bare else ():
            source = each.giving(reading := operand.times(scale))
            if source and source.scale == scale and source.kind != "period":
                return replace(source, value=reading.value)
        for reading in [operand, *map(operand.times, _UNSAID_SCALES if is_bare else ())]:
            if source := each.giving(reading):
                return replace(source, value=reading.value)
    return None


def _why_not(figure: Figure, given: list[Figure] | None) -> str:
    for each in (given or [])[:200] if figure.kind == "amount" else []:
        if each.scale > 1 and each.value == figure.value * each.scale:
            return f"Its passage gives {int(each.value):,}. Mind the scale."
        if each.value == figure.value and each.per and figure.per not in ("", each.per):
            return f"Its passage gives that for each {each.per}."
    return NOT_GIVEN
