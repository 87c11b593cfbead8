"""Finds the running headers and footers of pages, which a quote may skip at a page break."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from smythe_temporal.documents.spec import Section

_EDGE_LINES = 4
_REACH = 4  # Odd and even pages often differ.
_BARE = {"", "\0+0", "page \0+0", "- \0+0 -"}  # A blank line, or the page's own number.
_NUMBER = re.compile(r"(?<![\d$€£])(?<!\d[.,])(?!20\d\d\b)\d{1,9}(?![\d%]|[.,]\d)")


def paginate(pages: Sequence[str]) -> list[Section]:
    """Returns a section for each page's text, with its running lines marked."""
    numbered = enumerate(pages, start=1)
    return with_running_lines([Section(text=x, page=n, place=f"p.{n}") for n, x in numbered])


def with_running_lines(pages: Sequence[Section]) -> list[Section]:
    """Returns the pages, which are in order but may lack some, with their running lines marked."""
    texts = {page.page or 1: page.text for page in pages}
    numbers = range(min(texts, default=1), max(texts, default=0) + 1)
    lines = [texts.get(number, "").splitlines(keepends=True) for number in numbers]
    headers = _running([_edge(page) for page in lines], numbers.start)
    footers = _running([_edge(page[::-1]) for page in lines], numbers.start)
    return [
        page.model_copy(update={"header": headers[at], "footer": footers[at]})
        for page, at in zip(pages, map(numbers.index, texts), strict=True)
    ]


def _edge(lines: list[str]) -> list[str]:
    """The outer lines. A page's one line of text is its body, however often it repeats."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    return lines[: filled[: _EDGE_LINES + 1][-1]] if filled else []


def _running(edges: list[list[str]], first: int) -> list[int]:
    """For each page, how many characters at this edge recur at the same edge of pages nearby."""
    keys = [[_keys(line, page) for line in edge] for page, edge in enumerate(edges, first)]
    by_page = [set().union(*lines) for lines in keys]
    lengths = []
    for index, edge in enumerate(edges):
        known = _recurring(by_page, index)
        recurs = takewhile(bool, (line & known for line in keys[index]))
        lengths.append(sum(len(line) for line, _ in zip(edge, recurs, strict=False)))
    return lengths


def _recurring(by_page: list[set[str]], index: int) -> set[str]:
    """Two tables may end in the same total, so one repeat is too few where there can be more."""
    near = by_page[max(index - _REACH, 0) : index] + by_page[index + 1 : index + 1 + _REACH]
    needed = 2 if len(by_page) > _REACH else 1
    counts = Counter(key for page in near for key in page)
    return _BARE | {key for key, count in counts.items() if count >= needed or "\0" in key}


def _keys(line: str, page: int) -> set[str]:
    """The line, and the line with each number in turn taken for a page number.

    Only a number that rises with the page matches, so the last figure of a table never does.
    """
    line = " ".join(line.lower().split())
    if len(line) > 300:
        return set()
    return {line} | {
        f"{line[: number.start()]}\0{int(number[0]) - page:+}{line[number.end() :]}"
        for number in _NUMBER.finditer(line)
    }
