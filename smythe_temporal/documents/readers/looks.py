"""Decides the state of a run of text from its formatting, in the same way for every format."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from smythe_temporal.documents.readers.model import TextRun

_SYMBOL_FONTS = ("symbol", "wingdings", "wingdings 2", "wingdings 3", "webdings")
_PRIVATE = 0xF000  # Office stores a sign of a symbol font at its code, or this far above.
_BOXES = dict.fromkeys("🞎🞏□❑", "☐") | {"🗹": "☑", "🗷": "☒", "⌧": "☒"}
_WHITE = re.compile("#?(?:f[5-9a-f]){3}", re.IGNORECASE)
_RAISED_DIGITS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True, slots=True)
class Look:
    """The formatting that bears on what a run of text means."""

    hidden: bool = False
    struck: bool = False
    raised: bool = False
    change: Literal["proposed insertion", "proposed deletion", "comment"] | None = None
    author: str = ""
    font: str = ""
    white: bool = False
    shaded: bool = False
    """Something other than blank paper is behind the text, or may be."""

    @staticmethod
    def of_font(name: str, struck: bool, raised: bool, white: bool = False) -> "Look":
        """Returns a font's look, which for most is `PLAIN` itself."""
        name = name if is_symbol_font(name) else ""
        look = Look(struck=struck, raised=raised, font=name, white=white)
        return PLAIN if look == PLAIN else look

    def span(self, text: str) -> TextRun:
        """Returns the text in the one state that matters most."""
        if self.font and is_symbol_font(self.font):
            text = text.translate(_signs(self.font.lower()))
        hidden = self.hidden or (self.white and not self.shaded and not text.isspace())
        if not (hidden or self.change or self.struck):
            return TextRun(text, "raised" if self.raised else "live")
        text = text.translate(_RAISED_DIGITS) if self.raised else text
        if self.change and not hidden:
            return TextRun(text, self.change, self.author)
        return TextRun(text, "hidden" if hidden else "struck")


PLAIN = Look()


def is_white(rgb: str) -> bool:
    """Returns whether a colour in hexadecimal is too pale to see on paper."""
    return bool(_WHITE.fullmatch(rgb))


def is_symbol_font(name: str) -> bool:
    """Returns whether a font draws signs in the place of letters."""
    return name.lower() in _SYMBOL_FONTS


@cache
def _signs(font: str) -> dict[int, str]:
    from mammoth.docx.dingbats import dingbats  # type: ignore[import-untyped]

    signs = {code: chr(sign) for (name, code), sign in dingbats.items() if name.lower() == font}
    return {
        at + code: _BOXES.get(sign, sign) for code, sign in signs.items() for at in (0, _PRIVATE)
    }
