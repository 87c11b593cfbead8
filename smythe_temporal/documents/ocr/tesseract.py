"""Finds Tesseract, and has it read one page."""

import json
import os
import re
import subprocess
import threading
import time
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from statistics import median
from typing import Any, NamedTuple

from lxml import etree
from PIL import Image

from smythe_temporal.documents.ocr.spec import ScannedPage
from smythe_temporal.documents.readers import images, layout, pdf
from smythe_temporal.documents.readers.layout import Line, Word
from smythe_temporal.documents.readers.model import Page, Unread
from smythe_temporal.documents.readers.pages import NOT_RECOGNISED
from smythe_temporal.documents.readers.render import render_pages
from smythe_temporal.documents.spec import SCAN_GRID
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.programs import NotInstalled, program

_OFF = f"{NOT_RECOGNISED} OCR is off: unset SMYTHE_OCR."
_ADVICE = "Look at the page, ask for a better scan, or set SMYTHE_OCR to its language."
_SURE = 60
"""The confidence, of 100, from which a word is taken to be right."""
_GAP, _NOISE = 0.15, 0.5
"""The shares of doubtful words from which a page is a gap, and from which its text is dropped."""
_FEW_WORDS, _PAGE_S, _INSTALL_AGAIN_S = 20, 120, 300
_FIND_COLUMNS, _ONE_BLOCK = "3", "6"

_finding = threading.Lock()
_failed_at: dict[str, float] = {}


