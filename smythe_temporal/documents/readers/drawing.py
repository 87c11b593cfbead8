"""The shapes, charts, diagrams and equations that Word, PowerPoint and Excel files share."""

from collections.abc import Iterator
from dataclasses import replace

from lxml import etree

from smythe_temporal.documents.readers.looks import PLAIN, Look
from smythe_temporal.documents.readers.model import Block, Cell, Grid, Paragraph, TextRun
from smythe_temporal.documents.readers.number_formats import Number, shown
from smythe_temporal.documents.readers.package import (
    Element,
    Package,
    attribute,
    child,
    integer,
    is_on,
    packed,
    tag,
)

_WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
_SHAPES = ("sp", "grpSp", "graphicFrame", "cxnSp")
_TRUE = ("1", "true")


def shape_blocks(element: Element, look: Look = PLAIN) -> Iterator[Block]:
    """Yields the paragraphs and tables of all the shapes within an element."""
    for each in element:
        name = tag(each)
        if name == "p":
            if spans := list(_spans(each, look)):
                yield Paragraph(spans)
        elif name == "tbl":
            rows = each.iterchildren("{*}tr")
            yield Grid([[_cell(cell, look) for cell in row.iterchildren("{*}tc")] for row in rows])
        elif name in _SHAPES and attribute(each.find("*/{*}cNvPr"), "hidden") in _TRUE:
            yield from shape_blocks(each, replace(look, hidden=True))
        elif name != "Fallback":  # That is a second copy, kept for old programs.
            yield from shape_blocks(each, look)


def figure_blocks(package: Package, name: str, look: Look = PLAIN) -> Iterator[Block]:
    """Yields the words and numbers of the charts and SmartArt diagrams that a part links to."""
    for kind, target in sorted(set(package.links(name).values())):
        if kind in ("chart", "diagramData"):
            figure = package.xml(target)
            yield from shape_blocks(figure, look)
            yield Grid([Cell([Paragraph([look.span(t)])]) for t in row] for row in _series(figure))


def equation(math: Element, look: Look) -> TextRun:
    """Returns an equation as LaTeX, since its digits alone would run together into new numbers."""
    import anydoc

    xml = etree.tostring(math, encoding="unicode", with_tail=False)
    file = {
        "word/document.xml": f"<w:document {_WORD}><w:body><w:p>{xml}</w:p></w:body></w:document>"
    }
    blocks = anydoc.to_document(packed(file), "docx").blocks
    texts = [each.text for each in blocks] + [run.text for b in blocks for run in b.content or []]
    return look.span(f" {' '.join(filter(None, texts))} ")


def _cell(cell: Element, look: Look) -> Cell:
    """A cell that another spans is still there, and whatever it holds is covered."""
    covered = cell.get("hMerge") in _TRUE or cell.get("vMerge") in _TRUE
    return Cell(list(shape_blocks(cell, replace(look, hidden=True) if covered else look)))


def _spans(paragraph: Element, look: Look) -> Iterator[TextRun]:
    for run in paragraph:
        name = tag(run)
        if name == "br":
            yield TextRun("\n")
        elif name == "oMath":
            yield equation(run, look)
        elif name in ("r", "fld"):
            yield _span(run.findtext("{*}t") or "", child(run, "rPr"), look)
        elif name not in ("pPr", "endParaRPr", "Fallback"):
            yield from _spans(run, look)


def _span(text: str, style: Element | None, look: Look) -> TextRun:
    if style is None:
        return look.span(text)
    is_symbol = any("\uf000" <= char <= "\uf0ff" for char in text)
    return replace(
        look,
        struck=style.get("strike", "noStrike") != "noStrike",
        raised=style.get("baseline", "0")[:1] not in "0-",
        font=attribute(child(style, "sym" if is_symbol else "latin"), "typeface"),
    ).span(text)


def _series(chart: Element) -> Iterator[list[str]]:
    """Yields each series as a row, under a row of its categories."""
    from_1904, above = is_on(child(chart, "date1904")), None
    for series in chart.iter("{*}ser"):
        name = " ".join(each.text or "" for each in series.iterfind("{*}tx//{*}v"))
        for data in series.iterchildren("{*}cat", "{*}xVal", "{*}val", "{*}yVal"):
            for level in data.findall(".//{*}lvl")[::-1] or [data]:
                points = _points(level, from_1904)
                if tag(data) in ("val", "yVal"):
                    yield [name, *points]
                elif points != above:
                    yield ["", *(above := points)]


def _points(data: Element, from_1904: bool) -> list[str]:
    """A missing point is an empty cell, so that the rest stay under their categories."""
    code = data.findtext(".//{*}formatCode")
    points: dict[int, str | Number] = {}
    for point in data.iter("{*}pt"):
        text = point.findtext("{*}v") or ""
        try:
            given = text if code is None else Number(float(text), point.get("formatCode", code))
        except ValueError:  # An error such as #N/A.
            given = text
        points[integer(point.get("idx"), 0)] = given
    texts = shown((each for each in points.values() if isinstance(each, Number)), from_1904)
    row = (points.get(at, "") for at in range(min(max(points, default=-1), 2**20) + 1))
    return [each if isinstance(each, str) else texts[each] for each in row]
