"""HTML, read as a stream of events, since a tree would drop what is nested too deep."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from lxml import etree

from smythe_temporal.documents.readers import css
from smythe_temporal.documents.readers.decoding import open_text
from smythe_temporal.documents.readers.looks import PLAIN, Look
from smythe_temporal.documents.readers.model import (
    Block,
    Cell,
    Grid,
    Paragraph,
    Part,
    Region,
    TextRun,
    check_box,
)
from smythe_temporal.documents.readers.numbering import NUMBER_STYLES, numbered, spelled
from smythe_temporal.documents.readers.package import integer

_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = _HEADINGS | {
    *("address", "article", "aside", "blockquote", "body", "br", "caption", "center", "dd"),
    *("details", "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form"),
    *("header", "hr", "legend", "li", "main", "nav", "ol", "p", "pre", "section"),
    *("summary", "table", "td", "textarea", "th", "title", "tr", "ul"),
}
_NOT_TEXT = {"script", "style", "template", "datalist", "annotation", "ix:header"}
# MathML as LaTeX: what comes before each of an element's children.
_MATH = {"mfrac": ("\\frac", ""), "msup": ("", "^"), "msub": ("", "_"), "msubsup": ("", "_", "^")}
_PAINTING = {"color": "color", "bgcolor": "background-color", "background": "background-image"}
_LINKED_SHEET = re.compile(r"<link\b[^<>]{0,500}stylesheet", re.IGNORECASE)
_STYLE = re.compile(r"<style\b[^<>]*>([^<]*(?:<(?!/?style)[^<]*)*)</style", re.IGNORECASE)


def read_html(data: bytes, charset: str | None = None) -> Iterator[Part]:
    """Reads a web page, or the body of a message that declares this charset."""
    text, doubts = open_text(data, charset)
    html, sheet = text.read(), css.StyleSheet()
    for style in _STYLE.finditer(html):  # A rule holds for the text before it, too.
        sheet.add(style[1])
    sheet.has_all_colours &= not _LINKED_SHEET.search(html)
    page = _Page(sheet)
    parser = etree.HTMLParser(target=page, huge_tree=True)  # type: ignore[arg-type]
    parser.feed(html or " ")
    parser.close()
    yield from doubts
    yield Region(page.blocks)


@dataclass(slots=True)
class _Open:
    """An element that has started, with what its content inherits."""

    tag: str = ""
    attributes: Mapping[str, str] = field(default_factory=dict)
    look: Look = PLAIN
    blocks: list[Block] = field(default_factory=list)
    """Where its paragraphs go: the page, or the cell that it stands in."""
    rows: list[list[Cell]] | None = None
    is_block: bool = False
    is_text: bool = True
    in_heading: bool = False
    in_pre: bool = False
    children: int = 0


class _Page:
    """A target for lxml's parser, which closes for it the tags that the author left open."""

    def __init__(self, sheet: css.StyleSheet) -> None:
        self.blocks: list[Block] = []
        self._sheet = sheet
        self._open = [_Open(blocks=self.blocks)]
        self._path: list[css.Names] = []
        self._spans: list[TextRun] = []
        self._label = ""
        self._options: list[tuple[bool, list[TextRun]]] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        attributes = attributes or {}  # lxml's empty mapping is slow to ask.
        outer, get = self._open[-1], attributes.get
        style = css.declarations(get("style", ""))
        if self._sheet.size:
            names = [tag, f"#{get('id', '')}", *(f".{each}" for each in get("class", "").split())]
            self._path.append(frozenset(map(str.lower, names)))
            style = {**self._sheet.style(self._path), **style}
        if painted := {_PAINTING[name]: attributes[name] for name in _PAINTING.keys() & attributes}:
            style = {**painted, **style}
        if "color" in style and not self._sheet.has_all_colours:
            style = {**style, "color": "inherit"}
        is_block = tag in _BLOCKS or style.get("display") in ("block", "flex", "table-cell")
        look = _tagged(outer.look, tag, attributes)
        inner = _Open(
            tag,
            attributes,
            css.styled(look, style, inline=not is_block) if style else look,
            [] if tag in ("td", "th") and outer.rows is not None else outer.blocks,
            [] if tag == "table" else outer.rows,
            is_block,
            outer.is_text and tag not in _NOT_TEXT,
            outer.in_heading or tag in _HEADINGS,
            outer.in_pre or tag in ("pre", "textarea"),
        )
        if is_block:
            self._end_paragraph()
        self._open.append(inner)
        outer.children += tag == "li" or outer.tag in _MATH
        if tag == "tr" and inner.rows is not None:
            inner.rows.append([])
        elif tag == "li" and outer.tag == "ol":
            self._label = f"{_item_number(outer, inner)}."
        elif tag == "input":
            self.data(_input(attributes))
        elif tag == "option":
            self._options.append(("selected" in attributes, []))
        elif outer.tag in _MATH:
            self.data("".join(_MATH[outer.tag][outer.children - 1 : outer.children]) + "{")
        if tag == "msqrt":
            self.data("\\sqrt{")

    def end(self, tag: str) -> None:
        inner, outer = self._open[-1], self._open[-2]
        if braces := (outer.tag in _MATH) + (tag == "msqrt"):
            self.data("}" * braces)
        if inner.is_block:
            self._end_paragraph()
        self._open.pop()
        del self._path[-1:]
        if tag == "select":
            chosen = [spans for selected, spans in self._options if selected]
            for spans in chosen or [spans for _, spans in self._options[:1]]:
                self.data(" ")
                self._spans += spans
                self.data(" ")
            self._options.clear()
        elif tag == "table":
            outer.blocks += _table(inner.rows or [])
        elif inner.blocks is not outer.blocks and inner.rows is not None:
            columns, rows = (integer(inner.attributes.get(a), 1) for a in ("colspan", "rowspan"))
            inner.rows += [] if inner.rows else [[]]
            inner.rows[-1].append(Cell(inner.blocks, columns, rows))

    def data(self, text: str) -> None:
        inner = self._open[-1]
        if text and inner.is_text:
            span = inner.look.span(text if inner.in_pre else re.sub(r"\s+", " ", text))
            spans = self._options[-1][1] if inner.tag == "option" else self._spans
            if spans and spans[-1].text.endswith(" ") and not inner.in_pre:
                span = replace(span, text=span.text.lstrip(" ")) if span.text[0] == " " else span
            spans += [span] if span.text else []

    def close(self) -> None:
        self._end_paragraph()

    def _end_paragraph(self) -> None:
        if any(span.text.strip() for span in self._spans):
            content = numbered(self._label, [*self._spans]) if self._label else self._spans
            self._open[-1].blocks.append(Paragraph(content, self._open[-1].in_heading))
            self._label = ""
        self._spans = []


