"""Snapshots the data room, reads it in parallel steps, and indexes it."""

from smythe_temporal.documents.spec import Index, Indexed, ReadBatch, Snapshot
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.together import together
from smythe_temporal.spec.journal import Note


async def run(context: Context) -> Done:
    async def attempt() -> Indexed:
        snapshot = await context.step("snapshot", Snapshot(docs=context.plan.docs or {}))
        read = await together(
            context.step(f"read{number}", ReadBatch(batch=batch))
            for number, batch in enumerate(snapshot.batches)
        )
        return await context.step("index", Index(batches=[b for r in read for b in r.batches]))

    indexed = await context.attempts(attempt)
    context.run.live.note(Note(coverage=indexed.coverage))
    return Done(indexed.text)
