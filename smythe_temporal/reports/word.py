"""The report as a Word document, with its citations as footnotes.

It is drawn from the HTML that the page shows, so both treat a model's text alike.
"""

import re
from base64 import b64decode
from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

import docx
import lxml.html
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import XmlPart
from docx.oxml import OxmlElement
from docx.oxml.ns import nsmap, qn
from docx.shared import Inches, Pt, RGBColor
from docx.text.paragraph import Paragraph
from PIL import Image

from smythe_temporal.client.quotes import PLACEHOLDER, Source, visible
from smythe_temporal.reports import words
from smythe_temporal.reports.page import templates
from smythe_temporal.reports.record import Report

_RED = RGBColor(0xB0, 0x1E, 0x1E)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_INLINE = {"a", "b", "br", "code", "del", "em", "ins", "mark", "q", "s", "small", "span", "strong"}
_LOOKS = {"b": "bold", "strong": "bold", "em": "italic", "s": "strike", "del": "strike"}
_STYLES = {"blockquote": "Quote", "pre": "Code", "figcaption": "Caption"}
_DEEPEST_LIST = 3


class _Place(NamedTuple):
    """Where the next paragraph goes, and how it looks."""

    parent: Any
    """The document, or a table's cell."""
    style: str | None = None
    looks: frozenset[str] = frozenset()
    depth: int = 0
    """How many lists it is in."""


def as_word(report: Report) -> bytes:
    """Returns the report as a DOCX file."""
    html = templates().get_template("word.html").render(report=report)
    title, run = words.title(report.run.name or report.goal) or report.run.id, report.run
    writer = _Writer(report.citations)
    document = writer.document
    document.add_heading(_clean(title), 0)
    status = run.status.replace("_", " ")
    about = f"Run {run.id}: {status}. Written {words.moment(report.written_at)}."
    document.add_paragraph(_clean(about), "Subtitle")
    parser = lxml.html.HTMLParser(huge_tree=True)
    writer.blocks(lxml.html.fromstring(_clean(html), parser=parser), _Place(document))
    facts = document.core_properties
    facts.title, facts.author, facts.comments = _clean(title), "smythe-temporal", ""
    facts.created = facts.modified = report.written_at
    document.save(file := BytesIO())
    return file.getvalue()


