"""Finds the running headers and footers of pages, which a quote may skip at a page break."""

import re
from collections.abc import Sequence
from itertools import takewhile

from smythe_temporal.spec.documents import Section

_EDGE_LINES = 4
_NEIGHBOURS = (-1, 1, -2, 2)  # Odd and even pages often differ.
_NUMBER = re.compile(r"(?<![\d$€£])(?<!\d[.,])\d{1,9}(?![\d%]|[.,]\d)")


def paginate(pages: Sequence[str]) -> list[Section]:
    lines = [page.splitlines(keepends=True) for page in pages]
    headers = _running([_edge(page) for page in lines])
    footers = _running([_edge(page[::-1]) for page in lines])
    return [
        Section(text=text, page=number, place=f"p.{number}", header=header, footer=footer)
        for number, (text, header, footer) in enumerate(
            zip(pages, headers, footers, strict=True), start=1
        )
    ]


def _edge(lines: list[str]) -> list[str]:
    """The outer lines. A page's one line of text is its body, however often it repeats."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    return lines[: filled[: _EDGE_LINES + 1][-1]] if filled else []


def _running(edges: list[list[str]]) -> list[int]:
    """For each page, how many characters at this edge recur at the same edge of a page nearby."""
    keys = [[_keys(line, page) for line in edge] for page, edge in enumerate(edges, start=1)]
    by_page = [set().union(*lines) for lines in keys]
    lengths = []
    for index, edge in enumerate(edges):
        near = [by_page[index + step] for step in _NEIGHBOURS if 0 <= index + step < len(edges)]
        known = {"", "\0+0", "page \0+0", "- \0+0 -"}.union(*near)
        recurs = takewhile(bool, (line & known for line in keys[index]))
        lengths.append(sum(len(line) for line, _ in zip(edge, recurs, strict=False)))
    return lengths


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
