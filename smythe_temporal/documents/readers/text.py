"""Plain text and Markdown, kept as they were written."""

from collections.abc import Iterator

from smythe_temporal.documents.readers.parts import PageCount, Part, decode, under_headings
from smythe_temporal.documents.readers.running import paginate
from smythe_temporal.documents.spec import Section


def read_text(data: bytes) -> Iterator[Part]:
    """Form feeds, as in old filings and the output of pdftotext, make pages."""
    text = decode(data).rstrip()
    if "\f" in text:
        pages = text.split("\f")
        yield PageCount(len(pages))
        yield from paginate(pages)
    else:
        yield Section(text=text, unit="line")


def read_markdown(data: bytes) -> Iterator[Part]:
    from markdown_it import MarkdownIt

    text = decode(data).rstrip()
    tokens = MarkdownIt().disable("inline").parse(text)
    headings = {token.map[0] for token in tokens if token.type == "heading_open" and token.map}
    lines = ((line, number in headings) for number, line in enumerate(text.split("\n")))
    for section in under_headings(lines):
        yield section.model_copy(update={"place": section.place.strip("# ")})