class _Writer:
    """Turns elements of HTML into paragraphs, lists, tables and footnotes."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.document, self._sources = _blank(), sources
        # python-docx looks a style's name up anew each time, which is most of a long table's time.
        self._style_ids = {style.name: style.style_id for style in self.document.styles}
        self._footnotes = _add_footnotes(self.document)
        self._top_heading = 2
        self._numbered: tuple[str, int | None] | None = None
        """The style and numbering of a list item whose first paragraph is yet to come."""

    def blocks(self, element: Any, place: _Place) -> None:
        """Writes what an element holds. Text between blocks makes paragraphs of its own."""
        paragraph = None
        for part in element.xpath("node()"):
            if not isinstance(part, str) and part.tag not in _INLINE:
                self._block(part, place)
                paragraph = None
            elif paragraph or not isinstance(part, str) or part.strip():
                paragraph = paragraph or self._paragraph(place)
                self._inline(part, paragraph, place)

    def _block(self, element: Any, place: _Place) -> None:
        tag = element.tag
        if tag == "table":
            self._table(element, place)
        elif tag in ("ul", "ol"):
            self._list(element, place)
        elif tag == "img":
            self._picture(element.get("src"), place)
        elif tag == "article":  # a memo's largest heading is of the first level, however written
            levels = (int(each.tag[1]) for each in element.iter("h3", "h4", "h5", "h6"))
            self._top_heading = min(levels, default=2)
            self.blocks(element, place)
            self._top_heading = 2
        elif re.fullmatch("h[2-6]", tag):
            level = int(tag[1]) - self._top_heading + 1
            self.blocks(element, place._replace(style=f"Heading {level}"))
        elif tag == "dt":
            self.blocks(element, place._replace(looks=place.looks | {"bold"}))
        else:
            style = "Warning" if "notice" in element.classes else _STYLES.get(tag, place.style)
            self.blocks(element, place._replace(style=style))

    def _paragraph(self, place: _Place) -> Any:
        (style, numbering), self._numbered = self._numbered or (place.style, None), None
        paragraph = place.parent.add_paragraph()
        paragraph._p.style = style and self._style_ids[style]
        if numbering:
            paragraph._p.get_or_add_pPr().get_or_add_numPr().get_or_add_numId().val = numbering
        if "right" in place.looks:
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        return paragraph

    def _inline(self, part: Any, paragraph: Paragraph, place: _Place) -> None:
        if isinstance(part, str):
            text = part if place.style == "Code" else re.sub(r"[ \t\n]+", " ", part)
            self._text(text if paragraph.text[-1:].strip() else text.lstrip(" "), paragraph, place)
        elif part.tag == "br":
            paragraph.add_run().add_break()
        else:
            look = "doubted" if part.tag == "mark" else _LOOKS.get(part.tag, part.tag)
            for inner in part.xpath("node()"):
                self._inline(inner, paragraph, place._replace(looks=place.looks | {look}))

    def _text(self, text: str, paragraph: Paragraph, place: _Place) -> None:
        pieces = PLACEHOLDER.split(text)
        for before, number in zip(pieces[::2], [*pieces[1::2], None], strict=True):
            run = paragraph.add_run(before.rstrip(" ") if number else before)
            for look in place.looks & {"bold", "italic", "strike"}:
                setattr(run.font, look, True)
            if "code" in place.looks:
                run.font.name = "Consolas"
            if "doubted" in place.looks:
                run.font.color.rgb = _RED
            if number:
                self._cite(self._sources[int(number) - 1], paragraph)

    def _cite(self, source: Source, paragraph: Paragraph) -> None:
        quote = " ".join(visible(source.quote).split())
        # With no claim before it, it is the claim.
        if source.is_a_quotation or paragraph.text.rstrip()[-1:] in ("", ":"):
            paragraph.add_run(_clean(f"{' ' * bool(paragraph.text)}“{quote}”"))
        if not source.verified:  # a footnote alone would let the claim pass for a sourced one
            paragraph.add_run(" [UNVERIFIED]").font.color.rgb = _RED
        note = _footnote(self._footnotes, self.document)
        note._p.style = self._style_ids["footnote text"]
        self._mark(paragraph, "w:footnoteReference", {qn("w:id"): note._p.getparent().get(_ID)})
        self._mark(note, "w:footnoteRef", {})
        where = f"{words.place(source)}: " if source.file else ""
        note.add_run(_clean(f" {visible(where)}“{quote}”"))
        if not source.verified:
            note.add_run(_clean(f" Unverified. {source.reason}")).font.color.rgb = _RED

    def _mark(self, paragraph: Paragraph, tag: str, attributes: dict[str, str]) -> None:
        follows_one = paragraph._p.xpath("w:r[w:t or w:footnoteReference][last()][not(w:t)]")
        for content in [",", None] if follows_one else [None]:  # or 1 and 2 would read as 12
            run = paragraph.add_run(content)
            run._r.style = self._style_ids["footnote reference"]
        run._r.append(OxmlElement(tag, attributes))

    def _list(self, element: Any, place: _Place) -> None:
        depth = min(place.depth + 1, _DEEPEST_LIST)
        suffix = f" {depth}" if depth > 1 else ""
        is_numbered = element.tag == "ol"
        style = f"List {'Number' if is_numbered else 'Bullet'}{suffix}"
        numbering = self._restarted(style, int(element.get("start", 1))) if is_numbered else None
        for item in element:
            self._numbered = style, numbering
            self.blocks(item, place._replace(style=f"List Continue{suffix}", depth=depth))
            if self._numbered:  # an empty item keeps its number
                self._paragraph(place)

    def _restarted(self, style: str, start: int) -> int:
        """A numbering of its own, since lists that share a style would count on from each other."""
        numberings = self.document.part.numbering_part.element
        shared = numberings.num_having_numId(
            self.document.styles[style].element.pPr.numPr.numId.val
        )
        own = numberings.add_num(shared.abstractNumId.val)
        own.add_lvlOverride(ilvl=0).add_startOverride(start)
        return int(own.numId)

    def _table(self, element: Any, place: _Place) -> None:
        if self._numbered:
            self._paragraph(place)
        rows = element.xpath("tr | */tr")
        table = place.parent.add_table(0, max(map(len, rows), default=1))
        table._tbl.tblStyle_val = self._style_ids["Table Grid"]
        for source in rows:
            row = table.add_row()
            if source.getparent().tag == "thead":  # it is repeated on each page
                row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
            for content, cell in zip(source, row.cells, strict=False):
                looks = {"bold"} if content.tag == "th" else set()
                looks |= {"right"} & set(content.classes)
                self.blocks(content, _Place(cell, "Table Text", frozenset(looks)))
                if cell.paragraphs[1:]:  # a cell starts with an empty one
                    cell._tc.remove(cell.paragraphs[0]._p)
        self._paragraph(_Place(place.parent, "Table Text"))  # or the next table would join it

    def _picture(self, url: str, place: _Place) -> None:
        """As a PNG, since Word does not show every type that a model makes."""
        try:
            image = Image.open(BytesIO(b64decode(url.partition(",")[2])))
            image.convert("RGBA").save(file := BytesIO(), "PNG")
        except OSError:
            self._paragraph(place).add_run("[An image that could not be read]")
            return
        scale = min(1 / 96, 6 / image.width, 8 / image.height)
        self._paragraph(place).add_run().add_picture(file, Inches(image.width * scale))


_ID = qn("w:id")


def _blank() -> Any:
    """An empty document with the styles that a report uses, and numbered pages."""
    document = docx.Document()
    section = document.sections[0]
    section.left_margin = section.right_margin = Inches(1)

    def style(name: str, kind: WD_STYLE_TYPE = WD_STYLE_TYPE.PARAGRAPH) -> Any:
        added = document.styles.add_style(name, kind, builtin=name.islower())
        added.base_style = document.styles["Normal"] if kind == WD_STYLE_TYPE.PARAGRAPH else None
        return added

    document.styles["Normal"].font.name = "Calibri"
    document.styles["Title"].font.size = Pt(20)
    style("footnote reference", WD_STYLE_TYPE.CHARACTER).font.superscript = True
    for name, size in (("footnote text", 9), ("Table Text", 10), ("Code", 9)):
        small = style(name)
        small.font.size, small.paragraph_format.space_after = Pt(size), Pt(2)
        small.paragraph_format.line_spacing = 1
    document.styles["Code"].font.name = "Consolas"
    warning = style("Warning").font
    warning.bold, warning.color.rgb = True, _RED
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    footer._p.append(OxmlElement("w:fldSimple", {qn("w:instr"): "PAGE"}))
    return document


def _add_footnotes(document: Any) -> Any:
    """Adds the part that holds footnotes, which python-docx lacks, and returns its element."""
    footnotes: Any = OxmlElement("w:footnotes", nsdecls={"w": nsmap["w"]})
    for kind in ("separator", "continuationSeparator"):  # Word expects these two first
        line = _footnote(footnotes, document)
        line._p.getparent().set(qn("w:type"), kind)
        line.add_run()._r.append(OxmlElement(f"w:{kind}"))
    name, package = PackURI("/word/footnotes.xml"), document.part.package
    part = XmlPart(name, CONTENT_TYPE.WML_FOOTNOTES, footnotes, package)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    return footnotes


def _footnote(footnotes: Any, document: Any) -> Any:
    last = next(reversed(footnotes), None)
    note = OxmlElement("w:footnote", {_ID: str(-1 if last is None else int(last.get(_ID)) + 1)})
    paragraph: Any = OxmlElement("w:p")
    note.append(paragraph)
    footnotes.append(note)
    return Paragraph(paragraph, document)


def _clean(text: str) -> str:
    """XML has no way to hold these, and a form feed is common in documents."""
    return _NOT_XML.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)
