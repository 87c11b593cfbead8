"""Finds the list in what a node wrote."""

import re
from typing import Any

from smythe_temporal.planning.synthesis import loosely_parsed
from smythe_temporal.spec.errors import BadInput

FAILED = "## Items that failed"
_MARKER = re.compile(r"(?:[-*•]|(\d+)[.)])[ \t]+")
_NUMBERED_HEADING = re.compile(r"^(?:#+ +(?:\*\*)?|\*\*)\d+[.)] ", re.MULTILINE)


def list_in(text: str) -> list[Any]:
    """Returns the one list that a text holds, as JSON or as prose. Raises `BadInput`."""
    value = loosely_parsed(text)
    if isinstance(value, dict):
        lists = [item for item in value.values() if isinstance(item, list)]
        value = lists[0] if len(lists) == 1 else value
    if isinstance(value, list):
        return value
    lists = _lists_in_prose(value.partition(FAILED)[0]) if isinstance(value, str) else []
    if len(lists) == 1 and not _NUMBERED_HEADING.search(text):
        return lists[0]
    found = "holds several lists" if lists else "is not one list"
    raise BadInput(
        f"What it maps over {found}: {text[:80]!r}. "
        "Give that node an `output_schema` whose type is array."
    )


def _lists_in_prose(text: str) -> list[list[str]]:
    """Each run of items that begin at the margin. An item goes on in the indented lines below it.

    Any other text ends the list, and so does another kind of marker: in `1. Lyon`, `- cheap`,
    nothing tells which are the items.
    """
    lists: list[list[list[str]]] = []
    kind, after_blank = None, False
    for line in text.splitlines():
        if marker := _MARKER.match(line):
            if kind != (kind := "number" if marker[1] else "bullet"):
                lists.append([])
            lists[-1].append([line[marker.end() :]])
        elif kind and not line[:1].strip():
            lists[-1][-1].append(line)
        elif kind and not after_blank:
            lists[-1][-1].append(line)
            # Unless it is the rest of a wrapped sentence, it may be the heading of another list.
            kind = kind if line[0].islower() else "ended"
        else:
            kind = None
        after_blank = not line.strip()
    return [["\n".join(lines).strip() for lines in items] for items in lists]
