"""Turns documents and queries into the same search terms."""

import re
from itertools import pairwise

from smythe_temporal.spec.words import RUN, STOP_WORDS, normal, pairs, words_of

_BROKEN_WORD = re.compile(r"\b([^\W\d]+)-\n([^\W\d]+)")
_MAX_TERMS = 64

MAX_CHARS = 2000
"""How much of a query is used."""


def indexed(text: str) -> str:
    """Returns a text's terms. A word broken at a line's end is found as one word or as two."""
    text = _BROKEN_WORD.sub(r"\1\2 \1 \2", normal(text))
    return RUN.sub(lambda run: f" {' '.join([*pairs(run[0]), run[0][-1]])} ", text)


def expressions(query: str) -> tuple[str, str]:
    """Returns what matches any word of the query, and what matches two neighbours together."""
    words = phrases(query)
    near = [f"NEAR({first} {second}, 8)" for first, second in pairwise(words)]
    return " OR ".join(words) or '""', " OR ".join(near) or '""'


def runs(quote: str) -> str:
    """Returns what matches a quote, or a run of its words: a page's end may break the rest."""
    words = words_of(quote[:MAX_CHARS])[:_MAX_TERMS]
    length = min(max(len(words) // 2, 1), 5)
    parts = [words, *(words[at : at + length] for at in range(0, len(words) - length + 1, length))]
    return " OR ".join(f'"{" ".join(part)}"' for part in parts)


def phrases(query: str) -> list[str]:
    """Returns the query's words that count, quoted so that FTS5 takes none for syntax."""
    words = words_of(query[:MAX_CHARS])
    kept = [word for word in words if word not in STOP_WORDS] or words
    # A lone character of an unspaced script is indexed as the start of a pair.
    quoted = (f'"{word}"*' if len(word) == 1 and RUN.match(word) else f'"{word}"' for word in kept)
    return list(dict.fromkeys(quoted))[:_MAX_TERMS]
