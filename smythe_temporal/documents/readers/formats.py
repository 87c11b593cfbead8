"""Which reader a file gets. Each reader's module, with its library, loads on first use."""

import re
from importlib import import_module
from io import BytesIO

from smythe_temporal.documents.readers.model import LOCKED, Reader, Unread

READERS = {
    suffix: reader
    for reader, suffixes in {
        "pdf.read_pdf": ".pdf",
        "images.read_image": ".png .jpg .jpeg .tif .tiff",
        "word.read_word": ".docx .docm .dotx",
        "old_word.read_old_word": ".doc",
        "rtf.read_rtf": ".rtf",
        "slides.read_slides": ".pptx .pptm .ppsx",
        "sheets.read_workbook": ".xlsx .xlsm .xltx",
        "sheets.read_old_workbook": ".xls",
        "opendocument.read_opendocument": ".odt .ods",
        "delimited.read_delimited": ".csv .tsv",
        "html.read_html": ".html .htm .xhtml",
        "mail.read_mail": ".eml .mht .mhtml",
        "outlook.read_outlook": ".msg",
        "text.read_markdown": ".md .markdown",
        "text.read_text": ".txt .text .log .rst .json .xml .yaml .yml .ics",
    }.items()
    for suffix in suffixes.split()
}
"""The module and the function that read each suffix."""

_ADVICE = {
    suffix: advice
    for advice, suffixes in {
        "Save it as DOCX.": ".pages",
        "Save it as PPTX.": ".ppt .odp .key",
        "Save it as XLSX.": ".xlsb .numbers",
        "Save it as PNG or PDF.": ".gif .bmp .heic .webp",
        "Unpack it into the folder.": ".zip .7z .rar .tar .gz .tgz",
    }.items()
    for suffix in suffixes.split()
}
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SIGNATURES = {
    b"%PDF-": ".pdf",
    b"{\\rtf": ".rtf",
    b"\x89PNG\r\n": ".png",
    b"\xff\xd8\xff": ".jpg",
    b"II*\0": ".tif",
    b"MM\0*": ".tif",
}
_STREAMS = {
    "WordDocument": ".doc",
    "Workbook": ".xls",
    "Book": ".xls",
    "PowerPoint Document": ".ppt",
    "__properties_version1.0": ".msg",
}
# Programs export text under these names so that Office opens it.
_EXPORTS = {".doc": ".txt", ".rtf": ".txt", ".xls": ".csv", ".msg": ".eml"}
_EXPORTED_MARKUP = {
    ".rtf": re.compile(rb"\s*\{\\rtf"),
    ".mht": re.compile(rb"MIME-Version:", re.IGNORECASE),
    ".html": re.compile(rb"\s*(?:<\?xml[^<>]*>\s*)?<(?!\?|\w*:?Workbook)"),
    ".xml": re.compile(rb"\s*<"),
}


def reader_for(suffix: str, data: bytes) -> Reader:
    """Returns the reader for what a file is, which its bytes tell better than its name."""
    suffix = _real_suffix(suffix, data)
    if suffix not in READERS:
        advice = _ADVICE.get(suffix, "Save it as PDF or, if it is text, name it .txt.")
        raise Unread("unknown", f"Its format ({suffix or 'no extension'}) is not read. {advice}")
    module, function = READERS[suffix].split(".")
    reader: Reader = getattr(import_module(f"{__package__}.{module}"), function)
    return reader


def is_printed(name: str, data: bytes) -> bool:
    """Whether a file is a PDF or a picture, whose pages can be shown."""
    signed = (each for start, each in _SIGNATURES.items() if data.startswith(start))
    return next(signed, name[-4:].lower()) in (".pdf", ".png", ".jpg", ".tif")


def _real_suffix(suffix: str, data: bytes) -> str:
    if data.startswith(_ZIP):
        import anydoc

        # One that is damaged is left to the reader of its name, which says how.
        kind = anydoc.format_from_bytes(data)
        return f".{kind}" if kind else suffix
    if data.startswith(_OLE):
        return _compound_suffix(data) or suffix
    if found := next((each for start, each in _SIGNATURES.items() if data.startswith(start)), None):
        return found
    if suffix in _EXPORTS:
        start = data[:1000].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        markup = (each for each, pattern in _EXPORTED_MARKUP.items() if pattern.match(start))
        return next(markup, _EXPORTS[suffix])
    return suffix


def _compound_suffix(data: bytes) -> str | None:
    from olefile import OleFileIO  # type: ignore[import-untyped]

    with OleFileIO(BytesIO(data)) as file:
        if file.exists("EncryptedPackage"):
            raise Unread("locked", LOCKED)
        return next((suffix for stream, suffix in _STREAMS.items() if file.exists(stream)), None)
