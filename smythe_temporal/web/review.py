"""The routes that estimate a run, compare two, and ask about one."""

from fastapi import APIRouter, Request, Response
from pydantic import Field

from smythe_temporal.client import asking
from smythe_temporal.client.diff import Diff
from smythe_temporal.planning.estimate import Estimate
from smythe_temporal.spec.base import Budget
from smythe_temporal.spec.state import RunState
from smythe_temporal.web import api, uploads
from smythe_temporal.web.common import RUN, path
from smythe_temporal.web.runs import RequestBody, Submitting, Viewing

router = APIRouter(prefix=api.PREFIX, responses=api.router.responses)


class Query(RequestBody):
    """A question about a run."""

    question: str = Field(default="", max_length=asking.LONGEST_QUESTION)
    model: str | None = None
    """The run's own, when left out."""
    max_budget_usd: Budget | None = None
    """$5, when left out."""


@router.post("/estimate", max_body_size=uploads.MAX_UPLOAD_BYTES, openapi_extra=api.SUBMISSION_BODY)
async def estimate(runs: Submitting, request: Request) -> Estimate:
    """Says what a submission would read and cost. It calls no model, and keeps nothing."""
    async with api.submitted(runs, request) as (submission, documents):
        return await runs.estimate(submission, documents)


@router.get(RUN + "/diff")
async def diff(runs: Viewing, id: str, old: str | None = None) -> Diff:
    """Compares a run with an earlier one, which is by default the one that it reused."""
    return await runs.diff(old, id)


@router.post(RUN + "/ask", status_code=202)
async def ask(runs: Submitting, id: str, query: Query, response: Response) -> RunState:
    """Starts a small run that answers a question from this one's documents and results."""
    state = await runs.ask(id, query.question, query.model, query.max_budget_usd)
    response.headers["Location"] = api.PREFIX + path("runs", state.id)
    return state
