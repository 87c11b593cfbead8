"""Where sentences end, in a memo and in its sources."""

import re
from collections.abc import Iterator

CITED = "\ue002"
"""Fills the place of a citation, so that nothing inside one ends a sentence."""
BULLET = r"(?:[-*+•◦▪●■]|\d{1,3}[.)])[ \t]"

_ABBREVIATION = re.compile(
    r"\b(?:[A-Za-z]|Inc|Ltd|Co|Corp|Nos?|Mrs?|Ms|Dr|St|Art|Sec|Rs|vs|pp|approx"
    r"|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\Z"
)
_END = re.compile(
    # Citations and notes' marks that follow the full stop are still that sentence's.
    rf"(?:(?P<stop>[.!?])[\"”\u2019')*_]{{0,4}}(?:\s{{0,4}}(?:{CITED}++|\[\^?\w{{1,20}}\](?!:))){{0,20}}"
    rf"\s++(?![a-z])|[。\uff01\uff1f]|\n[^\S\n]*+\n\s*+(?![a-z])|\n(?=[ \t]{{0,12}}{BULLET})"
    rf"|{CITED}[^\S\n]{{0,4}}\n(?=[A-Z*]))"
)


def sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    """Yields the offset after each sentence that ends between these offsets."""
    for found in _END.finditer(text, start, end):
        before = text[max(found.start() - 8, 0) : found.start()]
        is_short_for = found["stop"] == "." and _ABBREVIATION.search(before)
        if not is_short_for or re.search(rf"{CITED}|\n\s*\n", found[0]):
            yield found.end()
