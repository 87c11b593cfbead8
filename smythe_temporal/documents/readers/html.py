"""HTML, read as a stream of events, since a tree would drop what is nested too deep."""

import re
from collections.abc import Iterator

from lxml import etree

from smythe_temporal.documents.readers.parts import (
    SUPERSCRIPT,
    Part,
    decode,
    one_line,
    table_row,
    under_headings,
)

_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = _HEADINGS | {
    *("address", "article", "aside", "blockquote", "body", "br", "caption", "center", "dd"),
    *("details", "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form"),
    *("header", "hr", "legend", "li", "main", "nav", "ol", "option", "p", "pre", "section"),
    *("summary", "table", "title", "ul"),
}
_NOT_TEXT = {"script", "style", "template", "ix:header"}


def read_html(data: bytes) -> Iterator[Part]:
    return html_sections(decode(data))


def html_sections(html: str) -> Iterator[Part]:
    page = _Page()
    parser = etree.HTMLParser(target=page, huge_tree=True)  # type: ignore[arg-type]
    parser.feed(html or " ")
    parser.close()
    return under_headings(page.lines)


class _Page:
    """A target for lxml's parser, which closes for it the tags that the author left open."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, bool]] = []
        self._words: list[str] = []
        self._cells: list[str] = []
        self._open = dict.fromkeys(("td", "th", "sup", "pre", *_HEADINGS, *_NOT_TEXT), 0)

    def start(self, tag: str, _attributes: object) -> None:
        if tag in _BLOCKS:
            self._break()
        if tag in self._open:
            self._open[tag] += 1

    def end(self, tag: str) -> None:
        if tag in ("td", "th"):
            self._cells.append(self._take())
        elif tag == "tr":
            self._end_line()
        elif tag in _BLOCKS:
            self._break()
        if tag in self._open:
            self._open[tag] -= 1

    def data(self, text: str) -> None:
        if self._inside(*_NOT_TEXT):
            return
        text = text.translate(SUPERSCRIPT) if self._inside("sup") else text
        self._words.append(text if self._inside("pre") else re.sub(r"\s+", " ", text))

    def close(self) -> None:
        self._end_line()

    def _inside(self, *tags: str) -> bool:
        return any(self._open[tag] for tag in tags)

    def _take(self) -> str:
        text = "".join(self._words)
        self._words.clear()
        return text

    def _break(self) -> None:
        if self._inside("td", "th"):
            self._words.append(" ")
        else:
            self._end_line()

    def _end_line(self) -> None:
        text = self._take()
        if self._cells:
            text = table_row([*self._cells, text])
            self._cells.clear()
        if text.strip():
            line = text if self._inside("pre") or "|" in text else one_line(text)
            self.lines.append((line, self._inside(*_HEADINGS)))
