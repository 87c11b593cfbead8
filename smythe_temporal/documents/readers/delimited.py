"""CSV and TSV. Values stay as they were typed, since a quote must match them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from itertools import islice

from smythe_temporal.documents.readers.parts import Part, decode, table_row
from smythe_temporal.documents.spec import Section


def read_delimited(data: bytes) -> Iterator[Part]:
    text = decode(data)
    if declared := re.match(r"sep=(.)\n", text):
        text, delimiter = text[declared.end() :], declared[1]
    else:
        delimiter = max("\t;,|", key=lambda each: _fit(text[:100_000], each))
    try:
        lines = [table_row(row) for row in _rows(text, delimiter)]
    except csv.Error:  # A quote that never closes: the lines as they stand lose nothing.
        lines = text.split("\n")
    yield Section(text="\n".join(lines).rstrip(), unit="row")


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _fit(sample: str, delimiter: str) -> int:
    """How many rows agree on a width. csv.Sniffer fails on title rows and ragged ends."""
    widths = Counter(len(row) for row in islice(_rows(sample, delimiter), 200) if len(row) > 1)
    return max(widths.values(), default=0)
