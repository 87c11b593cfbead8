"""PDF, through PDFium."""

import ctypes
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from PIL.Image import Image
from pypdfium2 import raw

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers import layout
from smythe_temporal.documents.readers.layout import Box, Line, Word
from smythe_temporal.documents.readers.model import (
    LOCKED,
    Attachment,
    Page,
    Paragraph,
    Part,
    TextRun,
    Unread,
    check_box,
)
from smythe_temporal.documents.readers.pages import OCR_DPI, OCR_PIXELS, counted, merged
from smythe_temporal.documents.readers.pdf_page import PrintedPage

# PDFium is not thread-safe, even across documents. Its objects are also closed under this lock,
# since the garbage collector would close them from any thread.
_PDFIUM = threading.Lock()
_XFA = "It is a dynamic form, which only Adobe's viewers show. Print it to PDF from one."
_PICTURED = 0.2
"""The share of a page from which its pictures are read."""
_OUTLINES = 20
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOSEN = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_SAID = (b"Contents", b"T")
_DRAWN = (raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_WATERMARK, raw.FPDF_ANNOT_SQUARE)
_NO_COMMENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)


def read_pdf(data: bytes) -> list[Part]:
    """Reads the typed text of each page, and says which pages need OCR as well."""
    with _opened(data) as pdf:
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            return [Unread("unknown", _XFA), *_attachments(pdf)]
        return [*_pages(pdf), *_attachments(pdf)]


def draw_page(data: bytes, number: int) -> Image:
    """Returns a page for OCR, without the text that `read_pdf` has read from it."""
    with _opened(data) as pdf, _loaded(pdf, number) as (page, printed, _):
        if not printed.is_garbled:
            printed.hide_text()
        scale = min(OCR_DPI / 72, OCR_PIXELS / max(page.get_size()))
        with closing(page.render(scale, grayscale=True, draw_annots=False)) as bitmap:
            picture: Image = bitmap.to_pil().copy()
        return picture


