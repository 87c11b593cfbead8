"""Snapshots the data room, reads it in parallel steps, and indexes it."""

from typing import Any, Literal, Self

from smythe_temporal.documents.spec import Index, Indexed, ReadBatch, Snapshot
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.together import together
from smythe_temporal.spec.journal import Discovery
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.values import Ref


def room_of(context: Context[Any]) -> Ref | None:
    """The index of the run's documents, if it has any."""
    return context.coverage.index if context.coverage else None


class DocumentsNode(Node):
    """Snapshots the data room, reads it in parallel steps, and indexes it."""

    kind: Literal["documents"] = "documents"

    async def run(self, context: Context[Self]) -> Done:
        async def attempt() -> Indexed:
            snapshot = await context.step("snapshot", Snapshot(docs=context.plan.docs or {}))
            read = await together(
                context.step(f"read{number}", ReadBatch(batch=batch))
                for number, batch in enumerate(snapshot.batches)
            )
            return await context.step("index", Index(batches=[b for r in read for b in r.batches]))

        indexed = await context.attempts(attempt)
        context.note(Discovery(coverage=indexed.coverage))
        return Done(indexed.text)
