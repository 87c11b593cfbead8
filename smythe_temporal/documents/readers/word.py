"""Word files, as they show with all their markup: tracked changes, comments and notes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from smythe_temporal.documents.readers.drawing import equation, figure_blocks
from smythe_temporal.documents.readers.looks import Look, is_white
from smythe_temporal.documents.readers.model import (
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
from smythe_temporal.documents.readers.numbering import Lists, Styles, numbered, spelled
from smythe_temporal.documents.readers.package import (
    Element,
    Package,
    attribute,
    child,
    integer,
    is_on,
    tag,
    value,
)

# Formatting, and the second copy that is kept for old programs.
_NOT_TEXT = {"pPr", "rPr", "sdtPr", "tblPr", "trPr", "tcPr", "sectPr", "Fallback"}
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_DELETIONS, _INSERTIONS = ("del", "moveFrom"), ("ins", "moveTo")
_NOTES = {"footnoteReference": "footnotes", "endnoteReference": "endnotes"}
# Formatting that shows a letter whatever its colour.
_SHOWING = (
    "highlight",
    "outline",
    "shadow",
    "emboss",
    "imprint",
    "textOutline",
    "textFill",
    "glow",
)


def read_word(data: bytes) -> Iterator[Part]:
    """Reads a DOCX file."""
    package = Package(data)
    main = package.main()
    links = sorted(set(package.links(main).values()))
    markup = _WordMarkup(package, dict(links))
    body = package.xml(main)
    edges = [(kind, package.xml(name)) for kind, name in links if kind in ("header", "footer")]
    paper = Look(shaded=any(map(_draws_behind_text, [body, *(part for _, part in edges)])))
    blocks = list(markup.blocks(body, paper))
    yield Region(blocks)
    if not blocks and "image" in dict(links):
        yield Unread("scanned", "It holds only pictures. Save it as PDF, which is read by OCR.")
    margins: list[Region] = []
    for kind, part in edges:
        margin = Region(list(markup.blocks(part, paper)), kind)
        if margin not in margins:  # Each section of a document may repeat the same one.
            margins.append(margin)
    yield from margins
    yield Region(figure_blocks(package, main), "figure")
    yield from package.embedded(main)


class _WordMarkup:
    """Walks a file's text in order, since lists and notes are numbered as they come."""

    def __init__(self, package: Package, parts: dict[str, str]) -> None:
        def part(kind: str) -> Element:
            return package.xml_if_any(parts.get(kind, ""))

        self._styles = Styles(part("styles"))
        self._headings = {
            name for name in self._styles if any(map(_is_heading, self._styles.lineage(name)))
        }
        self._lists = Lists(part("numbering"), self._styles)
        self._notes = {
            (kind, attribute(note, "id")): note
            for kind in ("footnotes", "endnotes", "comments")
            for note in part(kind)
        }
        self._marks: Counter[str] = Counter()
        self._styled: dict[tuple[str, Look], Look] = {}

    def blocks(self, element: Element, look: Look) -> Iterator[Block]:
        for each in element:
            name = tag(each)
            if name == "p":
                yield from self._paragraph(each, look)
            elif name == "tbl":
                styles = self._styles.lineage(value(each, "tblPr/tblStyle"))
                own = _on([*styles, *each.iterfind("{*}tblPr")], look)
                yield Grid([self._row(*row) for row in _within(each, "tr", own)])
            elif name not in _NOT_TEXT:
                yield from self.blocks(each, _tracked(each, look))

    def _row(self, row: Element, look: Look) -> list[Cell | str]:
        for mark in row.iterfind("{*}trPr/*"):
            look = _tracked(mark, look)
        skipped = integer(value(row, "trPr/gridBefore"), 0)
        look = _on(row.iterfind("{*}tblPrEx"), look)
        cells = [
            Cell(list(self.blocks(cell, own)), integer(value(cell, "tcPr/gridSpan"), 1))
            for cell, inherited in _within(row, "tc", look)
            for own in [_on(cell.iterchildren("{*}tcPr"), inherited)]
        ]
        return [Cell([], skipped), *cells] if skipped else [*cells]

    def _paragraph(self, paragraph: Element, look: Look) -> Iterator[Block]:
        """Yields the paragraph, and then the text boxes that are anchored in it."""
        style = value(paragraph, "pPr/pStyle")
        look = _on(paragraph.iterchildren("{*}pPr"), self._in_style(style, look))
        boxes: list[Block] = []
        is_deleted = any(tag(mark) in _DELETIONS for mark in paragraph.iterfind("{*}pPr/{*}rPr/*"))
        label = "" if is_deleted else self._lists.next_label(paragraph)
        if content := numbered(label, list(self._inlines(paragraph, look, boxes))):
            yield Paragraph(content, style in self._headings or _is_heading(paragraph))
        yield from boxes

    def _inlines(self, element: Element, look: Look, boxes: list[Block]) -> Iterator[Inline]:
        for each in element:
            name = tag(each)
            if name in ("t", "delText"):
                yield look.span(each.text or "")
            elif name == "r":
                style = child(each, "rPr")
                own = _formatted(style, self._in_style(value(style, "rStyle"), look))
                yield from self._inlines(each, own, boxes)
            elif name in _SIGNS:
                yield look.span(_SIGNS[name])
            elif name == "sym":
                sign = chr(int(attribute(each, "char") or "FFFD", 16))
                yield replace(look, font=attribute(each, "font")).span(sign)
            elif name == "ffData":
                yield replace(look, font="").span(_form_field(each))
            elif name == "oMath":
                changes = each.iter(*(f"{{*}}{kind}" for kind in _DELETIONS + _INSERTIONS))
                yield equation(each, _tracked(next(changes, each), look))
            elif name in _NOTES or name == "commentReference":
                yield from self._note(each, replace(look, raised=False, font="", white=False))
            elif name == "txbxContent":
                boxes += self.blocks(each, replace(look, raised=False, font="", shaded=True))
            elif name == "rt":  # A guide to pronunciation, set above its word.
                yield from self._inlines(each, replace(look, raised=True), boxes)
            elif name not in _NOT_TEXT:
                yield from self._inlines(each, _tracked(each, look), boxes)

    def _note(self, reference: Element, look: Look) -> Iterator[Inline]:
        kind = _NOTES.get(tag(reference), "comments")
        if (note := self._notes.pop((kind, attribute(reference, "id")), None)) is None:
            return
        if kind == "comments":
            lines = ("".join(t.text or "" for t in p.iter("{*}t")) for p in note.iter("{*}p"))
            yield TextRun(" ".join(lines), "comment", attribute(note, "author"))
        else:
            self._marks[kind] += 1
            mark = spelled(self._marks[kind], "lowerRoman" if kind == "endnotes" else "decimal")
            yield Footnote(mark, list(self.blocks(note, look)))

    def _in_style(self, style: str, look: Look) -> Look:
        if (style, look) not in self._styled:
            own = look
            for each in reversed(self._styles.lineage(style)):
                own = _formatted(child(each, "rPr"), _on([each], own))
            self._styled[style, look] = own
        return self._styled[style, look]


