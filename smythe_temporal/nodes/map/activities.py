"""Cuts a list or a data room into a map's items, and compares and collects their results."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from smythe_temporal.documents.activities import room_at
from smythe_temporal.nodes.map.lists import list_in
from smythe_temporal.nodes.map.spec import (
    Collect,
    Compare,
    Dispute,
    Disputes,
    Item,
    Items,
    Split,
    item_id,
)
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.reuse import Reused
from smythe_temporal.spec.steps import Output
from smythe_temporal.tables.spec import Row, Table
from smythe_temporal.worker.call import Call, succeeded
from smythe_temporal.worker.reusing import earlier_run

if TYPE_CHECKING:
    from smythe_temporal.documents import Room

MAX_ITEMS = 50_000


async def split(call: Call, step: Split) -> Outcome:
    """Makes a map's items."""
    listed = step.listed
    if listed is None:
        listed = [item for text in step.texts for item in list_in(await call.values.text(text))]
    if step.room:
        return await _split_room(call, step, await room_at(call, step.room), listed)
    _require_few(len(listed))
    texts = (x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in listed)
    items = [Item(id=str(n), text=await call.keep(text)) for n, text in enumerate(texts, 1)]
    return succeeded(Items(items=items))


async def compare(call: Call, step: Compare) -> Outcome:
    """Words what each row's pieces disagree on, for the call that settles it."""
    from smythe_temporal.nodes.map.collecting import disputes_in

    room, found = await room_at(call, step.room), Disputes(disputes=[])
    for name, keys, text in await disputes_in(step, call.values, room):
        found.disputes.append(Dispute(name=name, keys=keys, text=await call.keep(text)))
    return succeeded(found)


async def collect(call: Call, step: Collect) -> Outcome:
    """Joins the items' results, in order, and lists those that failed."""
    from smythe_temporal.nodes.map.collecting import collected

    room = await room_at(call, step.room) if step.room else None
    return succeeded(Output(text=await call.keep(await collected(step, call.values, room))))


async def _split_room(call: Call, step: Split, room: "Room", groups: list[object]) -> Outcome:
    from smythe_temporal.nodes.map.carrying import carry_over
    from smythe_temporal.nodes.map.grouping import content_of, rows_of, texts_of

    rows, unread = await asyncio.to_thread(rows_of, room, step, groups)
    table = Table(columns=step.columns, rows=rows, basis=step.basis)
    for row in rows if step.columns else []:
        if row.item not in unread:
            row.content = await asyncio.to_thread(content_of, room, row.files)
    earlier = await earlier_run(call, step.reuse)
    old = earlier and Table.from_output(await earlier.output(call.node) or "")
    cells = await asyncio.to_thread(carry_over, old, table, room) if old else 0
    found = Items(items=[], row_schema=step.row_schema)
    used = Counter(["reduce"])
    for row in rows:
        if row.is_a_group:
            found.groups[row.item] = row.files
        if row.item in unread:
            found.unread[row.item] = row.error
        elif row.copy_of:
            found.copies[row.item] = row.copy_of
        else:
            found.partly_read |= {row.item: row.error} if row.error else {}
            texts = await asyncio.to_thread(texts_of, room, row.files, step)
            for text, id in zip(texts, _ids(row, used), strict=False):
                kept = await call.keep(text)
                found.items.append(Item(id=id, text=kept, name=row.item, reused=tuple(row.cells)))
            _require_few(len(found.items))
    found.table = await call.keep(table.as_output()) if step.columns else None
    lost = max(_corrections_in(old) - _corrections_in(table), 0) if old else 0
    reuse = Reused(cells=cells, corrections_left_out=lost)
    return succeeded(found, reuse=reuse if cells or lost else None)


def _corrections_in(table: Table) -> int:
    return sum(cell.state == "edited" and not row.copy_of for row, _, cell in table.cells())


def _ids(row: Row, used: Counter[str]) -> Iterator[str]:
    stem = item_id(row.item)
    while True:
        used[stem] += 1
        yield stem if used[stem] == 1 else f"{stem}~{used[stem]}"


def _require_few(count: int) -> None:
    if count > MAX_ITEMS:
        raise BadInput(f"A map may have {MAX_ITEMS:,} items. Split the work into several runs.")
