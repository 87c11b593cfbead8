"""Makes Temporal activities of steps and lifecycle calls.

Temporal retries an activity that fails, unseen and uncharged. So a step fails only if it is known
to have sent nothing, and every other end becomes an outcome.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.journal import Outcome, Ticket
from smythe_temporal.spec.lifecycle import LifecycleCall
from smythe_temporal.spec.steps import Recover, Step
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.tools.calling import describe_error
from smythe_temporal.worker.call import Activity, Call, NotSent, OutOfTime, Site, failed

ASK_EVERY = timedelta(seconds=2)
TO_STOP_S = 3
"""A cancellation reaches a call with the answer to its next heartbeat."""


log = logging.getLogger(__name__)


def step(site: Site, work: Callable[[Call, Any], Awaitable[Outcome]]) -> Activity:
    """Returns the activity that does a step by calling `work`."""

    async def run(ticket: Ticket, request: Step[Any]) -> Outcome:
        if outcome := _turned_back(site, ticket, request):
            return outcome
        call = Call(site, ticket)
        # A task of its own, since the call may outlive the activity.
        attempt = asyncio.create_task(_attempt(call, lambda: work(call, request)))
        try:
            with call.beating():
                return await asyncio.shield(attempt)
        except NotSent as error:
            activity.heartbeat(call.pulse)
            raise _retry(error, error.retry_in_s) from None
        except asyncio.CancelledError:
            await _interrupted(call, attempt)
            raise

    return _as_activity(run, work)


def recovery(site: Site) -> Activity:
    """Returns the activity that reads the receipt of a step that Temporal has lost."""

    @activity.defn(name=Recover.activity)
    async def run(ticket: Ticket, request: Recover) -> Outcome:
        call = Call(site, ticket)
        patience_s = TO_STOP_S if request.stopping else math.inf
        try:
            with call.beating():
                return await call.recover(ticket.receipt, patience_s)
        except StoreError as error:
            raise _retry(error, 2) from None

    return run


def lifecycle_call(site: Site, work: Callable[[Call, Any], Awaitable[Any]]) -> Activity:
    """Returns the activity that makes a lifecycle call by calling `work`."""

    async def run(request: LifecycleCall) -> Any:
        call = Call(site)
        try:
            with call.beating():
                return await work(call, request)
        except SmytheError as error:
            final = isinstance(error, BadInput)
            raise ApplicationError(str(error)[:10_000], non_retryable=final) from None

    return _as_activity(run, work)


def _as_activity(run: Activity, work: Callable[..., Any]) -> Activity:
    """Names the activity, and types its request, after the message that `work` takes."""
    kind = run.__annotations__["request"] = list(work.__annotations__.values())[1]
    return activity.defn(name=kind.activity)(run)


def _turned_back(site: Site, ticket: Ticket, request: Step[Any]) -> Outcome | None:
    """The outcome of a step that must not begin, whatever its run thinks."""
    if ticket.execution is None:  # revision 1 says nothing of these
        return None
    if ticket.execution != activity.info().workflow_run_id:
        return Outcome.deferred()
    cap = site.toolbox.budget_cap_usd
    is_over = cap is not None and (ticket.budget_usd is None or ticket.budget_usd > cap)
    return Outcome.deferred(cap) if is_over and request.worst_case() != 0 else None


async def _attempt(call: Call, work: Callable[[], Awaitable[Outcome]]) -> Outcome:
    try:
        outcome = await _outcome_of(call, work)
    except NotSent:
        await call.keep_outcome(Outcome.cut_off(sent=False))  # before the next attempt begins
        raise
    except asyncio.CancelledError:
        call.site.receipts.release(call.receipt)
        raise
    outcome.seconds = round(call.seconds, 3)
    # To the store and to Temporal at once, so that the next step waits for one write and not two.
    call.site.outlive(call.keep_outcome(outcome))
    return outcome


async def _outcome_of(call: Call, work: Callable[[], Awaitable[Outcome]]) -> Outcome:
    try:
        outcome = await _of_an_earlier_attempt(call) or await work()
        outcome.model_dump_json()  # or the SDK would fail the activity
        return outcome
    except OutOfTime:
        return failed("It ran past its timeout_s. Raise that.", status="timeout")
    except BadInput as error:
        return failed(str(error), status="rejected", cost_usd=None if call.sent else 0)
    except BaseException as error:
        if call.stopped:
            raise asyncio.CancelledError from None
        if not call.sent and isinstance(error, NotSent):
            raise
        if not call.sent and isinstance(error, StoreError):
            raise NotSent(str(error)) from None
        log.exception("A step of %s raised", call.node)
        return failed(describe_error(error), cost_usd=None if call.sent else 0)


async def _of_an_earlier_attempt(call: Call) -> Outcome | None:
    """Temporal also retries a step whose result the SDK could not hand in."""
    if activity.info().attempt == 1 or not call.receipt:
        return None
    if receipt := await call.site.receipts.read(call.values, call.receipt):
        outcome = receipt.outcome or Outcome.lost()
        return outcome if outcome.sent else None
    return None


async def _interrupted(call: Call, attempt: asyncio.Task[Outcome]) -> None:
    """Temporal has cancelled the activity. That stops the call only if somebody meant it to."""
    why = activity.cancellation_details()
    is_forgotten = bool(why and (why.not_found or why.timed_out))
    if call.sent and why and not why.worker_shutdown and (is_forgotten or call.answered):
        call.site.outlive(_see_through(call, attempt))
    else:
        await _stop(call, attempt)
        if call.sent and call.receipt and attempt.cancelled():
            with suppress(StoreError):  # this only spares others the wait for silence
                await call.site.receipts.write(call.values, call.receipt, Outcome.cut_off())
    if is_forgotten:
        activity.raise_complete_async()  # nobody waits, and failing would log a traceback


async def _see_through(call: Call, attempt: asyncio.Task[Outcome]) -> None:
    """Lets a call go on while its run is open, and an answer until it has been saved."""

    async def drain() -> None:
        await activity.wait_for_worker_shutdown()
        await asyncio.sleep(call.site.drain_s)
        await _stop(call, attempt)

    draining = asyncio.create_task(drain())
    try:
        while not attempt.done() and (not await _has_closed(call.run_id) or call.answered):
            await asyncio.wait([attempt], timeout=ASK_EVERY.total_seconds())
    finally:
        draining.cancel()
        await _stop(call, attempt)


async def _stop(call: Call, attempt: asyncio.Task[Outcome]) -> None:
    call.stopped = True
    attempt.cancel()
    await asyncio.gather(attempt, return_exceptions=True)


async def _has_closed(run_id: str) -> bool:
    try:
        run = await activity.client().get_workflow_handle(run_id).describe(rpc_timeout=ASK_EVERY)
    except RPCError as error:
        return error.status == RPCStatusCode.NOT_FOUND
    return run.status != WorkflowExecutionStatus.RUNNING


def _retry(error: Exception, seconds: float) -> ApplicationError:
    return ApplicationError(
        str(error),
        type="NotSent",
        next_retry_delay=timedelta(seconds=seconds),
        category=ApplicationErrorCategory.BENIGN,
    )
