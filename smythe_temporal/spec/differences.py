"""Where two versions of a text differ."""

from difflib import SequenceMatcher

MOST_PAIRS = 4_000_000
"""Matching is quadratic, so beyond this two texts differ as a whole."""


def stretches(old: list[str], new: list[str]) -> list[tuple[bool, list[str], list[str]]]:
    """Returns two texts' lines or words in stretches: whether it is the same, and both sides."""
    if len(old) * len(new) > MOST_PAIRS:
        return [(False, old, new)]
    codes = SequenceMatcher(None, old, new).get_opcodes()
    return [(tag == "equal", old[a:b], new[c:d]) for tag, a, b, c, d in codes]
