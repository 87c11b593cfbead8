"""The page that shows how one run differs from another."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from smythe_temporal.client.asking import is_question
from smythe_temporal.tables.spec import heading
from smythe_temporal.web.changes import hunks
from smythe_temporal.web.common import PAGE_ROWS, RUN, Start, page
from smythe_temporal.web.runs import Viewing

router = APIRouter(include_in_schema=False)


@router.get(RUN + "/diff")
async def diff_page(
    request: Request,
    runs: Viewing,
    id: str,
    old: str = "",
    search: str = "",
    choose: bool = False,
    part: Literal["documents", "cells", "findings"] | None = None,
    start: Start = 0,
) -> Response:
    """Compares a run with `old`, or with the one that it came from, or else offers a choice.

    `start` is the first row shown of the list that `part` names.
    """
    state = await runs.state(id)
    origin = state.forked_from or state.reuse
    if not old and origin and not choose and await runs.has(origin.run):
        old = origin.run
    if not old:
        found = await runs.find(None, search, 0, PAGE_ROWS + 1)
        others = [each for each in found if each.id != id and not is_question(each.id)]
        shown = {"others": others, "search": search, "has_more": len(found) > PAGE_ROWS}
        return await page(request, "compare", run=state, **shown)
    diff = await runs.diff(old, id)
    # A new row or column would bury the answers that have changed.
    diff.cells.sort(key=lambda each: each.change != "changed")
    return await page(
        request,
        "diff",
        run=state,
        old=await runs.state(old),
        diff=diff,
        starts={part: start},
        size=PAGE_ROWS,
        hunks=hunks,
        heading=heading,
    )
