"""Turns the bytes of a text file into text."""

import re
from io import BytesIO, TextIOWrapper
from typing import TextIO

from smythe_temporal.documents.readers.model import Unread

_TERMINAL_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_DOUBTFUL = 0.01  # chardet scores a few words of prose above this, and signs among figures below.


def open_text(data: bytes, label: str | None = None) -> tuple[TextIO, list[Unread]]:
    """Returns the text as a stream, and a problem if the bytes do not tell their encoding.

    `label` is the charset that the file declares, and means what it does to a browser.
    """
    import chardet
    import webencodings  # type: ignore[import-untyped]

    data, doubts = _TERMINAL_COLOUR.sub(b"", data), []
    if (declared := webencodings.lookup(label or "")) and declared.name != "replacement":
        encoding = declared.codec_info.name
    else:
        era = chardet.EncodingEra.MODERN_WEB
        found = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1)
        if (encoding := found["encoding"]) is None:
            reason = "It does not hold text. Check its extension, or save it as UTF-8."
            raise Unread("damaged", reason)
        if found["confidence"] < _DOUBTFUL:
            reason = (
                f"Its encoding cannot be told. It was read as {encoding}, so signs such as £ and "
                "accented letters may be wrong. Save it as UTF-8."
            )
            doubts.append(Unread("damaged", reason))
    return TextIOWrapper(BytesIO(data), encoding, errors="replace"), doubts


def decode(data: bytes, label: str | None = None) -> str:
    """Returns the whole text, with every kind of line end as a line feed."""
    return open_text(data, label)[0].read()
