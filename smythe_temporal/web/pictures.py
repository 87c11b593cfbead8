"""The console's page that shows where a citation points in a PDF or a scan."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from smythe_temporal.client.pictures import pages_of
from smythe_temporal.client.quotes import CitedPlace
from smythe_temporal.web.common import RUN, page
from smythe_temporal.web.runs import Viewing

router = APIRouter(include_in_schema=False)


@router.get(RUN + "/pages")
async def cited_pages(
    request: Request,
    runs: Viewing,
    id: str,
    file: str = "",
    number: Annotated[int, Query(alias="page")] = 1,
    at: Annotated[tuple[int, ...], Query(max_length=2000)] = (),
) -> Response:
    """Shows a page. `at` holds the start and the end of each stretch of text to highlight."""
    state = await runs.state(id)
    place = CitedPlace(file=file, page=number, spans=tuple(zip(at[::2], at[1::2], strict=False)))
    if not (cited := (await pages_of(runs.connection, state, [place])).get(place)):
        raise HTTPException(404, "This run has no such page of a PDF or a scan. Open a citation.")
    return await page(request, "pictured", run=state, file=file, cited=cited)
