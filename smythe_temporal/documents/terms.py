"""Turns documents and queries into the same search terms."""

import re
import unicodedata
from itertools import pairwise

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"  # Japanese, Chinese
)
"""Scripts that put no space between words."""

# Korean has spaces, but joins its particles to the word before.
_RUN = re.compile(f"[{UNSPACED}\uac00-\ud7a3]+")
_BROKEN_WORD = re.compile(r"\b([^\W\d]+)-\n([^\W\d]+)")
_INVISIBLE = re.compile("[\xad\u200b-\u200d\u2060\ufeff]")
_VOWEL_POINTS = re.compile("[\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652]")  # Hebrew, Arabic
_MAX_CHARS, _MAX_TERMS = 2000, 64
_STOP_WORDS = """
    a about after all also am an and any are as at be been before being between both but by can
    could did do does doing during each few for from had has have having he her here him his how i
    if in into is it its many may me might more most much must my of on or other our s shall she
    should so some such t than that the their them then there these they this those to too us very
    was we were what when where whether which while who whom whose why will with would you your
"""
_STOP = frozenset(_STOP_WORDS.split())


def indexed(text: str) -> str:
    """A word broken at a line's end may be one word or two, so it is found as either."""
    text = _BROKEN_WORD.sub(r"\1\2 \1 \2", _normal(text))
    return _RUN.sub(lambda run: f" {' '.join([*_pairs(run[0]), run[0][-1]])} ", text)


def expressions(query: str) -> tuple[str, str]:
    """What matches any word of the query, and what matches two neighbours close together."""
    words = _phrases(query)
    near = [f"NEAR({first} {second}, 8)" for first, second in pairwise(words)]
    return " OR ".join(words) or '""', " OR ".join(near) or '""'


def _phrases(query: str) -> list[str]:
    """The query's words, quoted so that FTS5 takes none of them for syntax."""
    words = _words(query[:_MAX_CHARS])
    kept = [word for word in words if word not in _STOP] or words
    # A lone character of an unspaced script is indexed as the start of a pair.
    quoted = (f'"{word}"*' if len(word) == 1 and _RUN.match(word) else f'"{word}"' for word in kept)
    return list(dict.fromkeys(quoted))[:_MAX_TERMS]


def _normal(text: str) -> str:
    text = text.replace("™", " ")  # NFKC would join "TM" to the name before it.
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return _VOWEL_POINTS.sub("", text).casefold()


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]


def _words(query: str) -> list[str]:
    text = _RUN.sub(lambda run: f" {' '.join(_pairs(run[0])) or run[0]} ", _normal(query))
    text = "".join(c if unicodedata.category(c)[0] in "LNM" or c in ".," else " " for c in text)
    # "7,060" and "12.3" stay whole, and FTS5 looks for their parts in sequence.
    return re.sub(r"(?<!\d)[.,]|[.,](?!\d)", " ", text).split()
