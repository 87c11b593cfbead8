"""The housekeeping activities: the first check, the time of a decision, notices and the close."""

import asyncio
import logging
from datetime import UTC, datetime

from temporalio import activity

from smythe_temporal.planning.synthesis import structured
from smythe_temporal.spec.chores import Check, Close, Closed, Lesson, Notify, SignalTime
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.state import Record, RunState
from smythe_temporal.steps.call import Call
from smythe_temporal.steps.documents import with_verdicts
from smythe_temporal.steps.long_texts import move_to_store
from smythe_temporal.steps.resolve import apply_limits, make_plan, read_request
from smythe_temporal.steps.toolbox import Toolbox
from smythe_temporal.steps.tools import close_sessions
from smythe_temporal.steps.verify import verify

OUTPUT_INLINE_BYTES = 100_000
"""A stock client gets an output up to this size as text."""

log = logging.getLogger(__name__)


async def check(call: Call, chore: Check) -> Plan:
    plan = await asyncio.to_thread(checked_plan, chore, call.toolbox)
    return await move_to_store(plan, call.values)


def checked_plan(chore: Check, toolbox: Toolbox) -> Plan:
    try:
        if chore.plan:
            plan = apply_limits(chore.plan, toolbox)
        else:
            plan = make_plan(read_request(chore.request), toolbox)
        verify(plan, toolbox)
    except SmytheError:
        raise
    except Exception as error:
        # Anything else would be retried for ever, and a bad submission must fail.
        raise BadInput(f"The request could not be checked: {error!r}") from error
    return plan


async def signal_time(call: Call, chore: SignalTime) -> datetime:
    run = activity.client().get_workflow_handle(call.run_id, run_id=activity.info().workflow_run_id)
    times = [
        event.event_time.ToDatetime(UTC)
        async for event in run.fetch_history_events()
        if event.workflow_execution_signaled_event_attributes.signal_name == "decide"
    ]
    return times[chore.number]


async def notify(call: Call, chore: Notify) -> None:
    if call.site.webhook:
        await call.site.webhook.post(chore)


async def close(call: Call, chore: Close) -> Closed:
    state = chore.state
    if chore.output is not None:
        texts = {
            each.source: await call.values.text(each.text) for each in chore.output if each.text
        }
        if state.coverage:  # an activity's result and a person's comment have had no check yet
            texts, state.quotes = await with_verdicts(call, state.coverage.index, texts)
        joined = structured(texts) if chore.structured else "\n\n".join(texts.values())
        state.output = await call.values.put_text(joined, OUTPUT_INLINE_BYTES)
    await call.values.write_record(Record(version=1, fingerprint=chore.fingerprint, state=state))
    await close_sessions(call)
    call.drop_cached()
    try:
        if chore.lesson:
            await _learn(call, chore.lesson, state)
        if chore.watched:
            await call.site.streams().drop_run(call.run_id)
    except SmytheError as error:  # the run's result does not depend on the database
        log.warning("Run %s has closed without updating the database. %s", call.run_id, error)
    return Closed(output=state.output, quotes=state.quotes, notify=call.site.webhook is not None)


async def _learn(call: Call, lesson: Lesson, state: RunState) -> None:
    goal, now = (await call.values.join(lesson.goal))[:2000], datetime.now(UTC)

    def record() -> None:
        from smythe_temporal.memory.outcomes import PastRun

        run = PastRun(
            run=state.id,
            goal=goal,
            seconds=(now - (state.started_at or now)).total_seconds(),
            ended_at=now,
            **lesson.model_dump(exclude={"key", "goal"}),
            **state.model_dump(include={"tenant", "cost_usd", "status", "error"}),
        )
        call.site.outcomes().record(lesson.key, run)

    await asyncio.to_thread(record)
