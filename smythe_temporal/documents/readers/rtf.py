"""RTF files. Text that is not live is put between marks, which come through anydoc as text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from smythe_temporal.documents.readers.converted import convert
from smythe_temporal.documents.readers.looks import PLAIN, Look, is_symbol_font
from smythe_temporal.documents.readers.model import Inline, Part, Region, check_box
from smythe_temporal.documents.readers.package import unread_object

_TOKEN = re.compile(r"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'..|\\.|[{}]|[\r\n]+|[^\\{}]+", re.DOTALL)
# Unicode keeps these two out of all text. Between them is the number of a look.
_MARK = re.compile("\ufdd0([0-9]{1,9})\ufdd1")
_SIGNS = {"u", "uc", "tab", "emdash", "endash", "lquote", "rquote", "ldblquote", "rdblquote"}
_NOT_TEXT = {"fonttbl", "colortbl", "stylesheet", "info", "pict", "fldinst", "listtext", "pntext"}
_TEXT = {"shptxt", "footnote", "annotation"}
_MARGINS = {f"{edge}{page}" for edge in ("header", "footer") for page in ("", "l", "r", "f")}
_PARAGRAPH = {"par", "pard", "line"}


def read_rtf(data: bytes) -> Iterator[Part]:
    """Reads an RTF file."""
    marker = _Marker(data[data.index(b"{") :].decode("latin-1"))
    marked = marker.marked().encode("latin-1")
    yield Region(convert(marked, "rtf", _Restorer(marker.looks), _Restorer(marker.looks)))
    yield from map(unread_object, sorted(marker.objects))


@dataclass(slots=True)
class _Group:
    """What holds between a pair of braces."""

    look: Look = PLAIN
    is_text: bool = True
    destination: str = ""
    kind: str = ""
    """Its own first word, which unlike its destination is not inherited."""
    start: int = 0
    """Where it starts in what has been written."""


class _Marker:
    """Copies a file with marks, and with what anydoc would drop turned into ordinary text."""

    def __init__(self, source: str) -> None:
        self.looks = {PLAIN: 0}
        self.objects: set[str] = set()
        self._source = source
        self._out: list[str] = []
        self._margins: dict[str, None] = {}
        self._groups = [_Group()]
        self._marked = PLAIN
        self._fonts: dict[int, str] = {}
        self._font, self._authors, self._commenter = 0, "", ""

    def marked(self) -> str:
        at = 0
        while token := _TOKEN.match(self._source, at):
            text, word, number, at = token[0], token[1], int(token[2] or 1), token.end()
            if word == "bin":
                text += self._source[at : (at := at + max(number, 0))]
            if text[0] in "\r\n":
                self._out.append(text)
            elif word in _SIGNS or not (word or text in ("{", "}", "\\*", "\\\n", "\\\r")):
                self._text(text)
            else:
                self._mark(PLAIN)
                self._control(text, word, number)
            if text == "}" and len(self._groups) == 1:
                return "".join([*self._out[:-1], "\\par ", *self._margins, "}"])
        raise ValueError("it ends too soon")

    def _text(self, text: str) -> None:
        group = self._groups[-1]
        if group.destination == "fonttbl" and group.kind != "*":
            self._fonts[self._font] = self._fonts.get(self._font, "") + text
        elif group.destination == "revtbl":
            self._authors += text
        elif group.kind == "atnauthor":
            self._commenter += text
        self._mark(group.look if group.is_text else PLAIN)
        self._out.append(text)

    def _mark(self, look: Look) -> None:
        if look != self._marked:
            number = self.looks.setdefault(look, len(self.looks))
            self._out.append(f"{{\\uc0\\u-560 {number}\\u-559 }}")
            self._marked = look

    def _control(self, text: str, word: str | None, number: int) -> None:
        group = self._groups[-1]
        if text == "{":
            self._groups.append(replace(group, kind="", start=len(self._out)))
        elif text == "\\*":
            group.is_text, group.kind = False, "*"
        elif word == "annotation":
            del self._out[group.start + 1 :]
            group.look, text = Look(change="comment", author=_name(self._commenter)), ""
            self._commenter = ""
        elif word in _MARGINS:
            text = ""
        elif word in _PARAGRAPH and group.look.change == "comment":
            return self._text(" ")
        elif word in ("object", "objdata"):
            self.objects.add("OLE")
        elif word == "f" and group.destination == "fonttbl":
            self._font = number
        elif word:
            group.look = self._formatted(group.look, word, number)
        if word in _NOT_TEXT or word in _TEXT or word == "revtbl":
            group.destination, group.is_text = word, word in _TEXT
        if word in _MARGINS or word in ("field", "atnauthor"):
            group.kind = word
        self._out.append(text)
        return self._close() if text == "}" and len(self._groups) > 1 else None

    def _close(self) -> None:
        group = self._groups.pop()
        if group.kind in _MARGINS:
            self._margins["".join(self._out[group.start : -1]) + "\\par }"] = None
            del self._out[group.start :]
        elif group.kind == "field" and (shown := _field("".join(self._out[group.start :]))):
            self._mark(replace(group.look, font=""))
            self._out.append(f"{{\\uc0 {shown}}}")
            self._mark(PLAIN)

    def _formatted(self, look: Look, word: str, number: int) -> Look:
        if word == "v":
            return replace(look, hidden=bool(number))
        if word in ("strike", "striked"):
            return replace(look, struck=bool(number))
        if word in ("super", "nosupersub", "sub", "up"):
            return replace(
                look, raised=number > 4 if word == "up" else word == "super" and number > 0
            )
        if word == "f":
            font = _name(self._fonts.get(number, ""))
            return replace(look, font=font if is_symbol_font(font) else "")
        if look.change == "comment":
            return Look(change="comment", author=look.author) if word == "plain" else look
        if word == "deleted":
            return replace(look, change="proposed deletion" if number else None)
        if word == "revised" and look.change != "proposed deletion":
            return replace(look, change="proposed insertion" if number else None)
        if word in ("revauth", "revauthdel"):
            return replace(
                look, author=_name("".join(self._authors.split(";")[number : number + 1]))
            )
        return PLAIN if word == "plain" else look


def _name(source: str) -> str:
    text = re.sub(r"\\u(\d{1,4}) ?(?:\\'..|\?)?", lambda code: chr(int(code[1])), source)
    return re.sub(r"\\'([0-9a-fA-F]{2})", lambda code: chr(int(code[1], 16)), text).strip("; ")


def _field(source: str) -> str:
    """Returns, as RTF, what a field shows though the file holds no result for it."""
    numbers = dict(re.findall(r"\\ff(type|res|defres)(\d{1,3})", source))
    chosen = int(numbers.get("defres", 0) if numbers.get("res", "25") == "25" else numbers["res"])
    if numbers.get("type") == "2":
        return "".join(re.findall(r"\\ffl ([^{}]*)", source)[chosen : chosen + 1])
    if numbers.get("type") == "1":
        sign = check_box(bool(chosen))
    elif symbol := re.search(r'SYMBOL (\d{1,5}) \\\\f "([^"]+)"', source):
        sign = Look(font=symbol[2]).span(chr(int(symbol[1]))).text
    else:
        return ""
    units = memoryview(sign.encode("utf-16", "replace")[2:]).cast("h")
    return "".join(f"\\u{unit} " for unit in units)


class _Restorer:
    """Reads the marks back. A look holds until the next mark, in whichever run that comes."""

    def __init__(self, looks: dict[Look, int]) -> None:
        self._looks, self._look, self._begun = dict(enumerate(looks)), PLAIN, ""

    def __call__(self, text: str) -> Iterator[Inline]:
        text, self._begun = self._begun + text, ""
        if begun := re.search("\ufdd0[0-9]*\\Z", text):  # A run may end within a mark.
            text, self._begun = text[: begun.start()], begun[0]
        for at, piece in enumerate(_MARK.split(text)):
            if at % 2:
                self._look = self._looks.get(int(piece), PLAIN)
            elif piece:
                yield self._look.span(piece)
