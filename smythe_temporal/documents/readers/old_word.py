"""DOC files, from Word 97 to 2003.

anydoc gives the structure. The state of each character is read here, as Microsoft's [MS-DOC] lays
it out, and joined to anydoc's text by following both in order.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from io import BytesIO
from itertools import groupby, islice, pairwise
from struct import unpack_from

from olefile import OleFileIO  # type: ignore[import-untyped]

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.converted import convert
from smythe_temporal.documents.readers.looks import Look
from smythe_temporal.documents.readers.model import (
    LOCKED,
    Paragraph,
    Part,
    Region,
    TextRun,
    Unread,
    check_box,
)
from smythe_temporal.documents.readers.package import unread_object

_STORIES = ("body", "footnotes", "margins", "macros", "comments", "endnotes", "text boxes")
# Where the header lists each of these tables.
_STYLES, _RUNS, _PARAGRAPHS, _FONTS, _PIECES, _AUTHORS = 1, 12, 13, 15, 33, 51
# The codes of the properties of characters.
_DELETED, _INSERTED, _STRUCK, _STRUCK_TWICE, _HIDDEN = 0x0800, 0x0801, 0x0837, 0x2A53, 0x083C
_SCRIPT, _POSITION, _STYLE, _FONT, _SYMBOL, _DATA = 0x2A48, 0x4845, 0x4A30, 0x4A4F, 0x6A09, 0x6A03
_INSERTED_BY, _DELETED_BY = 0x4804, 0x4863
_WORD_97, _ENCRYPTED, _SECOND_TABLE, _ONE_BYTE_TEXT = 0xC0, 0x100, 0x200, 1 << 30
_FIELD_START, _FIELD_RESULT, _FIELD_END = "\x13\x14\x15"
_COMMENT, _ENDS_OF_LINES = "\x05", "\r\x07\x0c"
_SIGNS = {"\x1e": "-", "\t": "\t"} | dict.fromkeys("\x0b\x0e" + _ENDS_OF_LINES, " ")
_UNPRINTED = re.compile(r"[\s\x00-\x1d\x1f\xad\u200b-\u200d\ufeff]")
_UNSURE = re.compile(r"[^!-'*-,.-~]")  # Signs that anydoc may give as others.
_FORM, _FORM_BYTES, _STAND_IN = re.compile("FORMCHECKBOX|FORMDROPDOWN"), 200, "x"
_DEFAULT = 25  # The choice of a form's field that nobody has changed.
_LINEAGE = 20

_Character = tuple[str, TextRun]
"""A character as anydoc meets it, and what it shows."""
_Properties = dict[int, bytes]


def read_old_word(data: bytes) -> Iterator[Part]:
    """Reads a DOC file."""
    with OleFileIO(copy := BytesIO(data), write_mode=True) as ole:
        file = _File(ole)
        stories = file.stories()
        ole.write_stream("WordDocument", bytes(file.main))
        has_objects = any(path[0] == "ObjectPool" for path in ole.listdir())
        data = copy.getvalue()
    remarks = groupby(stories["comments"], lambda each: each[0] == _COMMENT)
    comments = ("".join(span.text for _, span in text) for is_mark, text in remarks if not is_mark)
    body = _Follower(
        [
            (char, TextRun(next(comments, ""), "comment") if char == _COMMENT else span)
            for char, span in stories["body"]
        ]
    )
    notes = _Follower(stories["footnotes"] + stories["endnotes"])
    blocks = convert(data, "doc", body, notes)
    yield Region([*blocks, *_paragraphs(body.rest() + notes.rest())])
    yield Region(dict.fromkeys(_paragraphs(stories["margins"])), "header or footer")
    yield Region(_paragraphs(stories["text boxes"]), "text box")
    if body.lost_its_way:
        yield Unread("skipped", "Some of its text may be out of place. Save it as DOCX.")
    if has_objects:
        yield unread_object("OLE")


def _paragraphs(story: list[_Character]) -> Iterator[Paragraph]:
    for _, line in groupby(story, lambda each: each[0] in _ENDS_OF_LINES):
        spans = tuple(span for _, span in line)
        if any(span.text.strip() for span in spans):
            yield Paragraph(spans)


class _Follower:
    """Finds each of anydoc's runs in a story, and gives the story's own text for it."""

    def __init__(self, story: list[_Character]) -> None:
        self.lost_its_way = False
        self._story = story
        self._printed = [at for at, (char, _) in enumerate(story) if not _UNPRINTED.match(char)]
        self._key = _key("".join(char for char, _ in story))
        self._found = self._given = 0

    def __call__(self, run: str) -> list[TextRun]:
        if not (key := _key(run)):
            return []
        at = self._key.find(key, self._found)
        self.lost_its_way |= at != self._found
        if at < 0:
            return []  # Its text comes with the next run that is found.
        self._found = at + len(key)
        start, end = self._given, self._printed[self._found - 1] + 1
        for char, _ in (self._story[each] for each in range(end, len(self._story))):
            # A space may belong after the mark of a note, which anydoc has yet to give.
            if char in _ENDS_OF_LINES + "\x02" or not _UNPRINTED.match(char):
                break
            end += 1
        while self._story[start][0] in _ENDS_OF_LINES:
            start += 1
        self._given = end
        return [span for _, span in self._story[start:end]]

    def rest(self) -> list[_Character]:
        return self._story[self._given :]


def _key(text: str) -> str:
    return _UNSURE.sub("?", _UNPRINTED.sub("", text))


class _File:
    """The characters of a DOC file, with their properties."""

    def __init__(self, ole: OleFileIO) -> None:
        self.main = bytearray(ole.openstream("WordDocument").read())
        version, flags = unpack_from("<H6xH", self.main, 2)
        if flags & _ENCRYPTED:
            raise Unread("locked", LOCKED)
        if version < _WORD_97:
            raise Unread("unknown", "It is from before Word 97. Save it as DOCX.")
        self._tables = ole.openstream("1Table" if flags & _SECOND_TABLE else "0Table").read()
        self._data = ole.openstream("Data").read() if ole.exists("Data") else b""
        self._styles = dict(enumerate(_styles(self._table(_STYLES))))
        self._fonts = dict(enumerate(_fonts(self._table(_FONTS))))
        self._authors = dict(enumerate(_strings(self._table(_AUTHORS), 0)))
        self._runs, self._paragraphs = self._formats(_RUNS), self._formats(_PARAGRAPHS)

    def stories(self) -> dict[str, list[_Character]]:
        """Returns the text of the body, the notes and so on, without the codes of fields."""
        sizes = unpack_from(f"<{len(_STORIES)}I", self.main, 0x4C)
        if sum(sizes) > min(limits.MAX_CHARS, len(self.main)):
            raise Unread("limit", f"It has over {limits.MAX_CHARS:,} characters. Split it.")
        stored = self._characters()
        return {
            name: list(self._shown(islice(stored, size)))
            for name, size in zip(_STORIES, sizes, strict=True)
        }

    def _shown(self, stored: Iterable[tuple[str, int, Look, _Properties]]) -> Iterator[_Character]:
        fields: list[int | None] = []  # Where each open field starts, until its result does.
        form, code = None, ""
        span = cache(Look.span)
        for char, offset, look, properties in stored:
            if char == _FIELD_START:
                fields.append(offset)
                form, code = None, ""
            elif char == _FIELD_RESULT and fields:
                fields[-1] = fields[-1] if form else None
            elif char == _FIELD_END and fields:
                if (start := fields.pop()) and form and 0 < offset - start < _FORM_BYTES:
                    # anydoc would give no run for it, and so no cell to put it in.
                    self.main[start:offset] = re.sub(rb"[^\0]", b" ", self.main[start:offset])
                    self.main[offset] = ord(_STAND_IN)
                    yield _STAND_IN, form
                form = None
            elif any(fields):
                code = code[-_FORM_BYTES:] + char
                if char == "\x01" and _DATA in properties and _FORM.search(code):
                    form = replace(look, font="").span(self._form_field(properties[_DATA]))
            elif _SYMBOL in properties:
                font, sign = unpack_from("<HH", properties[_SYMBOL])
                yield char, replace(look, font=self._fonts.get(font, "")).span(chr(sign))
            elif char:
                yield char, span(look, _SIGNS.get(char, "" if char < " " else char))

    def _form_field(self, location: bytes) -> str:
        """Returns what a check box or a drop-down list shows."""
        at = _number(location) + 0x44 + 4
        (bits,) = unpack_from("<H", self._data, at)
        kind, chosen = bits & 3, bits >> 2 & 31
        at = self._after_text(at + 6)  # Its name.
        chosen = _number(self._data[at : at + 2]) if chosen == _DEFAULT else chosen
        if kind == 1:
            return check_box(bool(chosen))
        at += 2
        for _ in range(5):  # Its format, two texts of help and two macros.
            at = self._after_text(at)
        return "".join(list(_strings(self._data, at))[chosen : chosen + 1])

    def _after_text(self, at: int) -> int:
        return at + 4 + 2 * _number(self._data[at : at + 2])

    def _characters(self) -> Iterator[tuple[str, int, Look, _Properties]]:
        """Yields each character with its offset in the file, its look and its properties."""
        pieces = self._table(_PIECES)
        while pieces[0] == 1:
            pieces = pieces[3 + _number(pieces[1:3]) :]
        count = (len(pieces) - 9) // 12
        for at, (first, last) in enumerate(pairwise(unpack_from(f"<{count + 1}I", pieces, 5))):
            (start,) = unpack_from("<I", pieces, 5 + 4 * (count + 1) + 8 * at + 2)
            width, codec = (1, "cp1252") if start & _ONE_BYTE_TEXT else (2, "utf-16-le")
            start = (start & ~_ONE_BYTE_TEXT) // (3 - width)
            stop = min(start + width * (last - first), len(self.main))
            while start < stop:
                run_end, run = _at(self._runs, start, stop)
                paragraph_end, paragraph = _at(self._paragraphs, start, stop)
                end, properties = min(run_end, paragraph_end), _properties(run)
                look = self._look(_number(paragraph[:2]), properties)
                for char in self.main[start:end].decode(codec, "replace"):
                    for unit in [char, ""] if char > "\uffff" else [char]:
                        yield unit, start, look, properties
                        start += width
                start = end

    def _look(self, paragraph_style: int, own: _Properties) -> Look:
        styled = self._styled(paragraph_style)
        styled |= self._styled(_number(own[_STYLE])) if _STYLE in own else {}

        def is_on(code: int) -> bool:
            """A run may also say "as its style", or "the opposite of its style"."""
            inherited = _number(styled.get(code, b"")) & 1
            said = _number(own.get(code, b"\x80"))
            return bool((inherited if said & 0x80 else 0) ^ said & 1)

        every = styled | own
        lift = int.from_bytes(every.get(_POSITION, b""), "little", signed=True)
        look = Look(
            hidden=is_on(_HIDDEN),
            struck=is_on(_STRUCK) or is_on(_STRUCK_TWICE),
            raised=every.get(_SCRIPT) == b"\x01" or lift > 4,
            font=self._fonts.get(_number(every.get(_FONT, b"")), ""),
        )
        if not (is_on(_DELETED) or is_on(_INSERTED)):
            return look
        by = _DELETED_BY if is_on(_DELETED) and _DELETED_BY in own else _INSERTED_BY
        author = self._authors.get(_number(own.get(by, b"")), "")
        if is_on(_DELETED):
            return replace(look, change="proposed deletion", author=author)
        return replace(look, change="proposed insertion", author=author)

    def _styled(self, style: int) -> _Properties:
        properties: _Properties = {}
        for _ in range(_LINEAGE):
            if style not in self._styles:
                break
            style, own = self._styles[style]
            properties = own | properties
        return properties

    def _table(self, index: int) -> bytes:
        start, size = unpack_from("<II", self.main, 0x9A + 8 * index)
        return bytes(self._tables[start : start + size])

    def _formats(self, index: int) -> list[tuple[int, bytes]]:
        """Returns where each run or paragraph ends, with the bytes of its properties."""
        table, formats = self._table(index), []
        count = max(len(table) - 4, 0) // 8
        for number in dict.fromkeys(
            unpack_from(f"<{count}I", table, 4 * (count + 1)) if count else ()
        ):
            page = bytes(self.main[512 * number : 512 * (number + 1)])
            ends = unpack_from(f"<{page[-1]}I", page, 4)
            for at, end in enumerate(ends):
                start = 2 * page[4 * (len(ends) + 1) + at * (1 if index == _RUNS else 13)]
                if index == _RUNS:
                    properties = page[start + 1 : start + 1 + page[start]]
                else:  # Only its style matters, which comes first.
                    properties = page[start + (1 if page[start] else 2) :][:2]
                formats.append((end, properties if start else b""))
        return sorted(formats)


def _at(formats: list[tuple[int, bytes]], offset: int, stop: int) -> tuple[int, bytes]:
    index = bisect_right(formats, offset, key=lambda each: each[0])
    end, properties = formats[index] if index < len(formats) else (stop, b"")
    return min(end, stop), properties


def _properties(data: bytes) -> _Properties:
    """Each is a code, whose top bits give the size of the operand that follows."""
    found, at = {}, 0
    while at + 2 < len(data):
        code = _number(data[at : at + 2])
        size = (1, 1, 2, 4, 2, 2, 1 + data[at + 2], 3)[code >> 13]
        found[code], at = data[at + 2 : at + 2 + size], at + 2 + size
    return found


def _styles(table: bytes) -> Iterator[tuple[int, _Properties]]:
    """Yields each style's base, and the properties that it gives to characters."""
    header, count, fixed = unpack_from("<3H", table)
    at = 2 + header
    for _ in range(count):
        size = _number(table[at : at + 2])
        style, at = table[at + 2 : at + 2 + size], at + 2 + size + size % 2
        base, kind = divmod(_number(style[2:4]), 16)
        rest = style[fixed + 4 + 2 * _number(style[fixed : fixed + 2]) :]  # After its name.
        if kind == 1:  # A paragraph's style has its own properties first.
            rest = rest[2 + (_number(rest[:2]) + 1) // 2 * 2 :]
        yield base, _properties(rest[2 : 2 + _number(rest[:2])]) if kind in (1, 2) else {}


def _fonts(table: bytes) -> Iterator[str]:
    at = 4
    while at < len(table):
        font, at = table[at : at + 1 + table[at]], at + 1 + table[at]
        yield font[40:].decode("utf-16-le", "replace").partition("\0")[0]


def _strings(table: bytes, start: int) -> Iterator[str]:
    at = start + 6
    for _ in range(_number(table[start + 2 : start + 4])):
        size = 2 * _number(table[at : at + 2])
        yield table[at + 2 : at + 2 + size].decode("utf-16-le", "replace")
        at += 2 + size


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")
