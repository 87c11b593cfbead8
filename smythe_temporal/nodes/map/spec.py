"""The steps that cut a list or a data room into items, and compare and collect their results."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Self

from smythe_temporal.spec.base import Frozen, Model, digest
from smythe_temporal.spec.journal import NodeRecord
from smythe_temporal.spec.request import Reuse
from smythe_temporal.spec.steps import Output, Step
from smythe_temporal.spec.values import Ref, Value
from smythe_temporal.tables.spec import Column

FOLDER = "folder"
"""The `group_by` that names no node."""


class Item(Frozen):
    """One thing that a map runs over."""

    id: str
    text: Value
    name: str | None = None
    """The file, or the group of files, that it is a piece of."""
    reused: tuple[str, ...] = ()
    """The columns whose cells its row has taken from an earlier run."""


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
    groups: dict[str, list[str]] = {}
    """The files of each row that is not simply the file of its name."""
    table: Value | None = None
    """For a map with columns: its table, with the cells that were reused and no others."""
    row_schema: dict[str, Any] | None = None
    """What the pieces of one document must fit together, where each has an `output_schema`."""

    @classmethod
    def of(cls, record: NodeRecord) -> Self | None:
        """Returns the items that a map has been split into, if it has."""
        done = [x for key, x in record.steps.items() if "/split/" in key and x.status == "ok"]
        return cls.model_validate(done[-1].result) if done else None


class Split(Step[Items]):
    """Of a room, a text that holds a list, or a list."""

    activity = "smythe.split"
    returns = Items

    room: Ref | None = None
    texts: list[Value] = []
    """They hold the list, or with a room the groups of its files."""
    listed: list[Any] | None = None
    max_bytes: int
    files: list[str] = []
    group_by: str | None = None
    first_chars: int | None = None
    row_schema: dict[str, Any] | None = None
    columns: dict[str, Column] = {}
    basis: str = ""
    reuse: Reuse | None = None

    @property
    def prepares(self) -> bool:
        return True


class ItemResult(Frozen):
    """What came of one item."""

    name: str
    item: Value | None = None
    texts: list[Value] = []
    error: str | None = None


def settler_id(first_item: str, results: Iterable[ItemResult], comments: Iterable[str]) -> str:
    """The id of the node that settles these pieces. Other answers or comments get another node."""
    said = digest([result.texts for result in results], list(comments))
    return f"{first_item}~settled-{said[:8]}"


def by_row(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Returns the pieces of each file or group, by its name."""
    rows = defaultdict(list)
    for item in items:
        rows[item.name or item.id].append(item)
    return rows


class Dispute(Frozen):
    """What the pieces of one row disagree on."""

    name: str
    keys: list[str]
    """The columns, or the properties of the schema."""
    text: Value
    """Their answers, and any documents that must be weighed with them."""


class Disputes(Model):
    """The rows that need one more call."""

    disputes: list[Dispute] = []


class Compare(Step[Disputes]):
    """Finds the rows whose pieces disagree."""

    activity = "smythe.compare"
    returns = Disputes

    results: list[ItemResult]
    room: Ref
    table: Value | None = None
    row_schema: dict[str, Any] | None = None
    groups: dict[str, list[str]] = {}
    max_bytes: int


class Collect(Step[Output]):
    """A map's results as one text: sections, rows of JSON, or a table."""

    activity = "smythe.collect"
    returns = Output

    results: list[ItemResult]
    as_rows: bool
    partly_read: dict[str, str] = {}
    copies: dict[str, str] = {}
    groups: dict[str, list[str]] = {}
    settled: list[ItemResult] = []
    """What came of each row's dispute."""
    row_schema: dict[str, Any] | None = None
    table: Value | None = None
    room: Ref | None = None
    earlier: Value | None = None
    """The table that the map gave before it was opened again, whose edited cells stay."""
    edits: list[tuple[Value, Value]] = []
    """For any other output: each edit that a person has made of it, as before and after."""

    @classmethod
    def of(cls, items: Items, results: list[ItemResult], **fields: Any) -> Self:
        """Returns the step for these items' results, with a failure for each unread file."""
        unread = [ItemResult(name=name, error=why) for name, why in items.unread.items()]
        shared = ("partly_read", "copies", "groups", "row_schema", "table")
        own = {key: getattr(items, key) for key in shared}
        return cls(results=[*results, *unread], **own, **fields)
