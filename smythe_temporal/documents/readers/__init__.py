"""Bytes to a Document. Each format's module, with its library, loads on first use."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import PurePosixPath

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.parts import TOO_LARGE, Attachment, PageCount, Part, Unread
from smythe_temporal.spec.documents import Document, Problem, Section

READERS = {
    suffix: reader
    for reader, suffixes in {
        "pdf.read_pdf": ".pdf",
        "word.read_word": ".docx .docm .dotx",
        "slides.read_slides": ".pptx .pptm .ppsx",
        "sheets.read_workbook": ".xlsx .xlsm .xls",
        "delimited.read_delimited": ".csv .tsv",
        "html.read_html": ".html .htm .xhtml",
        "mail.read_mail": ".eml",
        "text.read_markdown": ".md .markdown",
        "text.read_text": ".txt .text .log .rst .json .xml .yaml .yml .ics",
    }.items()
    for suffix in suffixes.split()
}
_ADVICE = {
    suffix: advice
    for advice, suffixes in {
        "Save it as DOCX.": ".doc .rtf .odt .pages",
        "Save it as PPTX.": ".ppt .odp .key",
        "Save it as XLSX.": ".xlsb .ods .numbers",
        "Save it as EML.": ".msg",
        "Unpack it into the folder.": ".zip .7z .rar .tar .gz .tgz",
        "Run OCR on it and save it as PDF.": ".png .jpg .jpeg .tif .tiff .gif .bmp .heic",
    }.items()
    for suffix in suffixes.split()
}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")


def read_document(name: str, data: bytes) -> Document:
    """Never raises: whatever cannot be read becomes one of the document's problems."""
    name = _clean(name)
    sections, problems, pages = [], [], None
    for part in _bounded(_parts(name, data, depth=0)):
        if isinstance(part, PageCount):
            pages = part.pages
        elif isinstance(part, Unread):
            problems.append(_problem(name, part))
        elif part.text.strip():
            update = {"text": _clean(part.text), "place": _clean(part.place)}
            sections.append(part.model_copy(update=update))
    return Document(name=name, size=len(data), pages=pages, sections=sections, problems=problems)


_Flat = Section | Unread | PageCount


def _parts(name: str, data: bytes, depth: int) -> Iterator[_Flat]:
    """Keeps what was read before a failure."""
    said = False
    try:
        for part in _open(name, data, depth):
            said = said or _says_something(part)
            yield from _attached(part, depth + 1) if isinstance(part, Attachment) else [part]
        if not said:
            yield Unread("empty", "It holds no text. If it holds pictures of text, run OCR on it.")
    except Unread as unread:
        yield unread
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        cause = str(error)[:200] or type(error).__name__
        yield Unread("damaged", f"It is damaged or misnamed ({cause}). Ask for a new copy.")


def _open(name: str, data: bytes, depth: int) -> Iterator[Part]:
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in READERS:
        advice = _ADVICE.get(suffix, "Save it as PDF or, if it is text, name it .txt.")
        raise Unread("unknown", f"Its format ({suffix or 'no extension'}) is not read. {advice}")
    if len(data) > limits.MAX_FILE_BYTES:
        raise Unread("limit", TOO_LARGE)
    if depth > limits.MAX_NESTING:
        raise Unread("limit", f"It is attached over {limits.MAX_NESTING} deep. Save it as a file.")
    if not data:
        raise Unread("empty", "It is an empty file. Ask for a new copy.")
    module, function = READERS[suffix].split(".")
    yield from getattr(import_module(f"{__name__}.{module}"), function)(data)


def _says_something(part: Part) -> bool:
    return bool(part.text.strip()) if isinstance(part, Section) else not isinstance(part, PageCount)


def _attached(attachment: Attachment, depth: int) -> Iterator[_Flat]:
    """Its pages are not the carrier's, so they live on in the place only."""
    for part in _parts(attachment.name, attachment.data, depth):
        if isinstance(part, PageCount):
            continue
        place = f"attachment {attachment.name[-80:]}, {part.place}".removesuffix(", ")
        if isinstance(part, Section):
            yield part.model_copy(update={"place": place, "page": None})
        else:
            yield Unread(part.kind, part.reason, place)


def _bounded(parts: Iterator[_Flat]) -> Iterator[_Flat]:
    left = limits.MAX_CHARS
    for part in parts:
        if isinstance(part, Section) and (left := left - len(part.text)) < 0:
            # Cut at a space, or the start of a number would pass for the number.
            kept = part.text[:left].rpartition(" ")[0]
            yield part.model_copy(update={"text": kept, "header": 0, "footer": 0})
            reason = f"Text after the first {limits.MAX_CHARS:,} characters was not read. Split it."
            yield Unread("limit", reason, part.place, part.page)
            return
        yield part


def _problem(name: str, unread: Unread) -> Problem:
    reason, place = _clean(unread.reason), _clean(unread.place)
    return Problem(file=name, kind=unread.kind, reason=reason, page=unread.page, place=place)


def _clean(text: str) -> str:
    """JSON cannot carry a lone surrogate, nor SQLite's text functions a NUL."""
    return _CONTROL.sub(" ", text)
