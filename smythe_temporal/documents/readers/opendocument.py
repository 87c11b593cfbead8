"""OpenDocument texts and spreadsheets, as LibreOffice shows them with all their markup."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

from smythe_temporal.documents.readers.looks import Look, is_white
from smythe_temporal.documents.readers.model import (
    LOCKED,
    Block,
    Cell,
    Footnote,
    Grid,
    Inline,
    Paragraph,
    Part,
    Region,
    TextRun,
    Unread,
    check_box,
)
from smythe_temporal.documents.readers.number_formats import MAX_COLUMNS, MAX_ROWS, signed
from smythe_temporal.documents.readers.numbering import NUMBER_STYLES, numbered, spelled
from smythe_temporal.documents.readers.package import (
    Element,
    Package,
    attribute,
    child,
    integer,
    tag,
    unread_object,
)

_NOT_TEXT = {"tracked-changes", "annotation", "forms", "number", "image", "title", "desc"}
_SIGNS = {"tab": "\t", "line-break": "\n"}
_GROUPS = {"table-header-rows", "table-rows", "table-row-group"}
_GROUPS |= {"table-header-columns", "table-columns", "table-column-group"}
_MARGINS = [f"{edge}{page}" for edge in ("header", "footer") for page in ("", "-left", "-first")]
_DRAWING = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_LEVELS, _LINEAGE = 10, 20


def read_opendocument(data: bytes) -> Iterator[Part]:
    """Reads an ODT or an ODS file."""
    package = Package(data)
    manifest = package.xml_if_any("META-INF/manifest.xml")
    if "encrypted-package" in package or manifest.find(".//{*}encryption-data") is not None:
        raise Unread("locked", LOCKED)
    content, styles = package.xml("content.xml"), package.xml_if_any("styles.xml")
    markup = _OpenMarkup(styles, content)
    paper = Look(shaded=_draws_behind_text(styles) or _draws_behind_text(content))
    for sheet in content.iterfind("{*}body/{*}spreadsheet/{*}table"):
        look = markup.styled(sheet, "table", paper)
        place = f"{'hidden ' if look.hidden else ''}sheet {attribute(sheet, 'name')}"
        yield Region([Grid(markup.rows(sheet, look))], place, unit="row")
        shapes = (
            block for each in sheet.iterchildren("{*}shapes") for block in markup.blocks(each, look)
        )
        yield Region(shapes, f"{place}, text boxes")
    if (text := child(content, "body/text")) is not None:
        yield Region(markup.blocks(text, paper))
        markup = _OpenMarkup(styles)  # Automatic styles have the same names in each part.
        margins = styles.iterfind("{*}master-styles/*/*")
        for each in {
            "".join(map(str, e.itertext())): e for e in margins if tag(e) in _MARGINS
        }.values():
            yield Region(
                markup.blocks(each, replace(paper, shaded=True)), tag(each).partition("-")[0]
            )
        for each in text.iter("{*}object", "{*}object-ole"):
            yield unread_object(attribute(each, "href").removeprefix("./"))


@dataclass
class _List:
    """A list's style, and the number that each of its levels has reached."""

    style: Element | None
    counters: dict[int, int] = field(default_factory=dict)

    def next_label(self, level: int, restart: str = "") -> str:
        rules = (
            {integer(attribute(e, "level"), 1): e for e in self.style}
            if self.style is not None
            else {}
        )

        def start(at: int) -> int:
            return integer(attribute(rules.get(at), "start-value"), 1)

        number = integer(restart, self.counters.get(level, start(level) - 1) + 1)
        self.counters = {at: self.counters.get(at, start(at)) for at in range(1, level)}
        self.counters[level] = number
        shown = integer(attribute(rule := rules.get(level), "display-levels"), 1)
        numbers = [
            spelled(self.counters[at], NUMBER_STYLES.get(style, "decimal"))
            for at in range(max(level - shown, 0) + 1, level + 1)
            if (style := attribute(rules.get(at), "num-format"))
        ]
        if not attribute(rule, "num-format"):
            return ""
        return f"{attribute(rule, 'num-prefix')}{'.'.join(numbers)}{attribute(rule, 'num-suffix')} "