def _within(element: Element, name: str, look: Look) -> Iterator[tuple[Element, Look]]:
    """Yields a table's rows or a row's cells, which may be wrapped in controls and changes."""
    for each in element:
        if tag(each) == name:
            yield each, look
        elif tag(each) not in _NOT_TEXT:
            yield from _within(each, name, _tracked(each, look))


def _tracked(element: Element, look: Look) -> Look:
    if (name := tag(element)) in _DELETIONS:
        return replace(look, change="proposed deletion", author=attribute(element, "author"))
    if name in _INSERTIONS:
        return replace(look, change="proposed insertion", author=attribute(element, "author"))
    return look


def _formatted(properties: Element | None, look: Look) -> Look:
    changes: dict[str, Any] = {}
    for each in properties if properties is not None else ():
        name = tag(each)
        if name == "vanish":
            changes["hidden"] = is_on(each)
        elif name in ("strike", "dstrike"):
            changes["struck"] = changes.get("struck") or is_on(each)
        elif name == "vertAlign":
            changes["raised"] = changes.get("raised") or attribute(each, "val") == "superscript"
        elif name == "position":  # In half points. Converters nudge whole lines by one or two.
            changes["raised"] = changes.get("raised") or integer(attribute(each, "val"), 0) > 4
        elif name == "rFonts" and (
            font := attribute(each, "asciiTheme") or attribute(each, "ascii")
        ):
            changes["font"] = font
        elif name == "color":
            changes["white"] = is_white(attribute(each, "val"))
        elif _shows_white_text(each):
            changes["shaded"] = True
    return replace(look, **changes) if changes else look


def _on(properties: Iterable[Element], look: Look) -> Look:
    """Returns the look of text that stands on whatever shading these properties have."""
    is_tinted = any(_is_tinted(shading) for each in properties for shading in each.iter("{*}shd"))
    return replace(look, shaded=True) if is_tinted else look


def _shows_white_text(formatting: Element) -> bool:
    if (name := tag(formatting)) == "shd":
        return _is_tinted(formatting)
    return name in _SHOWING and attribute(formatting, "val") not in ("none", "white", "0")


def _is_tinted(shading: Element) -> bool:
    has_pattern = attribute(shading, "val") not in ("", "clear", "nil")
    fill = attribute(shading, "fill")
    return has_pattern or not (fill in ("", "auto") or is_white(fill))


def _draws_behind_text(part: Element) -> bool:
    """Only a layout of the pages would tell which text such a picture is behind."""
    return any(
        attribute(each, "behindDoc") in ("1", "true")
        or "z-index:-" in each.get("style", "")
        or (tag(each) == "background" and not is_white(attribute(each, "color")))
        for each in part.iter("{*}anchor", "{*}shape", "{*}rect", "{*}group", "{*}background")
    )


def _form_field(field: Element) -> str:
    """Returns what a check box or a drop-down list shows. A text field shows ordinary runs."""
    if (box := child(field, "checkBox")) is not None:
        checked = child(box, "checked")
        return check_box(is_on(child(box, "default") if checked is None else checked))
    entries = [attribute(each, "val") for each in field.iter("{*}listEntry")]
    chosen = integer(value(field, "ddList/result") or value(field, "ddList/default"), 0)
    return "".join(entries[chosen : chosen + 1])


def _is_heading(paragraph_or_style: Element) -> bool:
    """A style's id is translated into the author's language, but its name is not."""
    if value(paragraph_or_style, "name").lower().startswith(("heading", "title")):
        return True
    return value(paragraph_or_style, "pPr/outlineLvl") not in ("", "9")
