"""Turns documents and queries into the same search terms."""

import re
from itertools import pairwise

from smythe_temporal.spec.words import RUN, STOP_WORDS, normal, pairs, words_of

_BROKEN_WORD = re.compile(r"\b([^\W\d]+)-\n([^\W\d]+)")
_MAX_CHARS, _MAX_TERMS = 2000, 64


def indexed(text: str) -> str:
    """A word broken at a line's end may be one word or two, so it is found as either."""
    text = _BROKEN_WORD.sub(r"\1\2 \1 \2", normal(text))
    return RUN.sub(lambda run: f" {' '.join([*pairs(run[0]), run[0][-1]])} ", text)


def expressions(query: str) -> tuple[str, str]:
    """What matches any word of the query, and what matches two neighbours close together."""
    words = _phrases(query)
    near = [f"NEAR({first} {second}, 8)" for first, second in pairwise(words)]
    return " OR ".join(words) or '""', " OR ".join(near) or '""'


def _phrases(query: str) -> list[str]:
    """The query's words, quoted so that FTS5 takes none of them for syntax."""
    words = words_of(query[:_MAX_CHARS])
    kept = [word for word in words if word not in STOP_WORDS] or words
    # A lone character of an unspaced script is indexed as the start of a pair.
    quoted = (f'"{word}"*' if len(word) == 1 and RUN.match(word) else f'"{word}"' for word in kept)
    return list(dict.fromkeys(quoted))[:_MAX_TERMS]
