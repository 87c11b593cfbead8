"""PowerPoint files. A slide counts as a page, with its notes and comments."""

from collections.abc import Iterator
from dataclasses import replace

from smythe_temporal.documents.readers import office
from smythe_temporal.documents.readers.office import Element, Package
from smythe_temporal.documents.readers.parts import PageCount, Part, Unread
from smythe_temporal.documents.spec import Section


def read_slides(data: bytes) -> Iterator[Part]:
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
    place = f"slide {number}"
    slide, links = package.xml(name), package.links(name).values()
    lines = [*office.lines(slide), *(line for link in links for line in package.figures(*link))]
    yield Section(text="\n".join(lines), page=number, place=place)
    if not lines and slide.find(".//{*}pic") is not None:
        yield Unread("scanned", "The slide holds only pictures. Run OCR on it.", place, number)
    for kind, target in links:
        if kind == "notesSlide":
            yield Section(text=_notes(package.xml(target)), page=number, place=f"{place}, notes")
        elif kind == "comments":
            text = _comments(package.xml(target))
            yield Section(text=text, page=number, place=f"{place}, comments")
        for unread in office.embedded(kind, target):
            yield replace(unread, place=place, page=number)


def _notes(page: Element) -> str:
    shapes = (
        shape
        for shape in page.iter("{*}sp")
        if office.attribute(shape.find(".//{*}ph"), "type") != "sldNum"
    )
    return "\n".join(line for shape in shapes for line in office.lines(shape))


def _comments(part: Element) -> str:
    """Comments from before 2021 hold plain text, and later ones paragraphs."""
    return "\n".join([*(each.text or "" for each in part.iter("{*}text")), *office.lines(part)])