def show_page(
    data: bytes, number: int, pixels: int
) -> tuple[Image, int, list[tuple[str, Box | None]]]:
    """Returns a page as a viewer shows it, the turns that make it read across, and its letters.

    The letters are in the order of `read_pdf`'s text. Each that shows has its left, top, right
    and bottom, as shares of the picture.
    """
    with _opened(data) as pdf, _loaded(pdf, number) as (page, printed, added):
        turns = (printed.turns - page.get_rotation() // 90) % 4
        boxes = printed.letter_boxes()
        letters = [
            letter
            for line in _lines(printed, added)
            for word in line
            for letter in (
                [(word.text, word.box)] if isinstance(word, _Value) else printed.spell(word, boxes)
            )
        ]
    # Reading it has hidden its annotations.
    with (
        _opened(data) as pdf,
        closing(pdf[number - 1]) as page,
        closing(page.render(pixels / max(page.get_size()))) as bitmap,
    ):
        picture: Image = bitmap.to_pil().convert("RGB")
        to_pixel = bitmap.get_posconv(page).to_bitmap

        def shares(box: Box) -> Box:
            across, down = zip(to_pixel(*box[:2]), to_pixel(*box[2:]), strict=True)
            return _around([x / picture.width for x in across], [y / picture.height for y in down])

        return picture, turns, [(text, box and shares(box)) for text, box in letters]


@contextmanager
def _opened(data: bytes) -> Iterator[pdfium.PdfDocument]:
    with _PDFIUM:
        try:
            pdf = pdfium.PdfDocument(data)
        except pdfium.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise Unread("locked", LOCKED) from error
            raise
        with closing(pdf):
            if pdf.get_formtype() != raw.FORMTYPE_XFA_FULL:
                pdf.init_forms()
            yield pdf


def _pages(pdf: pdfium.PdfDocument) -> Iterator[Part]:
    damaged, scans, chars = [], [], 0
    backdrops: set[int] = set()
    for number in range(1, min(len(pdf), limits.MAX_PAGES) + 1):
        try:
            with _loaded(pdf, number) as (_, printed, added):
                scans += [number] * _needs_ocr(printed, backdrops)
        except pdfium.PdfiumError:
            reason = "The page is damaged. Ask for a new copy."
            damaged.append(Unread("damaged", reason, f"p.{number}", number))
            yield Page([], number)
            continue
        blocks = [*layout.blocks(_lines(printed, added)), *added.comments]
        yield Page(blocks, number, ocr=printed.recognised > 0)
        chars += printed.chars
        if chars > limits.MAX_CHARS:
            break
    yield from merged(damaged)
    yield from counted(len(pdf), scans)


def _lines(printed: PrintedPage, added: "_Added") -> list[Line]:
    for text, box in [] if printed.is_garbled else added.values:
        left, bottom, right, top = printed.upright(*box)
        # The text in a tall box starts at its top.
        value = _Value(text, left, max(bottom, top - 20), right, top, box=box)
        layout.place(value, printed.lines)
    return layout.rejoined(printed.lines)


def _needs_ocr(page: PrintedPage, backdrops: set[int]) -> bool:
    """A scan often bears typed text too: a stamp, a page number, a data room's legend."""
    words = sum(map(len, page.lines))
    if page.is_garbled or page.outlines > max(_OUTLINES, words):
        return True
    if page.recognised > words / 2:
        return False
    if not words:
        return bool(page.pictures or page.outlines)
    if sum(_area(box) for box, _ in page.pictures) < _PICTURED * _area(page.box):
        return False
    # Pictures that an earlier page had too are a letterhead or a slide's background.
    checksum = zlib.crc32(b"".join(_stream(picture) for _, picture in page.pictures))
    is_new = checksum not in backdrops
    backdrops.add(checksum)
    return is_new


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _stream(picture: Any) -> bytes:
    buffer = ctypes.create_string_buffer(raw.FPDFImageObj_GetImageDataRaw(picture, None, 0))
    raw.FPDFImageObj_GetImageDataRaw(picture, buffer, len(buffer))
    return buffer.raw


@dataclass(slots=True)
class _Value(Word):
    """What a field holds. Only the field's place is known, and not that of each word in it."""

    box: Box = (0, 0, 0, 0)


@dataclass
class _Added:
    """What a page's annotations add to it."""

    values: list[tuple[str, Box]] = field(default_factory=list)
    comments: list[Paragraph] = field(default_factory=list)
    struck: list[Box] = field(default_factory=list)
    has_drawn_text: bool = False


@contextmanager
def _loaded(
    pdf: pdfium.PdfDocument, number: int
) -> Iterator[tuple[pdfium.PdfPage, PrintedPage, _Added]]:
    page, added = pdf[number - 1], _Added()
    try:
        for index in range(raw.FPDFPage_GetAnnotCount(page)):
            annotation = raw.FPDFPage_GetAnnot(page, index)
            flags = raw.FPDFAnnot_GetFlags(annotation)
            if flags & _UNSEEN or _take(pdf, annotation, added):
                raw.FPDFAnnot_SetFlags(annotation, flags | raw.FPDF_ANNOT_FLAG_HIDDEN)
            else:
                added.has_drawn_text = True
            raw.FPDFPage_CloseAnnot(annotation)
        if added.has_drawn_text:  # It joins the page's text only once it is flattened.
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
            page.close()
            page = pdf[number - 1]
        yield page, PrintedPage(page, added.struck), added
    finally:
        page.close()


def _take(pdf: pdfium.PdfDocument, annotation: Any, added: _Added) -> bool:
    """Notes what an annotation says. Returns False if that must be read from how it is drawn."""
    kind, rect = raw.FPDFAnnot_GetSubtype(annotation), raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, rect)
    box = _around([rect.left, rect.right], [rect.bottom, rect.top])
    if kind == raw.FPDF_ANNOT_WIDGET:
        if value := _value(pdf.formenv, annotation):
            added.values.append((value, box))
        return value is not None
    if kind in _NO_COMMENT:
        return True
    text, author = (_string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in _SAID)
    is_drawn = raw.FPDFAnnot_HasKey(annotation, b"AP")
    if kind == raw.FPDF_ANNOT_FREETEXT:
        added.values += [(text, box)] if text and not is_drawn else []
        return not is_drawn
    if kind == raw.FPDF_ANNOT_STRIKEOUT:
        added.struck += list(_marked(annotation)) or [box]
    if text:
        is_caret = kind == raw.FPDF_ANNOT_CARET
        run = TextRun(text, "proposed insertion" if is_caret else "comment", author)
        added.comments.append(Paragraph([run]))
    return not (is_drawn and kind in _DRAWN)


def _value(form: Any, widget: Any) -> str | None:
    """Returns what a field shows. None if only its drawing tells, as for a signature."""
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else None
    if kind in _TICKED:
        return check_box(raw.FPDFAnnot_IsChecked(form, widget))
    if kind in _CHOSEN:
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, widget, at)]
        if chosen:
            return ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, n) for n in chosen)
    elif kind != raw.FPDF_FORMFIELD_TEXTFIELD:
        return None
    # A script may show 0.065 as 6.5%.
    if raw.FPDFAnnot_GetFormAdditionalActionJavaScript(
        form, widget, raw.FPDF_ANNOT_AACTION_FORMAT, None, 0
    ) > 2 and raw.FPDFAnnot_HasKey(widget, b"AP"):
        return None
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)


def _marked(annotation: Any) -> Iterator[Box]:
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, at := raw.FS_QUADPOINTSF())
        yield _around([at.x1, at.x2, at.x3, at.x4], [at.y1, at.y2, at.y3, at.y4])


def _around(across: list[float], up: list[float]) -> Box:
    return min(across), min(up), max(across), max(up)


def _string(get: Callable[..., int], *arguments: Any) -> str:
    buffer = (raw.FPDF_WCHAR * (get(*arguments, None, 0) // 2))()
    get(*arguments, buffer, ctypes.sizeof(buffer))
    return " ".join(bytes(buffer)[:-2].decode("utf-16-le", "replace").split())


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
