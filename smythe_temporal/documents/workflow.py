"""Snapshots the data room, reads it in parallel steps, and indexes it."""

from typing import Any, Literal, Self

from smythe_temporal.documents.ocr.workflow import with_ocr
from smythe_temporal.documents.spec import (
    BatchAttachments,
    Batches,
    Index,
    Indexed,
    ReadBatch,
    Snapshot,
)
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
        """Takes the documents in, and records what could be read of them."""

        async def attempt() -> Indexed:
            if (about := context.plan.about) and about.room:
                return await context.step("index", Index(batches=[], built=about.room))
            snapshot = await context.step("snapshot", Snapshot(docs=context.plan.docs or {}))
            read = await _read_all(context, snapshot.batches)
            batches = [batch for each in await with_ocr(context, read) for batch in each.batches]
            index = Index(batches=batches, digests=snapshot.digests, reuse=context.plan.reuse)
            return await context.step("index", index)

        indexed = await context.attempts(attempt)
        context.note(Discovery(coverage=indexed.coverage, reuse=indexed.reuse))
        return Done(indexed.text)


async def _read_all(context: Context[DocumentsNode], batches: list[Ref]) -> list[Batches]:
    """Reads the files, then their attachments, then theirs, until there are no more."""
    read: list[Batches] = []
    while len(read) < len(batches):
        latest = await together(
            context.step(f"read{number}", ReadBatch(batch=batches[number]))
            for number in range(len(read), len(batches))
        )
        read += latest
        if attached := [each.attached for each in latest if each.attached]:
            step = BatchAttachments(earlier=batches, attached=attached)
            batches = [*batches, *(await context.step(f"attachments{len(read)}", step)).batches]
    return read
