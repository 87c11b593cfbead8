"""What a reader yields, and the helpers that all formats share."""

import re
from collections.abc import Iterable, Iterator

from smythe_temporal.documents.readers import model
from smythe_temporal.documents.readers.model import LOCKED as LOCKED
from smythe_temporal.documents.readers.model import TOO_LARGE as TOO_LARGE
from smythe_temporal.documents.readers.model import Attachment as Attachment
from smythe_temporal.documents.readers.model import PageCount as PageCount
from smythe_temporal.documents.readers.model import Unread as Unread
from smythe_temporal.documents.spec import Section

# Flattened, the footnote mark in "$5¹" would read as "$51".
SUPERSCRIPT = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")


Part = Section | model.Part


def decode(data: bytes, declared: str | None = None) -> str:
    import chardet

    era, whole = chardet.EncodingEra.MODERN_WEB, len(data) + 1
    encoding = declared or chardet.detect(data, encoding_era=era, max_bytes=whole)["encoding"]
    if encoding is None:
        raise Unread("damaged", "It does not hold text. Check its extension, or save it as UTF-8.")
    text = _TERMINAL_COLOUR.sub("", data.decode(encoding, errors="replace"))
    return re.sub(r"\r\n?", "\n", text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def table_row(cells: Iterable[str]) -> str:
    """Empty cells keep their bar, so that values stay under their headings."""
    row = [one_line(cell) for cell in cells]
    while row and not row[-1]:
        row.pop()
    return " | ".join(row)


def under_headings(lines: Iterable[tuple[str, bool]]) -> Iterator[Section]:
    """Groups (line, is it a heading) pairs. A run of headings stays with the text below it."""
    place, has_body = "", False
    held: list[str] = []
    for line, is_heading in lines:
        if is_heading and line.strip():
            if has_body:
                yield Section(text="\n".join(held), place=place)
                held, has_body = [], False
            place = one_line(line)[:80]
        elif line.strip():
            has_body = True
        held.append(line)
    yield Section(text="\n".join(held), place=place)
