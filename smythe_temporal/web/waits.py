"""The page on which a person sends the event that a node is waiting for."""

import secrets

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.datastructures import FormData

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.waits import OpenWait
from smythe_temporal.web.answers import answer_in, fields_of
from smythe_temporal.web.common import NODE, go_to, page, path, status_and_text
from smythe_temporal.web.runs import Submitting, Viewing

ANY_DATA = {"title": "Data", "anyOf": [{}, {"type": "null"}]}
"""Stands for the schema of an event that has none, which may come with no data at all."""

router = APIRouter(include_in_schema=False)


@router.get(NODE + "/event")
async def event_page(request: Request, runs: Viewing, id: str, node: str) -> Response:
    """Shows the form for the event, or the node's page if it waits for none."""
    state = await runs.state(id)
    if wait := _wait_of(state, node):
        return await _shown(request, state, wait, FormData())
    return go_to(path("runs", id, "nodes", node))


@router.post(NODE + "/event")
async def send_event(request: Request, runs: Submitting, id: str, node: str) -> Response:
    """Sends the event, or shows its form again with the reason why not."""
    state, form = await runs.state(id), await request.form()
    runs.caller.having("view")  # a refusal shows the run
    if not (wait := _wait_of(state, node)):
        raise HTTPException(409, f"{node} is no longer waiting for an event, so none was sent now.")
    data = answer_in(form, wait.data_schema or ANY_DATA)
    try:
        await runs.send(id, wait.event or "", data, str(form.get("key", "")) or None)
    except (HTTPException, BadInput) as error:
        return await _shown(request, state, wait, form, *status_and_text(error))
    return go_to(path("runs", id))


def _wait_of(state: RunState, node: str) -> OpenWait | None:
    return next((each for each in state.waits if each.node == node and each.event), None)


async def _shown(
    request: Request,
    state: RunState,
    wait: OpenWait,
    form: FormData,
    status: int = 200,
    refusal: str = "",
) -> Response:
    return await page(
        request,
        "event",
        status,
        run=state,
        wait=wait,
        fields=fields_of(wait.data_schema or ANY_DATA),
        form=form,
        refusal=refusal,
        key=secrets.token_hex(16),  # makes a second click the same event
    )
