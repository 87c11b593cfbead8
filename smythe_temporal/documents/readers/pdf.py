"""PDF, through PDFium."""

import re
import threading
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.model import (
    LOCKED,
    Attachment,
    Page,
    PageCount,
    Paragraph,
    Part,
    Unread,
)

# PDFium is not thread-safe, even across documents. Its objects are also closed under this lock,
# since the garbage collector would close them from any thread.
_PDFIUM = threading.Lock()
_STAMP_CHARS = 200
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")


def read_pdf(data: bytes) -> list[Part]:
    with _PDFIUM, closing(_open(data)) as pdf:
        texts, unread = _pages(pdf)
        pages = [Page([Paragraph(text)], number) for number, text in enumerate(texts, start=1)]
        return [PageCount(len(pdf)), *pages, *unread, *_attachments(pdf)]


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unread("locked", LOCKED) from error
        raise


def _pages(pdf: pdfium.PdfDocument) -> tuple[list[str], list[Unread]]:
    texts, unread, chars = [], [], 0
    for number in range(1, min(len(pdf), limits.MAX_PAGES) + 1):
        text, problem = _page(pdf, number - 1)
        texts.append(text)
        if problem:
            unread.append(Unread(problem.kind, problem.reason, f"p.{number}", number))
        if (chars := chars + len(text)) > limits.MAX_CHARS:
            break
    unread = _merge(unread)
    if len(pdf) > limits.MAX_PAGES:
        reason = f"Only the first {limits.MAX_PAGES:,} pages are read. Split it."
        first = limits.MAX_PAGES + 1
        unread.append(Unread("limit", reason, f"pp.{first}-{len(pdf)}", first))
    return texts, unread


def _page(pdf: pdfium.PdfDocument, index: int) -> tuple[str, Unread | None]:
    try:
        with closing(_load(pdf, index)) as page, closing(page.get_textpage()) as layer:
            text = layer.get_text_range()
            scanned = _is_scanned(page, text.strip())
    except pdfium.PdfiumError:
        return "", Unread("damaged", "The page is damaged. Ask for a new copy.")
    # PDFium joins a hyphenated line to the next and leaves one of these for the hyphen.
    text = re.sub(r"[\ufffe\x02](?:\r\n)?", "-\n", text).replace("\r\n", "\n")
    if len(_UNMAPPED.findall(text)) > max(len(text) / 3, 20):
        return "", Unread("damaged", "Its font does not map to letters. Run OCR on it.")
    if scanned:
        return text, Unread("scanned", "It is a scanned image with no text layer. Run OCR on it.")
    return text, None


def _load(pdf: pdfium.PdfDocument, index: int) -> pdfium.PdfPage:
    """Filled-in fields and typed-on text join the text layer only once they are flattened."""
    page = pdf[index]
    kinds = {_annotation_kind(page, each) for each in range(raw.FPDFPage_GetAnnotCount(page))}
    if not kinds & {raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT}:
        return page
    with closing(page):
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    return pdf[index]


def _annotation_kind(page: pdfium.PdfPage, index: int) -> int:
    annotation = raw.FPDFPage_GetAnnot(page, index)
    kind: int = raw.FPDFAnnot_GetSubtype(annotation)
    raw.FPDFPage_CloseAnnot(annotation)
    return kind


def _is_scanned(page: pdfium.PdfPage, text: str) -> bool:
    """A scan often bears a little real text: a stamp, a page number, a watermark."""
    if len(text) > _STAMP_CHARS:
        return False
    images = list(page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]))
    if not text:
        return bool(images) or raw.FPDFPage_CountObjects(page) > 20  # Letters drawn as outlines.
    boxes = (image.get_bounds() for image in images)
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered > page.get_width() * page.get_height() / 2)


def _merge(pages: list[Unread]) -> list[Unread]:
    """One problem for a run of pages, so that a long scan does not flood the coverage list."""
    runs: list[Unread] = []
    last = 0
    for page in pages:
        if runs and page.reason == runs[-1].reason and page.page == last + 1:
            runs[-1].place = f"pp.{runs[-1].page}-{page.page}"
        else:
            runs.append(page)
        last = page.page or 0
    return runs


def _attachments(pdf: pdfium.PdfDocument) -> Iterator[Part]:
    left = limits.MAX_FILE_BYTES
    for index in range(pdf.count_attachments()):
        attachment = pdf.get_attachment(index)
        place = f"attachment {attachment.get_name()}"
        try:
            data = attachment.get_data()
        except pdfium.PdfiumError:
            yield Unread("damaged", "It cannot be unpacked. Ask for it as a file.", place)
            continue
        if (left := left - len(data)) < 0:
            yield Unread("limit", "The attachments from here on are too large. Save them.", place)
            return
        yield Attachment(attachment.get_name(), bytes(data))
