"""Cuts a list or a data room into a map's items, and puts their results together."""

import asyncio
import json
import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from smythe_temporal.documents.activities import room_at
from smythe_temporal.documents.spec import Document, Piece
from smythe_temporal.nodes.map.spec import Collect, Item, ItemResult, Items, Split, item_id
from smythe_temporal.planning.synthesis import as_row, loosely_parsed
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.prose import listing
from smythe_temporal.spec.steps import Output
from smythe_temporal.worker.call import Call, succeeded

if TYPE_CHECKING:
    from smythe_temporal.documents import Room

MAX_ITEMS = 50_000
FAILED = "## Items that failed"
FAILURES_LISTED = 1000
_MARKER = re.compile(r"(?:[-*•]|(\d+)[.)])[ \t]+")
_NUMBERED_HEADING = re.compile(r"^(?:#+ +(?:\*\*)?|\*\*)\d+[.)] ", re.MULTILINE)


async def split(call: Call, step: Split) -> Outcome:
    """Makes a map's items."""
    if step.room:
        return succeeded(await _pieces(call, await room_at(call, step.room), step.max_bytes))
    listed = step.listed
    if listed is None:
        listed = [item for text in step.texts for item in _list_in(await call.values.text(text))]
    _require_few(len(listed))
    texts = (x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in listed)
    items = [Item(id=str(n), text=await call.keep(text)) for n, text in enumerate(texts, 1)]
    return succeeded(Items(items=items))


async def collect(call: Call, step: Collect) -> Outcome:
    """Joins the items' results, in order, and lists those that failed."""
    by_name: dict[str, list[ItemResult]] = defaultdict(list)
    for result in step.results:
        by_name[result.name].append(result)
    copies: dict[str, list[str]] = defaultdict(list)
    for copy, original in step.copies.items():
        copies[original].append(copy)
    rows, sections, failures = [], [], {}
    for name, results in by_name.items():
        texts = [await call.values.text(text) for result in results for text in result.texts]
        title = await call.values.text(results[0].item or name)
        if error := _error_of(results, step.partly_read.get(name, "")):
            failures[f"{name}: {title[:80]}" if title != name else name] = error
            failures |= dict.fromkeys(copies[name], error)
        if step.as_rows:
            row = {"item": title, **as_row(map(loosely_parsed, texts))}
            row |= {"error": error} if error else {}
            rows += [row, *({**row, "item": copy, "copy_of": name} for copy in copies[name])]
        elif texts:
            sections.append("\n\n".join([f"## {' '.join(title.split())[:100]}", *texts]))
            sections += (f"## {copy}\n\nIt is a copy of {name}." for copy in copies[name])
    sections += filter(None, [listing(FAILED, failures, FAILURES_LISTED)])
    text = "\n\n".join(sections) or "The list was empty."
    whole = json.dumps(rows, ensure_ascii=False, indent=1) if step.as_rows else text
    return succeeded(Output(text=await call.keep(whole)))


def _error_of(results: list[ItemResult], unread_parts: str) -> str:
    errors = [result.error for result in results if result.error]
    some = 0 < len(errors) < len(results)
    count = f"{len(errors)} of its {len(results)} parts failed." if some else ""
    return " ".join(filter(None, [count, *list(dict.fromkeys(errors))[:3], unread_parts]))


def _list_in(text: str) -> list[Any]:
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


async def _pieces(call: Call, room: "Room", max_bytes: int) -> Items:
    found = Items(items=[])
    used: Counter[str] = Counter(["reduce"])
    for file in await asyncio.to_thread(room.files):
        if not file.chars:
            found.unread[file.name] = (
                " ".join(each.reason for each in file.problems[:1]) or "Empty."
            )
            continue
        if file.copy_of:
            found.copies[file.name] = file.copy_of
            continue
        document = await asyncio.to_thread(room.document, file.name)
        if file.unread_parts:
            found.partly_read[file.name] = file.unread_parts
        stem = item_id(file.name)
        for piece in await asyncio.to_thread(_fitting, document, max_bytes):
            used[stem] += 1
            id = stem if used[stem] == 1 else f"{stem}~{used[stem]}"
            found.items.append(Item(id=id, text=await call.keep(piece.text), name=file.name))
        _require_few(len(found.items))
    return found


def _fitting(document: Document, max_bytes: int) -> list[Piece]:
    from smythe_temporal.documents import split

    text = document.text
    return split(document, max(max_bytes * len(text) // len(text.encode(errors="replace")), 1000))


def _require_few(count: int) -> None:
    if count > MAX_ITEMS:
        raise BadInput(f"A map may have {MAX_ITEMS:,} items. Split the work into several runs.")
