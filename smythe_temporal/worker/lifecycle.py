"""The housekeeping activities: the time of a decision, notices and the close."""

import asyncio
import logging
from datetime import UTC, datetime

from temporalio import activity

from smythe_temporal.documents.activities import room_at, with_verdicts
from smythe_temporal.engine.budget import advising_at_least
from smythe_temporal.memory.activities import memory_of
from smythe_temporal.memory.spec import Retractions
from smythe_temporal.nodes.spec import CloseRun
from smythe_temporal.planning.spec import Lesson, PastRun
from smythe_temporal.planning.synthesis import structured
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.lifecycle import Closed, MakeWhole, Notify, SignalTime
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.state import Record, RunState, WholeState
from smythe_temporal.tools.activities import close_sessions
from smythe_temporal.worker.call import Call

OUTPUT_INLINE_BYTES = 100_000
"""A stock client gets an output up to this size as text."""

log = logging.getLogger(__name__)


async def signal_time(call: Call, message: SignalTime) -> datetime:
    """Returns when a signal reached Temporal."""
    run = activity.client().get_workflow_handle(call.run_id, run_id=activity.info().workflow_run_id)
    times = [
        event.event_time.ToDatetime(UTC)
        async for event in run.fetch_history_events()
        if event.workflow_execution_signaled_event_attributes.signal_name == message.name
    ]
    return times[message.number]


async def notify(call: Call, message: Notify) -> bool:
    """Posts to the webhook, and returns whether there is one."""
    if call.site.webhook:
        await call.site.webhook.post(message)
    return call.site.webhook is not None


async def close(call: Call, message: CloseRun) -> Closed:
    """Joins the output, writes the run's record and updates the database."""
    state = message.state
    if message.output is not None:
        texts = {
            each.source: await call.values.text(each.text) for each in message.output if each.text
        }
        if state.coverage:  # an activity's result and a person's comment have had no check yet
            texts, state.quotes = await with_verdicts(call, state.coverage.index, texts)
        joined = structured(texts) if message.structured else "\n\n".join(texts.values())
        state.output = await call.values.put_text(joined, OUTPUT_INLINE_BYTES)
    if message.plan:
        state.error = await _with_enough_to_finish(call, message.plan, state)
    await call.values.write_record(Record(version=1, fingerprint=message.fingerprint, state=state))
    await close_sessions(call)
    call.drop_cached()
    try:
        await update_database(call, message)
    except SmytheError as error:  # the run's result does not depend on the database
        log.warning("Run %s has closed without updating the database. %s", call.run_id, error)
    closed = Closed(output=state.output, quotes=state.quotes, notify=call.site.webhook is not None)
    closed.error = state.error if message.plan else None
    return closed


async def _with_enough_to_finish(call: Call, plan: Plan, state: RunState) -> str | None:
    """The engine sees only the step that did not fit, and not what the nodes ahead may cost."""
    from smythe_temporal.planning.topping_up import enough_to_finish

    try:
        room = state.coverage and await room_at(call, state.coverage.index)
        files = await asyncio.to_thread(room.files) if room else []
        sizes = {file.name: file.chars for file in files if file.chars and not file.copy_of}
        enough = await asyncio.to_thread(enough_to_finish, plan, state, sizes)
    except Exception:  # advice must never keep a run from closing
        log.exception("Run %s closes with only the least budget that could do.", call.run_id)
        return state.error
    return advising_at_least(state.error or "", enough, plan.budget_cap_usd)


async def make_whole(call: Call, message: MakeWhole) -> WholeState:
    """Returns the state with its output, and that of each outermost node, as text."""
    state, values = message.state, call.values
    texts = {node.id: node.output for node in state.nodes if node.output is not None}
    outputs = {
        node.id: await values.join(own, "\n\n")
        for node in state.nodes
        if "/" not in node.id and not node.id.startswith("_")
        if (own := [texts[id] for id in [*node.hands_on, node.id] if id in texts])
    }
    output = await values.text(state.output or "")
    return WholeState(**{**dict(state), "output": output}, outputs=outputs)


async def update_database(call: Call, message: CloseRun) -> None:
    """Brings memory, the ledger and the planner's outcomes up to date. It is safe to repeat."""
    if message.retractions:
        await _retract(call, message.retractions)
    if message.state.cost_usd:
        await _enter_in_ledger(call, message.state)
    if message.lesson:
        await _learn(call, message.lesson, message.state)
    if message.watched:
        await call.site.streams().drop_run(call.run_id)


async def _retract(call: Call, retractions: Retractions) -> None:
    from smythe_temporal.memory.authorship import RunMemory

    memory = RunMemory(memory_of(call), call.run_id)
    await memory.withdraw(retractions.sent_back)
    if retractions.reinstate:
        await memory.reinstate()
    await memory.reject(retractions.rejected)


async def _enter_in_ledger(call: Call, state: RunState) -> None:
    database = await asyncio.to_thread(call.site.database)  # which may import SQLAlchemy
    from smythe_temporal.storage.ledger import Ledger

    await Ledger(database).record(state, activity.info().workflow_run_id)


async def _learn(call: Call, lesson: Lesson, state: RunState) -> None:
    goal, now = (await call.values.join(lesson.goal))[:2000], datetime.now(UTC)

    def record() -> None:
        run = PastRun(
            run=state.id,
            goal=goal,
            seconds=(now - (state.started_at or now)).total_seconds(),
            ended_at=now,
            **lesson.model_dump(exclude={"key", "goal"}),
            **state.model_dump(include={"tenant", "cost_usd", "status", "error"}),
        )
        call.toolbox.open_planner_memory(call.site.database()).record(lesson.key, run)

    await asyncio.to_thread(record)
