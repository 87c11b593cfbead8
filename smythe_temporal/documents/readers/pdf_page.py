"""One page of a PDF as it shows: where each word stands, and whether it can be seen."""

import ctypes
import math
import re
import struct
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from ctypes import byref, c_double, c_int, c_uint, c_void_p
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple, cast

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from smythe_temporal.documents.readers.layout import Box, Line, Word, mark_raised

_Ink = Literal["plain", "pale", "none"]

# PDFium joins a hyphenated line to the next, and leaves one of these for the hyphen.
_HYPHENS = "\ufffe\x02"
_LINE = re.compile(rf"[^\r\n{_HYPHENS}]+[{_HYPHENS}]?")
_WORD, _LETTER = re.compile(r"\S+"), re.compile(".")
_HAS_DIGIT = re.compile(r"\d").search
_UNMAPPED = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_HALF = re.compile("[\ud800-\udfff]")
"""PDFium counts a character beyond 16 bits as two."""
_RIGHT_TO_LEFT = re.compile("[\u05d0-\u05ea\u0621-\u064a]{2,}")
_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
_LATIN, _VOWELS = re.compile("[A-Za-z]"), re.compile("[aeiouyAEIOUY]")
_NO_INK = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
_RULE_POINTS, _LEGIBLE_POINTS, _FAINT, _MOST_PIXELS = 2.5, 1.5, 16, 4000


def _quick(function: Any, returns: Any = c_int, *takes: Any) -> Callable[..., Any]:
    """The same function with plainer arguments, which ctypes passes in a third of the time."""
    quick = ctypes.PYFUNCTYPE(returns, *takes)(ctypes.cast(function, c_void_p).value or 0)
    quick.argtypes = takes or None  # type: ignore[assignment]
    return quick


_char_box = _quick(raw.FPDFText_GetLooseCharBox)
_char_colour = _quick(raw.FPDFText_GetFillColor)
_char_object = _quick(raw.FPDFText_GetTextObject, c_void_p)
_lacks_name = _quick(raw.FPDFText_HasUnicodeMapError)
_marks = _quick(raw.FPDFPageObj_CountMarks, c_int, c_void_p)
_page_object = _quick(raw.FPDFPage_GetObject, c_void_p)
_form_object = _quick(raw.FPDFFormObj_GetObject, c_void_p)
_kind = _quick(raw.FPDFPageObj_GetType, c_int, c_void_p)
_render_mode = _quick(raw.FPDFTextObj_GetTextRenderMode, c_int, c_void_p)
_bounds = _quick(raw.FPDFPageObj_GetBounds)
_fill_colour = _quick(raw.FPDFPageObj_GetFillColor)
_draw_mode = _quick(raw.FPDFPath_GetDrawMode)
_four_floats, _four_ints = struct.Struct("4f").unpack, struct.Struct("4I").unpack


class _Shape(NamedTuple):
    box: Box
    order: float
    """It may hide text that was drawn before this. A dark shape may hide any."""
    is_picture: bool = False


@dataclass(slots=True)
class _Typed(Word):
    start: int = 0
    """The index of its first character."""
    drawn_by: int = 0
    ink: _Ink = "plain"
    is_mixed: bool = False
    """Its characters may not all look alike."""


