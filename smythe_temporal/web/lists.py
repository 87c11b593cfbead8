"""The console's lists: the inbox, and the runs."""

from datetime import UTC, datetime
from typing import NamedTuple, get_args

from fastapi import APIRouter, Request, Response

from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.state import RunState, RunStatus
from smythe_temporal.web.access import AnyCaller, why_not
from smythe_temporal.web.common import PAGE_ROWS, Start, go_to, page, wants_a_page
from smythe_temporal.web.runs import Runs, Viewing
from smythe_temporal.web.service import TheService

router = APIRouter(include_in_schema=False)


class Waiting(NamedTuple):
    """An open gate, as the inbox lists it."""

    run: RunState
    gate: OpenGate
    is_mine: bool
    """The reader's decision would count."""
    age_s: float


@router.get("/")
async def inbox(
    request: Request, service: TheService, caller: AnyCaller, run: str = "", start: Start = 0
) -> Response:
    """Shows the open gates of all runs or of one: first the reader's own, and the oldest first."""
    if "view" not in caller.roles and "submit" in caller.roles and wants_a_page(request):
        return go_to("/new")
    now = datetime.now(UTC)
    gates = [
        Waiting(
            state,
            gate,
            is_mine=not why_not(caller, gate, gate.to_pass),
            age_s=(now - (gate.opened_at or state.started_at or now)).total_seconds(),
        )
        for state in await Runs(service, caller.having("view")).still_open()
        for gate in state.waiting_for
        if run in ("", state.id)
    ]
    gates.sort(key=lambda each: (not each.is_mine, -each.age_s))
    start = min(start, max(len(gates) - 1, 0) // PAGE_ROWS * PAGE_ROWS)  # as gates are decided
    return await page(request, "inbox", gates=gates, only=run, start=start, size=PAGE_ROWS)


@router.get("/runs")
async def run_list(
    request: Request,
    runs: Viewing,
    status: RunStatus | None = None,
    search: str = "",
    start: Start = 0,
) -> Response:
    """Shows a page of the caller's runs. It does not count them, which would read them all."""
    found = await runs.find(status, search, start, PAGE_ROWS + 1)
    return await page(
        request,
        "runs",
        found=found,
        statuses=get_args(RunStatus),
        status_shown=status,
        search=search,
        start=start,
        size=PAGE_ROWS,
    )