def _tagged(look: Look, tag: str, attributes: Mapping[str, str]) -> Look:
    """Word saves a tracked change as `ins` or `del`, and cites its author as a mail address."""
    if "hidden" in attributes:
        return replace(look, hidden=True)
    if tag == "ins" or (tag == "del" and ("cite" in attributes or "datetime" in attributes)):
        author = attributes.get("cite", "").partition("mailto:")[2].replace("%20", " ")
        change = "proposed insertion" if tag == "ins" else "proposed deletion"
        return replace(look, change=change, author=author)  # type: ignore[arg-type]
    if tag in ("s", "strike", "del"):
        return replace(look, struck=True)
    if tag == "a" and look.white and "href" in attributes:
        return replace(look, white=False)
    if tag == "font" and "face" in attributes:
        return replace(look, font=attributes["face"].split(",")[0])
    return replace(look, raised=True) if tag == "sup" else look


def _item_number(listing: _Open, item: _Open) -> str:
    start = integer(listing.attributes.get("start"), 1)
    number = integer(item.attributes.get("value"), start + listing.children - 1)
    listing.children = number - start + 1
    return spelled(number, NUMBER_STYLES.get(listing.attributes.get("type", ""), "decimal"))


def _input(attributes: Mapping[str, str]) -> str:
    kind = attributes.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return f" {check_box('checked' in attributes)} "
    return "" if kind in ("hidden", "password") else f" {attributes.get('value', '')} "


def _table(rows: list[list[Cell]]) -> list[Block]:
    """A table that has one column, or holds tables in all its cells, only lays the page out."""
    cells = [cell for row in rows for cell in row if cell.blocks]
    nests = [any(isinstance(block, Grid) for block in cell.blocks) for cell in cells]
    if all(len(row) < 2 for row in rows) or (any(nests) and (all(nests) or len(rows) == 1)):
        return [block for cell in cells for block in cell.blocks]
    return [Grid(rows)]
