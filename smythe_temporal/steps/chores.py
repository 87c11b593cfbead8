"""The housekeeping activities: the time of a decision, notices and the close."""

import logging
from datetime import UTC, datetime

from temporalio import activity

from smythe_temporal.planning.synthesis import structured
from smythe_temporal.spec.chores import Close, Closed, Notify, SignalTime
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.state import Record
from smythe_temporal.steps.call import Call
from smythe_temporal.steps.closing import update_database
from smythe_temporal.steps.documents import with_verdicts
from smythe_temporal.steps.tools import close_sessions

OUTPUT_INLINE_BYTES = 100_000
"""A stock client gets an output up to this size as text."""

log = logging.getLogger(__name__)


async def signal_time(call: Call, chore: SignalTime) -> datetime:
    run = activity.client().get_workflow_handle(call.run_id, run_id=activity.info().workflow_run_id)
    times = [
        event.event_time.ToDatetime(UTC)
        async for event in run.fetch_history_events()
        if event.workflow_execution_signaled_event_attributes.signal_name == "decide"
    ]
    return times[chore.number]


async def notify(call: Call, chore: Notify) -> bool:
    if call.site.webhook:
        await call.site.webhook.post(chore)
    return call.site.webhook is not None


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
        await update_database(call, chore)
    except SmytheError as error:  # the run's result does not depend on the database
        log.warning("Run %s has closed without updating the database. %s", call.run_id, error)
    return Closed(output=state.output, quotes=state.quotes, notify=call.site.webhook is not None)
