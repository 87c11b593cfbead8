"""The errors that every package may raise."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class SmytheError(Exception):
    """Its text is for the user: it names the cause and the next step."""


class BadInput(SmytheError, ValueError):
    """A mistake in a file, an option or a setting, found before any spend."""


def missing_extra(feature: str, extra: str) -> BadInput:
    """The error for a feature whose optional dependencies are not installed."""
    return BadInput(
        f"{feature} needs the {extra!r} extra. In a clone of smythe-temporal, run: "
        f'pip install ".[{extra}]"'
    )


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no known name is close."""
    names = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold(), names, n=1)
    return f" Did you mean {names[close[0]]!r}?" if close else ""


Place = tuple[str | int, ...]


class Mistake(NamedTuple):
    """One thing that is wrong with a file or a request, and where."""

    place: Place
    text: str