class PrintedPage:
    """Reads a page's text with its places and states. The caller closes the page."""

    def __init__(self, page: pdfium.PdfPage, struck: list[Box]) -> None:
        """`struck` has the boxes that annotations strike out."""
        self._page = page
        self._floats, self._colour = (ctypes.c_float * 4)(), (c_uint * 4)()
        self._to_floats = [byref(self._floats, at) for at in range(0, 16, 4)]
        self._to_colour = [byref(self._colour, at) for at in range(0, 16, 4)]
        self._order: dict[int, int] = {}
        self._rules: list[Box] = []
        self._walls: list[tuple[float, float, float]] = []
        """The upright rules, each with its place across, its bottom and its top."""
        self._covers: list[_Shape] = []
        self.pictures: list[tuple[Box, Any]] = []
        self.outlines = 0
        """How many shapes could be letters that were drawn and not typed."""
        self.recognised = 0
        """How many words lie unseen on a picture, as a scanner's own OCR leaves them."""
        self.turns = 0
        with closing(self._upright_text()) as self._layer:
            self.box = self.upright(*page.get_bbox())
            self._survey(page.raw, _page_object, raw.FPDFPage_CountObjects(page), None)
            for left, bottom, right, top in (self.upright(*box) for box in struck):
                self._rules.append((left, (bottom + top) / 2, right, (bottom + top) / 2))
            self._rules.sort(key=_middle)
            self._text = text = self._characters()
            self.chars = len(text)
            self.is_garbled = self._is_garbled(text)
            self.lines = [] if self.is_garbled else self._lines()

    def upright(self, left: float, bottom: float, right: float, top: float) -> Box:
        """Returns where a box is once the page is turned so that its text reads across."""
        for _ in range(self.turns):
            left, bottom, right, top = bottom, -right, top, -left
        return left, bottom, right, top

    def hide_text(self) -> None:
        """Leaves the typed text out when the page is next drawn."""
        for each in self._order:
            if _kind(each) == raw.FPDF_PAGEOBJ_TEXT:
                raw.FPDFPageObj_SetIsActive(ctypes.cast(each, raw.FPDF_PAGEOBJECT), False)

    def letter_boxes(self) -> list[Box]:
        """Returns the box of each character, on the page as it is stored."""
        with closing(self._upright_text()) as layer:
            return [layer.get_charbox(at, loose=True) for at in range(layer.count_chars())]

    def spell(self, word: Word, boxes: list[Box]) -> Iterator[tuple[str, Box | None]]:
        """Yields the letters of one of `lines`' words, with their boxes unless it is hidden."""
        at = cast(_Typed, word).start
        for letter in word.text:
            while self._text[at] == "_" != letter:  # a value has taken the blank's place
                at += 1
            yield letter, None if word.state == "hidden" else boxes[at]
            at += 2 if _HALF.match(self._text, at) and letter > "\uffff" else 1

    def _upright_text(self) -> pdfium.PdfTextPage:
        """PDFium orders text as the page is shown, and wrongly if that is sideways."""
        layer = self._page.get_textpage()
        count = layer.count_chars()
        sample = range(0, count, count // 12 + 1)
        typed = (at for at in sample if not raw.FPDFText_IsGenerated(layer, at))
        angles = Counter(self._turns_at(layer, at) for at in typed)
        angles.pop(None, None)
        shown = self._page.get_rotation() // 90
        self.turns = max(angles, key=lambda each: angles[each]) or 0 if angles else shown
        if self.turns == shown:
            return layer
        layer.close()
        self._page.set_rotation(self.turns * 90)
        upright = self._page.get_textpage()
        self._page.set_rotation(shown * 90)
        return upright

    @staticmethod
    def _turns_at(layer: pdfium.PdfTextPage, at: int) -> int | None:
        """How many quarter turns clockwise make a character upright. None if it is aslant."""
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(layer.raw, at, matrix)
        turns = math.atan2(matrix.b, matrix.a) / (math.pi / 2)
        return round(turns) % 4 if abs(turns - round(turns)) < 0.1 else None

    def _survey(self, holder: Any, child: Callable[..., int], count: int, matrix: Any) -> None:
        """Notes the order of all that is drawn, and the place of all but the text."""
        objects = [child(holder, at) for at in range(count)]
        first = len(self._order)
        self._order.update(zip(objects, range(first, first + count), strict=True))
        for each, kind in zip(objects, map(_kind, objects), strict=True):
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                continue
            if kind == raw.FPDF_PAGEOBJ_FORM:
                form, own = ctypes.cast(each, raw.FPDF_PAGEOBJECT), raw.FS_MATRIX()
                raw.FPDFPageObj_GetMatrix(form, own)
                inner = pdfium.PdfMatrix.from_raw(own)
                inner = inner.multiply(matrix) if matrix else inner
                self._survey(form, _form_object, raw.FPDFFormObj_CountObjects(form), inner)
                continue
            handle = c_void_p(each)
            _bounds(handle, *self._to_floats)
            box = _four_floats(self._floats)
            box = matrix.on_rect(*box) if matrix else box
            self._note(handle, kind, self.upright(*box) if self.turns else box, self._order[each])

    def _note(self, handle: c_void_p, kind: int, box: Box, order: int) -> None:
        width, height = box[2] - box[0], box[3] - box[1]
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            self.pictures.append((box, ctypes.cast(handle, raw.FPDF_PAGEOBJECT)))
            self._covers.append(_Shape(box, order, is_picture=True))
        elif height <= _RULE_POINTS:
            if width > height:
                self._rules.append(box)
        elif width <= _RULE_POINTS:
            self._walls.append((box[0] + width / 2, box[1], box[3]))
        elif _draw_mode(handle, *self._to_colour[:2]) and not self._colour[0]:
            if self._segments(handle) <= 5:  # the outline of a cell
                self._walls += [(box[0] + 1, box[1], box[3]), (box[2] - 1, box[1], box[3])]
        elif kind == raw.FPDF_PAGEOBJ_PATH:
            _fill_colour(handle, *self._to_colour)
            self._covers.append(_Shape(box, math.inf if sum(self._colour[:3]) < 200 else order))
            if height < 30 and (segments := self._segments(handle)) > 8:
                self.outlines += segments // 15 + 1

    @staticmethod
    def _segments(path: c_void_p) -> int:
        return int(raw.FPDFPath_CountSegments(ctypes.cast(path, raw.FPDF_PAGEOBJECT)))

    def _characters(self) -> str:
        """Returns the text with one character for each of PDFium's, so that indexes agree."""
        layer, count = self._layer, self._layer.count_chars()
        text: str = layer.get_text_range()
        if len(text) != count:
            codes = (raw.FPDFText_GetUnicode(layer, at) for at in range(count))
            text = "".join(chr(code) if code < 0x110000 else "\ufffd" for code in codes)
        return _RIGHT_TO_LEFT.sub(self._rightmost_first, _ALEF_LAM.sub(self._ligature, text))

    def _rightmost_first(self, word: re.Match[str]) -> str:
        """PDFium leaves some Arabic and Hebrew words in the order in which they were drawn."""
        first, last = (self._layer.get_charbox(at) for at in (word.start(), word.end() - 1))
        return word[0][::-1] if self.upright(*first)[0] < self.upright(*last)[0] else word[0]

    def _ligature(self, pair: re.Match[str]) -> str:
        """PDFium reverses right-to-left text letter by letter, even within one glyph."""
        alef, lam = (self._layer.get_charbox(at) for at in range(*pair.span()))
        return pair[0][::-1] if alef == lam else pair[0]

    def _is_garbled(self, text: str) -> bool:
        """Says whether the text is not what is drawn, as when a font does not name its letters."""
        # A lone sign with no name is a bullet or a tick. Several in a row are a word.
        layer = self._layer.raw
        unnamed = {at for at in range(0, len(text) - 2, 5) if _lacks_name(layer, at) == 1}
        unnamed |= {at for sign in _UNMAPPED.finditer(text) if not (at := sign.start()) % 5}
        words = sum(all(self._is_unnamed(text, at + on) for on in (1, 2)) for at in unnamed)
        if words > 1 or words > len(text) / 20:
            return True
        letters = len(_LATIN.findall(text[:1000]))
        return letters > 150 and len(_VOWELS.findall(text[:1000])) < letters / 6

    def _is_unnamed(self, text: str, at: int) -> bool:
        return bool(_lacks_name(self._layer.raw, at) == 1 or _UNMAPPED.match(text, at))

    def _lines(self) -> list[Line]:
        lines: list[list[_Typed]] = []
        was_upright = False
        for found in _LINE.finditer(self._text):
            if not (words := self._words(*found.span())):
                continue
            is_upright = self._turns_at(self._layer, words[0].start) == self.turns
            self._mark_hidden(words)
            line = self._with_struck(words) if is_upright else _levelled(words)
            line[-1].text = re.sub(f"[{_HYPHENS}]", "-", line[-1].text)
            # PDFium also ends a line where its text is raised or lowered.
            if is_upright and was_upright and _goes_on(before := lines[-1][-1], line[0]):
                line[0].gap = " " * (line[0].left - before.right > before.height / 8)
                lines[-1] += line
            else:
                lines.append(line)
            was_upright = is_upright
        for line in [] if self.recognised else lines:
            bottoms = [word.bottom for word in line]
            if max(bottoms) - min(bottoms) > line[0].height / 10:
                self._measure_exactly(line)
                mark_raised([*line])
        for line in lines if self._walls else []:
            self._find_walls(line)
        for word in chain(*lines) if _HALF.search(self._text) else []:
            word.text = word.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return [[*line] for line in lines]

    def _measure_exactly(self, line: list[_Typed]) -> None:
        """A box is quick to get, but depends on the font, and a ligature's is only its ink."""
        layer, matrix, x, y = self._layer.raw, raw.FS_MATRIX(), c_double(), c_double()
        for word in line:
            raw.FPDFText_GetMatrix(layer, word.start, matrix)
            raw.FPDFText_GetCharOrigin(layer, word.start, x, y)
            size = abs(raw.FPDFText_GetFontSize(layer, word.start)) * math.hypot(matrix.c, matrix.d)
            # A Type 3 font has a scale of its own, so its size says nothing.
            size = size if size > word.height / 3 else word.height
            base = self.upright(x.value, y.value, x.value, y.value)[1]
            word.bottom, word.top = base - size * 0.2, base + size * 0.9

    def _find_walls(self, line: list[_Typed]) -> None:
        level = (line[0].bottom + line[0].top) / 2
        walls = sorted(across for across, bottom, top in self._walls if bottom < level < top)
        for word in line if len(walls) > 2 else []:
            if 0 < (at := bisect(walls, (word.left + word.right) / 2)) < len(walls):
                word.walls = walls[at - 1] + 1, walls[at] - 1

    def _words(self, start: int, end: int) -> list[_Typed]:
        """Judges a word by its ends, for speed, but a figure by each of its characters."""
        words: list[_Typed] = []
        for word in self._typed(_WORD.finditer(self._text, start, end)):
            words += _by_look(self._letters(word)) if word.is_mixed else (word,)
        return words

    def _letters(self, word: _Typed) -> list[_Typed]:
        letters = self._typed(_LETTER.finditer(self._text, word.start, word.start + len(word.text)))
        for letter in letters:
            letter.gap, letter.state = "", word.state
        letters[0].gap = word.gap
        return letters

    def _typed(self, stretches: Iterable[re.Match[str]]) -> list[_Typed]:
        """Looks up the place and the ink of each stretch. Most of a page's time is spent here."""
        layer, floats, colour, turns = self._layer.raw, self._floats, self._colour, self.turns
        to_red, to_green, to_blue, to_opacity = self._to_colour
        words = []
        for found in stretches:
            text, (first, after) = found[0], found.span()
            drawn_by = _char_object(layer, first)
            _char_colour(layer, first, to_red, to_green, to_blue, to_opacity)
            red, green, blue, opacity = _four_ints(colour)
            ink: _Ink = "pale" if red + green + blue > 700 or opacity < _FAINT else "plain"
            ink = "none" if _render_mode(drawn_by) in _NO_INK else ink
            _char_box(layer, first, floats)
            left, top, right, bottom = _four_floats(floats)
            is_mixed = False
            if after - first > 1:
                _char_box(layer, after - 1, floats)
                last = _four_floats(floats)
                is_mixed = abs(last[0] - left if turns % 2 else last[3] - bottom) > 0.5 or bool(
                    _HAS_DIGIT(text) and _char_object(layer, after - 1) != drawn_by
                )
                left, right = (left, last[2]) if last[2] > right else (last[0], right)
                if turns % 2:
                    bottom, top = min(bottom, last[3]), max(top, last[1])
            if turns:
                left, bottom, right, top = self.upright(left, bottom, right, top)
            words.append(
                _Typed(
                    text,
                    left,
                    bottom,
                    right,
                    top,
                    " ",
                    "live",
                    "",
                    None,
                    first,
                    drawn_by,
                    ink,
                    is_mixed,
                )
            )
        return words

    def _mark_hidden(self, words: list[_Typed]) -> None:
        """Drawing the page settles whether a word shows, but is slow, so is kept for doubts."""
        first = words[0]
        level, order = (first.bottom + first.top) / 2, self._order.get(first.drawn_by, 0)
        covers = [e for e in self._covers if e.order > order and e.box[1] < level < e.box[3]]
        is_layered = _is_optional(first.drawn_by)
        left, bottom, right, top = self.box
        for word in words:
            if word.right < left or word.left > right or word.top < bottom or word.bottom > top:
                word.state = "hidden"
            elif word.ink == "none":
                self._mark_inkless(word)
            elif word.top - word.bottom < _LEGIBLE_POINTS and self._is_tiny(word):
                word.state = "hidden"
            elif word.ink == "pale" or is_layered or covers:
                order = self._order.get(word.drawn_by, 0)
                over = [each for each in covers if each.order > order and _holds(each.box, word)]
                if (word.ink == "pale" or is_layered or over) and self._is_blank(word):
                    word.state = "hidden"
                else:  # Some scanners put their text under the picture.
                    self.recognised += any(each.is_picture for each in over)

    def _mark_inkless(self, word: _Typed) -> None:
        if any(_holds(box, word) for box, _ in self.pictures) and not self._is_blank(word):
            self.recognised += 1
        else:
            word.state = "hidden"

    def _is_tiny(self, word: _Typed) -> bool:
        """Some fonts misstate their height, so the glyph is measured too. A dot is always small."""
        _, bottom, _, top = self.upright(*self._layer.get_charbox(word.start))
        return bool(top - bottom < _LEGIBLE_POINTS) and word.right - word.left < len(word.text)

    @cached_property
    def _drawn(self) -> Any:
        scale = min(1.5, _MOST_PIXELS / max(self._page.get_size()))
        turn = (self.turns * 90 - self._page.get_rotation()) % 360
        return self._page.render(scale, turn, grayscale=True).to_pil()

    def _is_blank(self, word: Word) -> bool:
        """Says whether the word's place is all of one shade."""
        left, bottom, right, top = self.box
        scale = self._drawn.width / (right - left)
        inset = word.height / 5 if any(map(str.isalnum, word.text)) else 0
        across = (max(word.left, left) - left) * scale, (min(word.right, right) - left) * scale
        down = max(top - word.top + inset, 0), min(top - word.bottom - inset, top - bottom)
        edge = min(1, (across[1] - across[0]) / 4)
        area = across[0] + edge, down[0] * scale, across[1] - edge, down[1] * scale
        if area[2] - area[0] < 1 or area[3] - area[1] < 1:
            return False
        darkest, lightest = self._drawn.crop(area).getextrema()
        return bool(lightest - darkest < _FAINT)

    def _with_struck(self, words: list[_Typed]) -> list[_Typed]:
        """A rule through letters strikes them, unless it runs on past them, as in a chart."""
        main = max(words[0], words[-1], key=lambda word: word.height)
        low, high = main.bottom + main.height * 0.33, main.bottom + main.height * 0.68
        rules = self._rules[
            bisect(self._rules, low, key=_middle) : bisect(self._rules, high, key=_middle)
        ]
        if not rules:
            return words
        rules = [rule for rule in rules if _ends_in_text(rule, words, 1.5 * main.height)]
        letters = [letter for word in words for letter in self._letters(word)]
        for letter in letters:
            middle = (letter.left + letter.right) / 2
            over = (rule for rule in rules if rule[0] < middle < rule[2])
            # The line under a raised link is as high as one through its neighbours.
            lowest = min(letter.bottom + letter.height / 4, high)
            if letter.state == "live" and any(_middle(rule) > lowest for rule in over):
                letter.state = "struck"
        return _by_look(letters)


def _middle(box: Box) -> float:
    return (box[1] + box[3]) / 2


def _holds(box: Box, word: Word) -> bool:
    across, up = (word.left + word.right) / 2, (word.bottom + word.top) / 2
    return box[0] <= across <= box[2] and box[1] <= up <= box[3]


def _ends_in_text(rule: Box, words: list[_Typed], reach: float) -> bool:
    return rule[0] > min(w.left for w in words) - reach or rule[2] < words[-1].right + reach


def _goes_on(before: Word, word: Word) -> bool:
    return word.left > before.right - before.height / 3 and word.is_level_with(before)


def _is_optional(drawn_by: int) -> bool:
    """Says whether it is in a layer, which may be switched off."""
    for at in range(_marks(drawn_by)):
        handle, name = ctypes.cast(drawn_by, raw.FPDF_PAGEOBJECT), (raw.FPDF_WCHAR * 3)()
        mark = raw.FPDFPageObj_GetMark(handle, at)
        raw.FPDFPageObjMark_GetName(mark, name, ctypes.sizeof(name), ctypes.c_ulong())
        if bytes(name) == "OC\0".encode("utf-16-le"):
            return True
    return False


def _by_look(letters: list[_Typed]) -> list[_Typed]:
    """Joins each letter to the one before, if they are of one word and look alike."""
    words = letters[:1]
    for letter in letters[1:]:
        word = words[-1]
        if (
            letter.gap
            or letter.state != word.state
            or letter.ink != word.ink
            or abs(letter.bottom - word.bottom) > (word.top - word.bottom) / 8
        ):
            words.append(letter)
        else:
            word.text += letter.text
            word.left, word.right = min(word.left, letter.left), max(word.right, letter.right)
    return words


def _levelled(words: list[_Typed]) -> list[_Typed]:
    """Gives text that runs up or aslant no height, so that it joins no line and no table."""
    left, top = words[0].left, words[0].top
    for word in words:
        word.left = word.right = left
        word.bottom = word.top = top
    return words
