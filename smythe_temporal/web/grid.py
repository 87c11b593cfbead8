"""A table as a grid, and the page of one of its cells."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from smythe_temporal.client.quotes import check_texts
from smythe_temporal.client.tables import table_of
from smythe_temporal.reports.words import node_of
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.state import NodeState, RunState
from smythe_temporal.tables.spec import Table, heading
from smythe_temporal.web.access import why_not
from smythe_temporal.web.common import PAGE_ROWS, RUN, Start, page
from smythe_temporal.web.console import snapshot_of
from smythe_temporal.web.rows import STATES, Grid, Query
from smythe_temporal.web.runs import Runs, Viewing
from smythe_temporal.web.snapshots import Snapshot

GRIDS_KEPT = 8
TABLE = RUN + "/table"

router = APIRouter(include_in_schema=False)


async def whole_snapshot(request: Request, runs: Viewing, id: str) -> Snapshot:
    """Returns the run as it is now, or raises a 503 if its nodes cannot be read."""
    snapshot = await snapshot_of(request, runs, id)
    if snapshot.is_partial:
        raise HTTPException(503, "This run's nodes cannot be read just now. Try again.")
    return snapshot


async def _grid_of(
    request: Request, runs: Viewing, id: str, node: str = "", seen: str = ""
) -> Grid:
    """Returns a node's table, or the run's last.

    `seen` is the version that the reader's page has. While that is kept it is the one that is
    given, so rows keep still between pages, and a run that is under way is not read again.
    """
    kept = runs.service.grids.get((id, seen))
    if kept and runs.caller.sees(kept.run.tenant):
        await runs.require(id)
        return kept
    snapshot = await whole_snapshot(request, runs, id)
    state, node = snapshot.state, node or next(reversed(snapshot.tables), "")
    if finished := await finished_grids(runs, state, [x for x in state.nodes if x.id == node]):
        return finished[0]
    try:
        version = digest(snapshot.version, node)[:20]
        return await _kept(
            runs, state, version, lambda: table_of(runs.connection, state, node or None)
        )
    except BadInput:
        which = f"The node {node!r}" if node else "This run"
        raise HTTPException(404, f"{which} has no table, or none yet.") from None


TheGrid = Annotated[Grid, Depends(_grid_of)]


@router.get(TABLE)
async def table_page(
    request: Request, runs: Viewing, id: str, grid: TheGrid, start: Start = 0
) -> Response:
    """Shows a page of a table's rows, as far as they are finished."""
    snapshot = await snapshot_of(request, runs, id)
    gate = gate_after(snapshot.state, grid.table.node)
    return await page(
        request,
        "table",
        run=snapshot.state,
        version=snapshot.version,
        tables=snapshot.tables,
        gate=gate,
        can_decide=gate and not why_not(runs.caller, gate, "reject"),
        view=await view_of(grid, Query.of(request.query_params, start)),
    )


@router.get(TABLE + "/rows")
async def rows_part(request: Request, grid: TheGrid, start: Start = 0) -> Response:
    """Draws the grid alone, for a page that shows it already."""
    view = await view_of(grid, Query.of(request.query_params, start))
    return await page(request, "rows", view=view)


@router.get(TABLE + "/cell")
async def cell_page(
    request: Request, runs: Viewing, grid: TheGrid, item: str, column: str, row: Start = 0
) -> Response:
    """Shows a cell's quotes in their passages. `row` tells apart rows that have one name."""
    table = grid.table
    found = next((x for x in table.rows[row : row + 1] if x.item == item), None) or table.row(item)
    asked, cell = table.column(column), grid.cell(found, column)
    quoted = [(table.node, cell.quote)]
    sources = (await check_texts(runs.connection, grid.run, quoted))[1] if cell.quote else []
    return await page(
        request,
        "cell",
        run=grid.run,
        table=table,
        row=found,
        name=column,
        column=asked,
        cell=cell,
        sources=sources,
        heading=heading,
        states=STATES,
    )


async def finished_grids(runs: Runs, state: RunState, nodes: Sequence[NodeState]) -> list[Grid]:
    """Returns the tables that are these nodes' outputs. A model's own words never count as one."""

    async def read(node: NodeState) -> Table:
        text = await runs.connection.store.of(state.id).text(node.output or "")
        if (table := await asyncio.to_thread(Table.from_output, text)) is None:
            raise BadInput("It is no table.")
        table.node = node.id
        return table

    grids = []
    for node in (x for x in nodes if x.status == "completed" and x.output and not x.model):
        version = digest(state.tenant, node.id, node.output, state.coverage)[:20]
        with suppress(BadInput):
            grids.append(await _kept(runs, state, version, partial(read, node)))
    return grids


async def view_of(grid: Grid, query: Query) -> dict[str, Any]:
    """Returns what the template draws a grid from. A page past the end gives the last one."""
    found = await asyncio.to_thread(grid.find, query)
    last = max(len(found.rows) - 1, 0) // PAGE_ROWS * PAGE_ROWS
    return {
        "grid": grid,
        "query": query,
        "found": found,
        "start": min(query.start, last),
        "last": last,
        "size": PAGE_ROWS,
        "heading": heading,
        "states": STATES,
    }


def gate_after(state: RunState, node: str) -> OpenGate | None:
    """Returns an open gate that shows the node's work, or else work that was made from it."""
    needs = {each.id: each.depends_on for each in state.nodes if "/" not in each.id}
    after, size = {node.partition("/")[0]}, 0
    while len(after) > size:
        size = len(after)
        after.update(id for id, needed in needs.items() if after.intersection(needed))
    gates = [each for each in state.waiting_for if each.kind == "approval"]
    showing = (each for each in gates if node in each.about)
    return next(showing, None) or next((x for x in gates if node_of(x.gate) in after), None)


async def _kept(
    runs: Runs, state: RunState, version: str, read: Callable[[], Awaitable[Table]]
) -> Grid:
    kept, key = runs.service.grids, (state.id, version)
    grid = kept.pop(key, None) or Grid(version, state, await read())
    kept[key] = grid
    if len(kept) > GRIDS_KEPT:
        del kept[next(iter(kept))]
    return grid
