"""What a run leaves in the database when it closes."""

import asyncio
from datetime import UTC, datetime

from temporalio import activity

from smythe_temporal.spec.chores import Close, Lesson, Retractions
from smythe_temporal.spec.state import RunState
from smythe_temporal.steps.call import Call
from smythe_temporal.steps.memory import memory_of


async def update_database(call: Call, chore: Close) -> None:
    """Brings memory, the ledger and the planner's outcomes up to date. It is safe to repeat."""
    if chore.retractions:
        await _retract(call, chore.retractions)
    if chore.state.cost_usd:
        await _enter_in_ledger(call, chore.state)
    if chore.lesson:
        await _learn(call, chore.lesson, chore.state)
    if chore.watched:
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
