"""Word files, as they read with every tracked change accepted."""

from collections.abc import Iterator

from lxml import etree

from smythe_temporal.documents.readers import office
from smythe_temporal.documents.readers.numbering import write_numbers
from smythe_temporal.documents.readers.office import Element, Package, attribute, value
from smythe_temporal.documents.readers.parts import Part, under_headings
from smythe_temporal.documents.spec import Section


def read_word(data: bytes) -> Iterator[Part]:
    package = Package(data)
    main = package.main()
    links = sorted(set(package.links(main).values()))
    body, parts = package.xml(main), dict(links)
    styles = package.xml(parts["styles"]) if "styles" in parts else etree.Element("styles")
    if parts.get("numbering", "").lower() in package.names:
        write_numbers(body, package.xml(parts["numbering"]), styles)
    headings, blocks = _heading_styles(styles), office.blocks(body)
    yield from under_headings((line, _is_heading(each, headings)) for line, each in blocks if line)
    # Each section of a document may repeat the same header.
    yield from dict.fromkeys(side for link in links for side in _beside_body(package, *link))
    for link in links:
        yield from office.embedded(*link)


def _heading_styles(styles: Element) -> set[str]:
    """A style's id is translated into the author's language, but its name is not."""
    return {
        attribute(style, "styleId")
        for style in styles.iter("{*}style")
        if value(style, "name").lower().startswith(("heading", "title")) or _in_outline(style)
    }


def _is_heading(block: Element, styles: set[str]) -> bool:
    return value(block, "pPr/pStyle") in styles or _in_outline(block)


def _in_outline(element: Element) -> bool:
    return value(element, "pPr/outlineLvl") not in ("", "9")


def _beside_body(package: Package, kind: str, name: str) -> Iterator[Section]:
    if kind in ("header", "footer"):
        yield Section(text="\n".join(office.lines(package.xml(name))), place=kind)
    elif kind in ("footnotes", "endnotes", "comments"):
        notes = (n for n in package.xml(name) if attribute(n, "type") in ("", "normal"))
        for number, note in enumerate(notes, start=1):
            yield Section(text="\n".join(office.lines(note)), place=f"{kind[:-1]} {number}")
    elif figures := package.figures(kind, name):
        yield Section(text="\n".join(figures), place="figure")
