"""The steps that cut a list or a data room into items, and collect their results."""

import re
from typing import Any

from smythe_temporal.spec.base import Frozen, Model
from smythe_temporal.spec.steps import Output, Step
from smythe_temporal.spec.values import Ref, Value


class Item(Frozen):
    """One thing that a map runs over."""

    id: str
    text: Value
    name: str | None = None
    """The file that it is a piece of."""


def item_id(file: str) -> str:
    """The id of the item that reads this file. Later pieces add `~2`, `~3` and so on."""
    return re.sub(r"[\x00-\x1f\x7f/#:~]", "_", file)[-90:]


class Items(Model):
    """A map's items, and the files that are missing from them."""

    items: list[Item]
    unread: dict[str, str] = {}
    """Files that gave no item, with the reason."""
    partly_read: dict[str, str] = {}
    """Files whose items lack a part of them, with the reason."""
    copies: dict[str, str] = {}
    """Files that gave no item because an identical one did, with its name."""


class Split(Step[Items]):
    """Of a room, a text that holds a list, or a list."""

    activity = "smythe.split"
    returns = Items

    room: Ref | None = None
    texts: list[Value] = []
    listed: list[Any] | None = None
    max_bytes: int


class ItemResult(Frozen):
    """What came of one item."""

    name: str
    item: Value | None = None
    texts: list[Value] = []
    error: str | None = None


class Collect(Step[Output]):
    """A map's results as one text: sections, or rows of JSON."""

    activity = "smythe.collect"
    returns = Output

    results: list[ItemResult]
    as_rows: bool
    partly_read: dict[str, str] = {}
    copies: dict[str, str] = {}