@dataclass(frozen=True)
class Tesseract:
    """The command, and the languages that it is to read."""

    command: str
    language: str

    def read(self, data: bytes, number: int) -> ScannedPage:
        """Reads a page of a PDF or a picture. Call it in a child process: it parses the file."""
        picture = _drawn(data, number)
        if _is_blank(picture):
            return ScannedPage()
        reading = self._best(picture)
        if reading.doubt > _NOISE:
            problem = f"OCR could read nothing on it. {_ADVICE}"
            return ScannedPage(problem=problem, is_picture=reading.words < _FEW_WORDS)
        lines = layout.rejoined(reading.lines)
        [section] = render_pages([Page(layout.blocks(lines), number, ocr=True)])
        problem = f"OCR was unsure of much of it. {_ADVICE}" if reading.doubt > _GAP else ""
        words = [[x.text, *reading.edges[id(x)]] for line in lines for x in line]
        return ScannedPage(
            section=section,
            words=json.dumps([reading.turns, words], separators=(",", ":"), ensure_ascii=False),
            problem=problem,
            is_picture=reading.words < _FEW_WORDS,
        )

    def _best(self, picture: Image.Image) -> "_Reading":
        """Most pages are upright and plain, so other ways are tried only when that fails."""
        reading = self._run(picture, _FIND_COLUMNS)
        for angle in (90, 270, 180) if reading.doubt > _NOISE else ():
            turned = picture.rotate(angle, expand=True)
            if (other := self._run(turned, _FIND_COLUMNS)).doubt <= _NOISE:
                picture, reading = turned, other._replace(turns=-angle // 90 % 4)
                break
        # Tesseract may take a column of clause numbers for a line that runs down the page.
        if reading.has_sideways_text or reading.doubt > _GAP:
            other = self._run(picture, _ONE_BLOCK)
            if other.sure > reading.sure * 1.02 and other.doubt <= reading.doubt:
                return other._replace(turns=reading.turns)
        return reading

    def _run(self, picture: Image.Image, mode: str) -> "_Reading":
        picture.save(file := BytesIO(), "PPM")
        options = ["--psm", mode, "-c", "tessedit_create_hocr=1"]
        try:
            done = subprocess.run(
                [self.command, "stdin", "stdout", "-l", self.language, *options],
                input=file.getvalue(),
                capture_output=True,
                check=True,
                timeout=_PAGE_S,
                env={**os.environ, "OMP_THREAD_LIMIT": "1"},  # Pages are read side by side.
            )
        except (OSError, subprocess.SubprocessError) as error:
            how = "took too long" if isinstance(error, subprocess.TimeoutExpired) else "failed"
            raise Unread("scanned", f"OCR {how} on it. Ask for a new scan.") from error
        return _reading(done.stdout, picture.size)


def language() -> str:
    """Returns the languages that `SMYTHE_OCR` names, such as `deu+eng`, or `off`."""
    return os.environ.get("SMYTHE_OCR", "").strip() or "eng"


def find() -> Tesseract:
    """Returns Tesseract, which it installs if need be. Raises `Unread` if there is to be no OCR."""
    if language() == "off":
        raise Unread("scanned", _OFF)
    command = _command()
    if not set(language().split("+")) <= set(known := _languages(command)):
        raise BadInput(
            f"SMYTHE_OCR asks for {language()[:40]!r}, which {command} does not have. Set it to "
            f"`off`, or to some of these, joined by +: {', '.join(known)}."
        )
    return Tesseract(command, language())


def _command() -> str:
    with _finding:
        # Without a network, each of a thousand pages would wait for the same failure.
        for reason, when in _failed_at.items():
            if time.monotonic() - when < _INSTALL_AGAIN_S:
                raise Unread("scanned", reason)
        try:
            return program("tesseract", "tesseract >=5.3,<6", "tesseract", "Tesseract, for OCR,")
        except NotInstalled as error:
            reason = (
                f"{NOT_RECOGNISED} Tesseract could not be installed: "
                f"{str(error)[:200]} Put the `tesseract` command on PATH."
            )
            _failed_at[reason] = time.monotonic()
            raise Unread("scanned", reason) from error


@cache
def _languages(command: str) -> list[str]:
    listed = subprocess.run([command, "--list-langs"], capture_output=True, text=True).stdout
    return [each for each in listed.splitlines()[1:] if each != "osd"]


def _drawn(data: bytes, number: int) -> Image.Image:
    try:
        draw = images.draw_page if data.startswith(images.SIGNATURES) else pdf.draw_page
        return draw(data, number)
    except (Unread, MemoryError):
        raise
    except Exception as error:
        raise Unread("damaged", "The page is damaged. Ask for a new copy.") from error


def _is_blank(picture: Image.Image) -> bool:
    """The back of a sheet has a few specks, and is no gap."""
    shades = picture.histogram()
    paper = shades.index(max(shades))
    inked = sum(count for shade, count in enumerate(shades) if abs(shade - paper) > 24)
    return inked < sum(shades) / 20_000


class _Reading(NamedTuple):
    lines: list[Line]
    words: int
    sure: int
    has_sideways_text: bool
    edges: dict[int, list[int]]
    """Where each word is on the picture, by its `id`."""
    turns: int = 0

    @property
    def doubt(self) -> float:
        return 1 - self.sure / self.words if self.words else 1


def _reading(hocr: bytes, size: tuple[int, int]) -> _Reading:
    root = etree.fromstring(hocr, etree.XMLParser(recover=True, resolve_entities=False))
    found = [
        (line, words)
        for line in root.iterfind(".//{*}p/{*}span")
        if (words := [word for word in line if _text(word)])
    ]
    lines = [[_word(each) for each in words] for _, words in found]
    _straighten(lines, [_number(line, "x_size") for line, _ in found])
    sideways = {line for line, _ in found if _number(line, "textangle")}
    scores = [
        0 if line in sideways else _number(word, "x_wconf")
        for line, words in found
        for word in words
        if any(map(str.isalnum, _text(word)))
    ]
    edges = {
        id(word): _edges(element, line, size)
        for (line, elements), words in zip(found, lines, strict=True)
        for element, word in zip(elements, words, strict=True)
    }
    sure = sum(score >= _SURE for score in scores)
    return _Reading(lines, len(scores), sure, bool(sideways), edges)


def _edges(word: Any, line: Any, size: tuple[int, int]) -> list[int]:
    """A word's own box is only its ink, so it is given the height of its line's type."""
    left, top, right, bottom = _numbers(word, "bbox")
    if len(baseline := _numbers(line, "baseline")) == 2 and abs(baseline[0]) < 0.2:
        start, _, _, foot = _numbers(line, "bbox")
        low = foot + baseline[1] + baseline[0] * (left - start) + _number(line, "x_descenders")
        high = low - _number(line, "x_size")
        top, bottom = (high, low) if high < (top + bottom) / 2 < low else (top, bottom)
    edges = zip((left, top, right, bottom), size * 2, strict=True)
    return [round(edge * SCAN_GRID / side) for edge, side in edges]


def _text(element: Any) -> str:
    return "".join(element.itertext()).strip()


def _numbers(element: Any, name: str) -> list[float]:
    found = re.search(rf"\b{name} ([^;]+)", element.get("title", ""))
    return [float(each) for each in found[1].split()] if found else [0]


def _number(element: Any, name: str) -> float:
    return _numbers(element, name)[0]


def _word(element: Any) -> Word:
    left, top, right, bottom = _numbers(element, "bbox")
    text = _text(element)
    # A misread word looks wrong, but a misread figure looks like any other.
    if _number(element, "x_wconf") < _SURE and any(map(str.isdigit, text)):
        text = f"[unclear: {text}]"
    return Word(text, left, -bottom, right, -top)


def _straighten(lines: list[Line], sizes: list[float]) -> None:
    """Takes out the page's skew, and gives each word its line's height, as type has."""

    def middle(word: Word) -> float:
        return (word.top + word.bottom) / 2

    slopes = [
        (middle(line[-1]) - middle(line[0])) / width
        for line in lines
        if (width := line[-1].left - line[0].left) > 15 * line[0].height > 0
    ]
    slope = median(slopes) if slopes else 0
    for line, size in zip(lines, sizes, strict=True):
        level = median(middle(word) - slope * word.left for word in line)
        half = max(size, median(word.height for word in line)) * 0.65
        for word in line:
            word.left, word.right = word.left + slope * level, word.right + slope * level
            word.bottom, word.top = level - half, level + half
