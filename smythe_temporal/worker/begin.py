"""The start of an execution: it finds the one before it, and checks what it is asked to run.

Temporal lets one execution of an id be open at a time, but does not say which came last. So each
writes its name among the run's values before it does anything else.
"""

import asyncio
import shlex
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

from temporalio import activity

from smythe_temporal.spec.base import Model
from smythe_temporal.spec.carry import Carry, Resume
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.lifecycle import Begin, Begun
from smythe_temporal.spec.request import resume_command
from smythe_temporal.spec.state import RunState
from smythe_temporal.worker.call import Call
from smythe_temporal.worker.compiling import (
    check_request,
    read_request,
)
from smythe_temporal.worker.history import HistoryReader
from smythe_temporal.worker.long_texts import move_to_store
from smythe_temporal.worker.temporal_calls import has_history

LATEST = "latest.json"
LONGEST_ERROR = 10_000


class Latest(Model):
    """The last executions of a run that began, each with the generation of its journal."""

    version: Literal[1]
    executions: list[tuple[str, int]]


async def begin(call: Call, message: Begin) -> Begun:
    """Finds what the execution goes on from, and checks its request or plan."""
    begun = await begin_unchecked(call, message)
    if begun.repeat:
        return begun
    if begun.carry:
        request, plan = begun.carry.request, begun.carry.journal.plan
    else:
        request, plan = message.request, message.plan
    if message.cause != "continued":
        try:
            checked = await asyncio.to_thread(check_request, request, call.toolbox, plan)
            begun.plan = await move_to_store(checked, call.values)
        except BadInput as error:
            begun.error = str(error)[:LONGEST_ERROR]
    return begun


async def begin_unchecked(call: Call, message: Begin) -> Begun:
    """Does as much of `begin` as a worker can that is there only to close a cancelled run."""
    own = activity.info().workflow_run_id or ""
    stored = await call.values.read(LATEST)
    known = Latest.model_validate_json(stored).executions if stored else []
    known = [each for each in known if each[0] != own][-1:]
    earlier, generation = known[0] if known else (message.original, int(bool(message.original)))
    begun = Begun(generation=max(generation, message.generation) + 1)
    if message.cause == "submitted":
        if repeat := await _answer_to_a_repeat(call, message.request, earlier):
            return Begun(repeat=repeat)
    elif message.cause == "cron":
        begun.carry = Carry.of([message.request])
        begun.carry.journal.begin(own, datetime.now(UTC))
    elif earlier and generation > message.generation and await _is_kept(call, earlier):
        execution = await HistoryReader(activity.client(), call.run_id).execution(earlier)
        begun.carry = execution.settled().resumed(message.resume or Resume())
        begun.carry.journal.earlier_execution = earlier
    latest = Latest(version=1, executions=[*known, (own, begun.generation)])
    await call.values.write(LATEST, latest.model_dump_json().encode())
    if message.cancel:
        await activity.client().get_workflow_handle(call.run_id, run_id=own).cancel()
    return begun


async def _answer_to_a_repeat(call: Call, request: Any, earlier: str | None) -> RunState | None:
    """None if the id is new, or nothing has run under it."""
    record = await call.values.read_record()
    if not (record.fingerprint if record else earlier and await _is_kept(call, earlier)):
        return None
    is_same = record is None
    with suppress(BadInput):
        is_same = not record or record.fingerprint == read_request(request).fingerprint()
    if is_same and record and record.state.status == "completed":
        return record.state
    if is_same:
        resume = resume_command(call.run_id, activity.info().task_queue)
        error = f"The run {call.run_id!r} was submitted before, and stopped. To go on: {resume}"
    else:
        error = (
            f"The run {call.run_id!r} exists, with a different request. Choose another id, "
            f"or remove it: smythe-temporal delete {shlex.quote(call.run_id)}"
        )
    return RunState(id=call.run_id, status="failed", error=error)


async def _is_kept(call: Call, execution: str) -> bool:
    return await has_history(activity.client(), call.run_id, execution)
