"""Plain text and Markdown, kept as they were written."""

import re
from collections.abc import Iterator
from itertools import groupby

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.decoding import open_text
from smythe_temporal.documents.readers.model import (
    Page,
    PageCount,
    Paragraph,
    Part,
    Region,
    TextRun,
    Unread,
)
from smythe_temporal.documents.spec import TextState

# Escapes and code are matched first, so that they stay as they are.
_MARKUP = re.compile(
    r"\\.|(?<!`)(?P<ticks>`{1,3})(?:(?!\n\n).){1,2000}?(?P=ticks)"
    r"|~~(?=[^\s~])(?P<tildes>(?:(?!\n\n|~~).)+)(?<=\S)~~"
    r"|<(?P<tag>del|s|strike|ins|sup)>(?P<tagged>(?:(?!</?(?P=tag)>).)*)</(?P=tag)>"
    r"|<!--(?P<comment>(?:(?!<!--|-->).)*)-->"
    r"|<(?P<box>span|div|p)\s"
    r"(?=[^<>]*?(?:(?<![-\w])(?<!flow: )(?<!flow:)hidden\b|display: ?none))[^<>]*>"
    r"(?P<boxed>(?:(?!</?(?P=box)\b).)*)</(?P=box)>",
    re.DOTALL | re.IGNORECASE,
)
_TAGS: dict[str, TextState] = {"ins": "proposed insertion", "sup": "raised"}


def read_text(data: bytes) -> Iterator[Part]:
    """Reads plain text. Form feeds, as in old filings and from pdftotext, make pages."""
    text, doubts = _decoded(data)
    yield from doubts
    if "\f" in text:
        pages = text.split("\f")
        yield PageCount(len(pages))
        yield from (Page([Paragraph(page)], number) for number, page in enumerate(pages, start=1))
    else:
        yield Region([Paragraph(text)], unit="line")


def read_markdown(data: bytes) -> Iterator[Part]:
    """Reads Markdown as its source, but for what a viewer would strike, raise or hide."""
    from markdown_it import MarkdownIt

    text, doubts = _decoded(data)
    kinds = {
        line: token.type
        for token in MarkdownIt().disable("inline").parse(text)
        if token.map and token.type in ("heading_open", "fence", "code_block")
        for line in (token.map[:1] if token.type == "heading_open" else range(*token.map))
    }
    blocks = []
    for kind, lines in groupby(enumerate(text.split("\n")), lambda line: kinds.get(line[0])):
        source = [line for _, line in lines]
        if kind == "heading_open":
            blocks += [Paragraph(_marked_up(line), heading=True) for line in source]
        else:
            blocks.append(Paragraph("\n".join(source) if kind else _marked_up("\n".join(source))))
    yield from doubts
    yield Region(blocks)


def _decoded(data: bytes) -> tuple[str, list[Unread]]:
    """Decodes a little more than the limit, so that the cut is still noticed."""
    text, doubts = open_text(data)
    start = text.read(limits.MAX_CHARS + 1)
    return start if len(start) > limits.MAX_CHARS else start.rstrip(), doubts


def _marked_up(source: str) -> str | list[str | TextRun]:
    content: list[str | TextRun] = []
    done = 0
    for found in _MARKUP.finditer(source):
        if found["tag"]:
            span = TextRun(found["tagged"], _TAGS.get(found["tag"].lower(), "struck"))
        elif found["tildes"]:
            span = TextRun(found["tildes"], "struck")
        elif hidden := (found["comment"] or "").strip() or found["boxed"]:
            span = TextRun(hidden, "hidden")
        else:
            continue
        content += [source[done : found.start()], span]
        done = found.end()
    return [*content, source[done:]] if content else source
