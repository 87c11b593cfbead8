"""What a person changes at a gate: checks made while they type, and the changes in their form."""

import asyncio
import json
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import Field
from starlette.datastructures import FormData

from smythe_temporal.client.quotes import Sources, room_of
from smythe_temporal.client.results import node_named
from smythe_temporal.documents.citations import parse_citations
from smythe_temporal.reports.words import node_of
from smythe_temporal.spec.base import Model, counted
from smythe_temporal.spec.edits import MAX_CELL_CHARS, MAX_CELLS, MAX_EDIT_CHARS
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.lifecycle import Shown
from smythe_temporal.spec.state import NodeState, RunState
from smythe_temporal.tables.corrections import correct
from smythe_temporal.tables.spec import Row, Table
from smythe_temporal.web.changes import hunks
from smythe_temporal.web.common import NODE, page
from smythe_temporal.web.grid import TABLE, TheGrid, finished_grids, whole_snapshot
from smythe_temporal.web.runs import Approving, RequestBody, Runs, Verdict
from smythe_temporal.web.snapshots import Snapshot
from smythe_temporal.web.uploads import MAX_REQUEST_BYTES
from smythe_temporal.worker.edits import rewritten, verified

if TYPE_CHECKING:
    from smythe_temporal.documents import Room

router = APIRouter(include_in_schema=False)


class Corrections(RequestBody):
    """Values that a person has typed, each under `ITEM/COLUMN`."""

    cells: Annotated[dict[str, str], Field(max_length=MAX_CELLS)]


class Rewrite(RequestBody):
    """A text as a person has it in the editor."""

    text: str


class CheckedCell(Model):
    """What would become of one correction."""

    was: str = ""
    now: str = ""
    problem: str = ""
    changes_nothing: bool = False


@router.post(TABLE + "/check", max_body_size=MAX_REQUEST_BYTES)
async def check_cells(runs: Approving, grid: TheGrid, typed: Corrections) -> dict[str, CheckedCell]:
    """Says how each value would be read, or why it does not fit. It changes nothing."""
    return await _checked_cells(runs, grid.run, grid.table, typed.cells)


@router.post(NODE + "/check", max_body_size=MAX_REQUEST_BYTES)
async def check_text(
    request: Request,
    runs: Approving,
    snapshot: Annotated[Snapshot, Depends(whole_snapshot)],
    node: str,
    typed: Rewrite,
) -> Response:
    """Shows what a rewrite would change, and what its check would find. It changes nothing."""
    state = snapshot.state
    old = await _text_of(runs, state, node)
    async with room_of(runs.connection, state) as room:
        try:
            new, problem = await asyncio.to_thread(_rewritten, node, old, typed.text, room), ""
        except BadInput as error:
            new, problem = typed.text[:MAX_EDIT_CHARS], str(error)
        sources = Sources(room)
        after, before = await sources.read(node, new), await Sources(room).read(node, old)
    known = {(each.written, each.claim) for each in before.untraced}
    return await page(
        request,
        "rewrite",
        run=state,
        problem=problem,
        written=after,
        sources=sources.all,
        untraced=[each for each in after.untraced if (each.written, each.claim) not in known],
        changes_nothing=not problem and new.strip() == old.strip(),
        hunks=await asyncio.to_thread(hunks, old, new),
    )


def editable(state: RunState, nodes: list[NodeState]) -> list[str]:
    """Returns the nodes whose text is work: not a reviewer's verdict, nor a person's answer."""
    answers = {node_of(each.gate) for each in state.decisions if each.decision == "answer"}
    return [x.id for x in nodes if x.output is not None and not x.hands_on and x.id not in answers]


def changes_in(form: FormData) -> dict[str, Any]:
    """Returns the fields of a verdict that hold the changes in a gate's form."""
    changes: dict[str, Any] = {"node": form.get("changed")}
    if edit := str(form.get("edit", "")):
        changes["edit"] = edit.replace("\r\n", "\n")
    if cells := str(form.get("cells", "")):
        try:
            changes["cells"] = json.loads(cells)
        except ValueError:
            raise BadInput("The corrections came in damaged. Send them again.") from None
    return changes


async def is_in_place(runs: Runs, state: RunState, verdict: Verdict, edited: set[str]) -> bool:
    """Whether these nodes hold all of the verdict's changes already, as after a second click."""
    nodes = [each for each in state.nodes if each.id in edited]
    grids = await finished_grids(runs, state, nodes)
    if verdict.cells:
        cells = {place: str(value) for place, value in verdict.cells.items()}
        checked = await _checked_cells(runs, state, grids[0].table, cells) if grids else {}
        if not checked or not all(each.changes_nothing for each in checked.values()):
            return False
    if verdict.edit is None:
        return True
    for node in edited - {each.table.node for each in grids}:
        old = await _text_of(runs, state, node)
        async with room_of(runs.connection, state) as room:
            with suppress(BadInput):
                return old == await asyncio.to_thread(_rewritten, node, old, verdict.edit, room)
    return False


async def _text_of(runs: Runs, state: RunState, node: str) -> str:
    if (output := node_named(state, node).output) is None:
        raise HTTPException(409, f"{node} is being written again. Your edit is kept in this tab.")
    return await runs.connection.store.of(state.id).text(output)


def _rewritten(node: str, old: str, new: str, room: "Room | None") -> str:
    if not (new := new.strip()):
        raise BadInput("The text is empty. To drop it, reject it or send it back.")
    if (over := len(new) - MAX_EDIT_CHARS) > 0:
        raise BadInput(f"The text is {counted(over, 'character')} too long. Shorten it.")
    return str(rewritten(Shown(path=node, text=""), old, new, room).text)


async def _checked_cells(
    runs: Runs, state: RunState, table: Table, cells: dict[str, str]
) -> dict[str, CheckedCell]:
    def each(room: "Room | None") -> dict[str, CheckedCell]:
        rows = {row.item: row for row in table.rows}
        return {
            place: _checked_cell(table, rows.get(place.rpartition("/")[0]), place, text, room)
            for place, text in cells.items()
        }

    if not any(map(parse_citations, cells.values())):  # opening the documents takes a while
        return await asyncio.to_thread(each, None)
    async with room_of(runs.connection, state) as room:
        return await asyncio.to_thread(each, room)


def _checked_cell(
    table: Table, row: Row | None, place: str, text: str, room: "Room | None"
) -> CheckedCell:
    column = place.rpartition("/")[2]
    if row is None or column not in row.cells:
        return CheckedCell(problem="The table no longer has this cell.")
    was, copy = str(row.cells[column]), row.model_copy(update={"cells": dict(row.cells)})
    if (over := len(text) - MAX_CELL_CHARS) > 0:
        return CheckedCell(was=was, problem=f"This is {counted(over, 'character')} too long.")
    alone = table.model_copy(update={"rows": [copy]})
    try:
        edits = correct(alone, table.node, {place: text}, partial(verified, room=room))
    except BadInput as error:
        return CheckedCell(was=was, problem=str(error).removeprefix(f"{place[:200]}: "))
    return CheckedCell(was=was, now=str(copy.cells[column]), changes_nothing=not edits)
