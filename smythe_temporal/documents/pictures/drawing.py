"""Draws pages, and places quotes on them. It parses the file, so it runs in a child process."""

import json
from collections.abc import Iterator
from io import BytesIO

from PIL import Image

from smythe_temporal.documents.pictures.placing import Glyph, Placer
from smythe_temporal.documents.pictures.spec import Area, DrawnPage, PageToDraw, Picture
from smythe_temporal.documents.readers import images, pdf
from smythe_temporal.documents.readers.layout import Box
from smythe_temporal.documents.spec import SCAN_GRID

PIXELS = 1600
"""The length of a picture's longer side."""
_QUALITY, _EFFORT = 50, 2

_Scanned = tuple[str, int, int, int, int]


def draw_pages(data: bytes, pages: list[PageToDraw]) -> list[DrawnPage | None]:
    """Returns each page of a PDF or a picture, or None for one that is damaged."""
    drawn: list[DrawnPage | None] = []
    for page in pages:
        try:
            drawn.append(_drawn(data, page))
        except MemoryError:
            raise
        except Exception:
            drawn.append(None)
    return drawn


def _drawn(data: bytes, page: PageToDraw) -> DrawnPage:
    printed: list[tuple[str, Box | None]] = []
    if data.startswith(images.SIGNATURES):
        image, turns = images.draw_page(data, page.number, "RGB"), 0
        image.thumbnail((PIXELS, PIXELS))
    else:
        image, turns, printed = pdf.show_page(data, page.number, PIXELS)
    if page.scanned_words:
        scan_turns, words = json.loads(page.scanned_words)
        if len(words) > len(printed) / 5:  # those are letters
            turns = scan_turns - _run_down(words, image.size[:: -1 if scan_turns % 2 else 1])
        printed += _scanned(words, scan_turns)
    image = image.rotate(-90 * turns, expand=True)
    glyphs = [Glyph(text, box and _area(_turned(box, turns), image)) for text, box in printed]
    placer = Placer(page.section, glyphs)
    image.save(file := BytesIO(), "WEBP", quality=_QUALITY, method=_EFFORT)
    picture = Picture(file.getvalue(), *image.size)
    return DrawnPage(picture, [placer.highlight(spans) for spans in page.quotes])


def _run_down(words: list[_Scanned], size: tuple[int, ...]) -> bool:
    """Tesseract reads lines that run down the page as they are, with no turn."""
    tall = [
        (bottom - top) * size[1] > (right - left) * size[0]
        for text, left, top, right, bottom in words
        if len(text) > 3 and text.isascii()
    ]
    return sum(tall) > len(tall) / 2


def _scanned(words: list[_Scanned], turns: int) -> Iterator[tuple[str, Box]]:
    """OCR saw the page turned, so its boxes are turned back."""
    for text, *edges in words:
        left, top, right, bottom = (each / SCAN_GRID for each in edges)
        yield text, _turned((left, top, right, bottom), -turns)


def _turned(box: Box, turns: int) -> Box:
    """Edges are shares of the picture, from its top left. Turns are clockwise quarters."""
    left, top, right, bottom = box
    for _ in range(turns % 4):
        left, top, right, bottom = 1 - bottom, left, 1 - top, right
    return left, top, right, bottom


def _area(box: Box, image: Image.Image) -> Area | None:
    left, top, right, bottom = box
    if not (0 <= left + right <= 2 and 0 <= top + bottom <= 2):  # it is cropped away
        return None
    return Area(left * image.width, top * image.height, right * image.width, bottom * image.height)
