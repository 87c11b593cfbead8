"""PowerPoint files. A slide counts as a page, with its notes and comments."""

from collections.abc import Iterator
from dataclasses import replace

from smythe_temporal.documents.readers.drawing import figure_blocks, shape_blocks
from smythe_temporal.documents.readers.looks import Look
from smythe_temporal.documents.readers.model import (
    Block,
    PageCount,
    Paragraph,
    Part,
    Region,
    Unread,
)
from smythe_temporal.documents.readers.package import Element, Package, attribute


def read_slides(data: bytes) -> Iterator[Part]:
    """Reads a PPTX file."""
    package = Package(data)
    main = package.main()
    links = package.links(main)
    slides = package.xml(main).findall("{*}sldIdLst/{*}sldId")
    yield PageCount(len(slides))
    for number, slide in enumerate(slides, start=1):
        try:
            link = next(str(value) for key, value in slide.items() if str(key).endswith("}id"))
            yield from _slide(package, links[link][1], number)
        except (KeyError, SyntaxError):  # A missing part, or lxml's error for a broken one.
            reason = "The slide is damaged. Ask for a new copy."
            yield Unread("damaged", reason, f"slide {number}", number)


def _slide(package: Package, name: str, number: int) -> Iterator[Part]:
    place, slide = f"slide {number}", package.xml(name)
    look = Look(hidden=slide.get("show") in ("0", "false"))
    blocks = [*shape_blocks(slide, look), *figure_blocks(package, name, look)]
    yield Region(blocks, place, number)
    if not blocks and slide.find(".//{*}pic") is not None:
        reason = "The slide holds only pictures. Save it as PDF, which is read by OCR."
        yield Unread("scanned", reason, place, number)
    for kind, target in package.links(name).values():
        if kind == "notesSlide":
            yield Region(list(_notes(package.xml(target), look)), f"{place}, notes", number)
        elif kind == "comments":
            yield Region(_comments(package.xml(target)), f"{place}, comments", number)
    for part in package.embedded(name, place):
        yield replace(part, page=number) if isinstance(part, Unread) else part


def _notes(page: Element, look: Look) -> Iterator[Block]:
    for shape in page.iter("{*}sp"):
        if attribute(shape.find(".//{*}ph"), "type") != "sldNum":
            yield from shape_blocks(shape, look)


def _comments(part: Element) -> list[Block]:
    """Comments from before 2021 hold plain text, and later ones paragraphs."""
    look = Look(change="comment")
    plain = (Paragraph([look.span(each.text or "")]) for each in part.iter("{*}text"))
    return [*plain, *shape_blocks(part, look)]
