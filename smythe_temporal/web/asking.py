"""The page on which a person asks about a run, and reads the cited answer."""

import secrets

from fastapi import APIRouter, HTTPException, Request, Response

from smythe_temporal.client import asking
from smythe_temporal.client.quotes import check_texts
from smythe_temporal.client.results import executions_of, graph_of
from smythe_temporal.reports.advice import advice_in
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.state import RunState
from smythe_temporal.web.common import RUN, go_to, page, path, status_and_text, texts_of
from smythe_temporal.web.console import snapshot_of
from smythe_temporal.web.runs import Runs, Submitting, Viewing

QUESTIONS_LISTED = 20

router = APIRouter(include_in_schema=False)


@router.get(RUN + "/ask")
async def ask_page(request: Request, runs: Viewing, id: str) -> Response:
    """Shows the form for a question. If the run is itself a question, its answer comes first."""
    snapshot = await snapshot_of(request, runs, id)
    return await _shown(request, runs, snapshot.state, snapshot.version)


@router.post(RUN + "/ask")
async def send_question(request: Request, runs: Submitting, id: str) -> Response:
    """Starts the run that answers, or shows the form again with the reason why not."""
    state, form = await runs.state(id), texts_of(await request.form())
    runs.caller.having("view")  # a refusal shows the run
    typed = form.get("question", "")
    try:
        answer = await runs.ask(id, typed.strip(), None, None, form.get("key"))
    except (HTTPException, BadInput) as error:
        return await _shown(request, runs, state, None, typed, *status_and_text(error))
    return go_to(path("runs", answer.id, "ask"))


async def _shown(
    request: Request,
    runs: Runs,
    state: RunState,
    version: str | None,
    typed: str = "",
    status: int = 200,
    refusal: str = "",
) -> Response:
    subject = await asking.subject_of(runs.connection, state.id)
    answers, sources, files = (
        await check_texts(runs.connection, state, [(None, state.output)])
        if subject and state.output
        else ([], [], None)
    )
    family = asking.family_of(state.id)
    asked = await runs.find(None, family, 0, QUESTIONS_LISTED + 1)
    return await page(
        request,
        "ask",
        status,
        run=state,
        version=version,
        subject=await runs.state(subject) if subject else state,
        question=await _question_of(runs, state) if subject else None,
        advice=advice_in(state.error),
        answers=answers,
        sources=sources,
        files=files,
        family=family,
        others=[each for each in asked if each.id != state.id and each.id.startswith(family)],
        listed=QUESTIONS_LISTED,
        typed=typed,
        refusal=refusal,
        longest=asking.LONGEST_QUESTION,
        budget=runs.budget_for_question(None),
        key=secrets.token_hex(16),  # makes a second click the same question
    )


async def _question_of(runs: Runs, state: RunState) -> str:
    """A run's state has only the start of a long goal."""
    executions = await executions_of(runs.connection, state.id)
    if not (plan := executions[-1].carry.journal.plan if executions else None):
        return state.goal
    return (await graph_of(plan, runs.connection.store.of(state.id))).inputs["question"] or ""
