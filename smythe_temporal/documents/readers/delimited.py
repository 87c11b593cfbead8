"""CSV and TSV, a row at a time. Values stay as they were typed, since a quote must match them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from smythe_temporal.documents.readers.decoding import open_text
from smythe_temporal.documents.readers.model import Grid, Part, Region

_SAMPLE_LINES = 200
_ONE_AMOUNT = re.compile(r"[-+($€£¥\s]*\d[\d. \xa0]*(?:,\d+|(?:,\d{3})+(?:\.\d+)?)[)%$€£\s]*")


def read_delimited(data: bytes) -> Iterator[Part]:
    """Reads values between commas, semicolons, tabs or bars."""
    text, doubts = open_text(data)
    sample = list(islice(text, _SAMPLE_LINES))
    if declared := re.fullmatch(r"sep=(.)\n", "".join(sample[:1])):
        delimiter, sample = declared[1], sample[1:]
    else:
        delimiter = max("\t;,|", key=lambda each: _fit(sample, each))
    yield from doubts
    yield Region([Grid(_rows(chain(sample, text), delimiter))], unit="row")


def _fit(sample: list[str], delimiter: str) -> int:
    """Returns how many rows agree on a width. csv.Sniffer fails on title rows and ragged ends."""
    if all(_ONE_AMOUNT.fullmatch(line) for line in sample if delimiter in line):
        return 0  # The commas of a single column of amounts, such as 1200,50.
    widths = Counter(len(row) for row in _rows(sample, delimiter) if len(row) > 1)
    return max(widths.values(), default=0)


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """A quote that is not closed as it should be spoils its own line, and swallows no others."""
    source, again, taken = iter(lines), deque[str](), list[str]()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(source, ""):
            taken.append(line)
            yield line

    while True:
        try:
            for row in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True):
                taken.clear()
                yield row
            return
        except csv.Error:
            line, *rest = taken
            again.extendleft(reversed(rest))
            taken.clear()
            if line.count('"') % 2 or len(line) > csv.field_size_limit():
                yield line.split(delimiter)
            else:
                yield next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
