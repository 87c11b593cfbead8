"""Keeps a file's name, such as `__init__ *draft*.txt`, from being read as Markdown.

Within each name, punctuation is swapped for stand-ins that no parser knows. Each format swaps them
back in its own way, once the Markdown has been read.
"""

import re
from collections.abc import Callable, Sequence
from string import punctuation
from typing import Any

from smythe_temporal.documents.spec import FileInfo

_PRIVATE_USE = 0xF0000
_TO_STAND_INS = {ord(each): _PRIVATE_USE + ord(each) for each in punctuation}
_STAND_IN = re.compile(f"[{''.join(map(chr, _TO_STAND_INS.values()))}]")
_LIKE_MARKDOWN = re.compile(r"[*`\[<~|\\&]|(?<![^\W_])_|_(?![^\W_])|^([#>+-]|\d+[.)] )")
_EXTENSION = re.compile(r"\.[^\W_]+")


def with_names_kept(body: Any, files: Sequence[FileInfo] | None) -> Any:
    """Returns a text, or a JSON value, with stand-ins wherever it names one of the files."""
    known = (name for file in files or () for name in (file.name, file.name.rpartition("/")[2]))
    names = set(filter(_LIKE_MARKDOWN.search, known))
    lengths = sorted(set(map(len, names)), reverse=True)

    def kept(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: kept(item) for key, item in value.items()}
        if isinstance(value, list):
            return [kept(item) for item in value]
        if not isinstance(value, str):
            return value
        pieces, done = [], 0
        # A room may have thousands of names, so each is looked for only where an extension ends.
        for end in (found.end() for found in _EXTENSION.finditer(value)):
            endings = (value[max(end - length, done) : end] for length in lengths)
            if name := next(filter(names.__contains__, endings), None):
                pieces += [value[done : end - len(name)], name.translate(_TO_STAND_INS)]
                done = end
        rest = value[done:]
        return "".join([*pieces, rest.translate(_TO_STAND_INS) if rest in names else rest])

    return kept(body) if names else body


def with_names_restored(text: str, escape: Callable[[str], str]) -> str:
    """Returns the text with each stand-in's own character, escaped for the format."""
    return _STAND_IN.sub(lambda found: escape(chr(ord(found[0]) - _PRIVATE_USE)), text)