class _OpenMarkup:
    """Walks a file's text in order, since lists are numbered and changes begin as they come."""

    def __init__(self, *parts: Element) -> None:
        def named(*tags: str) -> Iterator[tuple[str, Element]]:
            found = (each for part in parts for each in part.iter(*(f"{{*}}{t}" for t in tags)))
            return ((attribute(each, "name") or attribute(each, "id"), each) for each in found)

        self._styles = {(attribute(each, "family"), name): each for name, each in named("style")}
        self._fonts = {
            name: attribute(e, "font-family").strip("'") for name, e in named("font-face")
        }
        self._list_styles = dict(named("list-style"))
        self._changes = dict(named("changed-region"))
        self._outline = _List(next((each for _, each in named("outline-style")), None))
        self._lists: dict[str, _List] = {}  # By id, and the latest of each style.
        self._label = ""
        self._inserting: dict[str, str] = {}  # The author of each insertion that has begun.
        self._looks: dict[tuple[str, str, Look], Look] = {}

    def blocks(
        self, element: Element, look: Look, within: tuple[_List, int] | None = None
    ) -> Iterator[Block]:
        for each in element:
            name = tag(each)
            if name in ("p", "h"):
                yield from self._paragraph(each, look, is_listed=within is not None)
            elif name == "list":
                yield from self._list(each, look, within)
            elif name == "table":
                yield Grid(list(self.rows(each, self._on(each, "table", look))))
            elif name.startswith("change"):
                yield from (Paragraph([deleted]) for deleted in self._change(each, look))
            elif name not in _NOT_TEXT:
                hidden = look.hidden or attribute(each, "display") == "none"
                shaded = look.shaded or name == "section" or str(each.tag).startswith(_DRAWING)
                yield from self.blocks(each, replace(look, hidden=hidden, shaded=shaded))

    def rows(self, table: Element, look: Look) -> Iterator[list[Cell | str]]:
        """Blank rows and cells repeat to a sheet's end, so they are given only before others."""
        columns = [
            each
            for each in _grouped(table, "table-column")
            for _ in range(_repeats(each, "columns", MAX_COLUMNS))
        ][:MAX_COLUMNS]
        blank = 0
        for row in _grouped(table, "table-row"):
            times = _repeats(row, "rows", MAX_ROWS)
            own = self._on(row, "table-row", _if_visible(row, look))
            if cells := self._cells(row, columns, own):
                yield from repeat([], min(blank, MAX_ROWS))
                yield from repeat(cells, times)
            blank = 0 if cells else blank + times

    def styled(self, element: Element, family: str, look: Look, default: str = "") -> Look:
        key = family, attribute(element, "style-name") or default, look
        if key not in self._looks:
            lineage, name = list[Element](), key[1]
            while (style := self._styles.get((family, name))) is not None and len(
                lineage
            ) < _LINEAGE:
                lineage.append(style)
                name = attribute(style, "parent-style-name")
            for properties in (each for style in reversed(lineage) for each in style):
                look = self._formatted(properties, look)
            self._looks[key] = look
        return self._looks[key]

    def _on(self, element: Element, family: str, look: Look) -> Look:
        """Returns the look of text that stands on a table or a row."""
        return replace(look, shaded=True) if self.styled(element, family, look).shaded else look

    def _formatted(self, properties: Element, look: Look) -> Look:
        changes: dict[str, Any] = {}
        if display := attribute(properties, "display"):
            changes["hidden"] = look.hidden or display in ("none", "false")
        if line := {attribute(properties, f"text-line-through-{x}") for x in ("style", "type")} - {
            ""
        }:
            changes["struck"] = "none" not in line
        if position := attribute(properties, "text-position"):
            changes["raised"] = bool(re.match(r"super|[1-9]\d", position))
        if font := attribute(properties, "font-name"):
            changes["font"] = self._fonts.get(font, font)
        if colour := attribute(properties, "color"):
            is_automatic = attribute(properties, "use-window-font-color") == "true"
            changes["white"] = is_white(colour) and not is_automatic
        changes["shaded"] = look.shaded or _is_tinted(properties)
        return replace(look, **changes)

    def _cells(self, row: Element, columns: list[Element], look: Look) -> list[Cell | str]:
        cells: list[Cell | str] = []
        at = 0
        for cell in row:
            end = min(at + _repeats(cell, "columns", MAX_COLUMNS), MAX_COLUMNS)
            for index in range(at, end) if len(cell) else ():
                column = columns[index] if index < len(columns) else None
                default = attribute(column, "default-cell-style-name")
                own = self.styled(cell, "table-cell", _if_visible(column, look), default)
                own = replace(own, hidden=True) if tag(cell).startswith("covered") else own
                cells += [*[""] * (index - len(cells)), Cell(list(self._cell(cell, own)))]
            at = end
        return cells

    def _cell(self, cell: Element, look: Look) -> Iterator[Block]:
        blocks, number = list(self.blocks(cell, look)), attribute(cell, "value")
        text = "".join(str(t) for p in cell.iterchildren("{*}p") for t in p.itertext())
        if date := attribute(cell, "date-value"):
            blocks[:1] = [Paragraph([look.span(date.removesuffix("T00:00:00").replace("T", " "))])]
        elif number and not text.strip():  # Its format shows nothing.
            blocks.append(Paragraph([TextRun(number, "hidden")]))
        elif number.startswith("-") and signed(text, -1) != text:
            blocks[:1] = [Paragraph([look.span(signed(text, -1))])]
        yield from blocks
        yield from (Paragraph([_comment(each)]) for each in cell.iterchildren("{*}annotation"))

    def _list(
        self, element: Element, look: Look, within: tuple[_List, int] | None
    ) -> Iterator[Block]:
        if within:
            listing, level = within[0], min(within[1] + 1, _LEVELS)
        else:
            style, level = attribute(element, "style-name"), 1
            goes_on = attribute(element, "continue-numbering") == "true"
            earlier = attribute(element, "continue-list") or (f"style {style}" if goes_on else None)
            counters = self._lists[earlier].counters if earlier in self._lists else {}
            listing = _List(self._list_styles.get(style), counters)
            self._lists[f"style {style}"] = self._lists[attribute(element, "id")] = listing
        for item in element:
            if tag(item) == "list-item" and len(item) and tag(item[0]) != "list":
                self._label = listing.next_label(level, attribute(item, "start-value"))
            yield from self.blocks(item, look, (listing, level))

    def _paragraph(self, paragraph: Element, look: Look, is_listed: bool) -> Iterator[Block]:
        """Yields the paragraph, and then the frames and shapes that are anchored in it."""
        look, is_heading = self.styled(paragraph, "paragraph", look), tag(paragraph) == "h"
        label, self._label = self._label, ""
        if is_heading and not is_listed and attribute(paragraph, "is-list-header") != "true":
            level = min(integer(attribute(paragraph, "outline-level"), 1), _LEVELS)
            label = self._outline.next_label(level or 1, attribute(paragraph, "start-value"))
        boxes: list[Block] = []
        if content := numbered(label.strip(), list(self._inlines(paragraph, look, boxes))):
            yield Paragraph(content, is_heading)
        yield from boxes

    def _inlines(self, element: Element, look: Look, boxes: list[Block]) -> Iterator[Inline]:
        yield self._span(re.sub("[ \t\r\n]+", " ", element.text or ""), look)
        for each in element:
            name = tag(each)
            if name == "s" or name in _SIGNS:
                yield self._span(_SIGNS.get(name, " "), look)
            elif name == "note":
                body = self.blocks(each[-1], Look(look.hidden, look.struck, shaded=look.shaded))
                yield Footnote(each.findtext("{*}note-citation") or "*", list(body))
            elif name == "annotation":
                yield _comment(each)
            elif name.startswith("change"):
                yield from self._change(each, look)
            elif name == "fieldmark":
                yield self._span(_form_field(each), look)
            elif name == "hidden-text":
                hidden = look.hidden or attribute(each, "is-hidden") == "true"
                yield self._span(
                    each.text or attribute(each, "string-value"), replace(look, hidden=hidden)
                )
            elif str(each.tag).startswith(_DRAWING) and name != "a":
                boxes += self.blocks(each, replace(look, shaded=True))
            elif name not in _NOT_TEXT or len(each) == 0:
                yield from self._inlines(each, self.styled(each, "text", look), boxes)
            yield self._span(re.sub("[ \t\r\n]+", " ", each.tail or ""), look)

    def _span(self, text: str, look: Look) -> TextRun:
        if self._inserting and not look.change:
            author = next(iter(self._inserting.values()))
            look = replace(look, change="proposed insertion", author=author)
        return look.span(text)

    def _change(self, mark: Element, look: Look) -> Iterator[TextRun]:
        """Notes that an insertion starts or ends, or yields the text that was deleted here."""
        key = attribute(mark, "change-id")
        if tag(mark) == "change-end":
            self._inserting.pop(key, None)
        for change in self._changes.pop(key, ()):
            author = change.findtext(".//{*}creator") or ""
            if tag(change) == "insertion" and tag(mark) == "change-start":
                self._inserting[key] = author
            elif tag(change) == "deletion":
                deleted = replace(look, change="proposed deletion", author=author)
                yield deleted.span(_plain_text(change))


