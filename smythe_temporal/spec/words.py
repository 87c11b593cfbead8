"""What a word is, in any script, for searching documents and memory."""

import re
import unicodedata
from itertools import pairwise

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"  # Japanese, Chinese
)
"""Scripts that put no space between words."""

# Korean has spaces, but joins its particles to the word before.
RUN = re.compile(f"[{UNSPACED}\uac00-\ud7a3]+")
_INVISIBLE = re.compile("[\xad\u200b-\u200d\u2060\ufeff]")
_VOWEL_POINTS = re.compile("[\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652]")  # Hebrew, Arabic
_COMMONEST = """
    a about after all also am an and any are as at be been before being between both but by can
    could did do does doing during each few for from had has have having he her here him his how i
    if in into is it its many may me might more most much must my of on or other our s shall she
    should so some such t than that the their them then there these they this those to too us very
    was we were what when where whether which while who whom whose why will with would you your
"""
STOP_WORDS = frozenset(_COMMONEST.split())


def normal(text: str) -> str:
    """Returns text without the differences of case and form that a search ignores."""
    text = text.replace("™", " ")  # NFKC would join "TM" to the name before it.
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return _VOWEL_POINTS.sub("", text).casefold()


def pairs(run: str) -> list[str]:
    """Each two neighbouring characters, which stand for words where there are no spaces."""
    return [first + second for first, second in pairwise(run)]


def words_of(text: str) -> list[str]:
    """Splits text into the words that are searched for."""
    text = RUN.sub(lambda run: f" {' '.join(pairs(run[0])) or run[0]} ", normal(text))
    text = "".join(c if unicodedata.category(c)[0] in "LNM" or c in ".," else " " for c in text)
    # "7,060" and "12.3" stay whole.
    return re.sub(r"(?<!\d)[.,]|[.,](?!\d)", " ", text).split()