def _is_tinted(properties: Element) -> bool:
    """A `map` makes a cell's style depend on its value."""
    colour = attribute(properties, "background-color")
    return (
        not (colour in ("", "transparent") or is_white(colour))
        or attribute(properties, "fill") not in ("", "none")
        or bool(attribute(child(properties, "background-image"), "href"))
        or tag(properties) == "map"
    )


def _draws_behind_text(part: Element) -> bool:
    """Only a layout of the pages would tell which text such a picture is behind."""
    shapes = part.iter("{*}graphic-properties")
    return any(attribute(each, "run-through") == "background" for each in shapes) or any(
        map(_is_tinted, part.iter("{*}page-layout-properties", "{*}drawing-page-properties"))
    )


def _plain_text(element: Element) -> str:
    for space in element.iter("{*}s", "{*}tab", "{*}line-break"):
        space.text = " "
    paragraphs = (each for each in element.iter("{*}p", "{*}h"))
    return " ".join("".join(map(str, each.itertext())) for each in paragraphs)


def _comment(annotation: Element) -> TextRun:
    return TextRun(_plain_text(annotation), "comment", annotation.findtext("{*}creator") or "")


def _form_field(mark: Element) -> str:
    given = defaultdict(list)
    for each in mark:
        given[attribute(each, "name")].append(attribute(each, "value"))
    if attribute(mark, "type").endswith("CHECKBOX"):
        return check_box(given["Checkbox_Checked"] == ["true"])
    chosen = integer("".join(given["Dropdown_Selected"]), 0)
    return "".join(given["Dropdown_ListEntry"][chosen : chosen + 1])


def _grouped(element: Element, name: str) -> Iterator[Element]:
    for each in element:
        if tag(each) == name:
            yield each
        elif tag(each) in _GROUPS:
            yield from _grouped(each, name)


def _repeats(element: Element, axis: str, most: int) -> int:
    return min(integer(attribute(element, f"number-{axis}-repeated"), 1), most)


def _if_visible(row_or_column: Element | None, look: Look) -> Look:
    is_hidden = attribute(row_or_column, "visibility") in ("collapse", "filter")
    return replace(look, hidden=True) if is_hidden else look
