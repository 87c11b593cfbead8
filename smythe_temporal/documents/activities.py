"""Takes a data room into the store, reads and indexes it, and checks quotes against it.

The readers are imported on use: most runs have no documents.
"""

import asyncio
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from smythe_temporal.documents.spec import (
    Batches,
    Checked,
    CheckQuotes,
    Document,
    FileInfo,
    Index,
    Indexed,
    ReadBatch,
    Snapshot,
    count_quotes,
)
from smythe_temporal.spec.base import Model
from smythe_temporal.spec.coverage import Coverage, Quotes, files_read
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.values import INLINE_BYTES, Ref
from smythe_temporal.worker.call import Call, succeeded

if TYPE_CHECKING:
    from smythe_temporal.documents import Room

BATCH_FILES, BATCH_BYTES = 25, 20_000_000
PROBLEMS_IN_STATE = 1000


class Batch(Model):
    version: Literal[1]
    files: dict[str, Ref] = {}
    documents: list[Document] = []


async def snapshot(call: Call, step: Snapshot) -> Outcome:
    files, unread = (
        (await _copied(call, step.docs)) if isinstance(step.docs, str) else (step.docs, [])
    )
    if not files and not unread:
        raise BadInput("There are no documents. Name a folder that holds some.")
    batches, size = [Batch(version=1, documents=unread)], 0
    for name, file in sorted(files.items()):
        if len(batches[-1].files) >= BATCH_FILES or size > BATCH_BYTES:
            batches.append(Batch(version=1))
            size = 0
        batches[-1].files[name] = file
        size += file.size
    return succeeded(Batches(batches=[await _put(call, batch) for batch in batches]))


async def read_batch(call: Call, step: ReadBatch) -> Outcome:
    from smythe_temporal.documents import read_document

    batch = Batch.model_validate_json(await call.values.get(step.batch.ref))
    documents = list(batch.documents)
    for name, file in batch.files.items():
        documents.append(
            await asyncio.to_thread(read_document, name, await call.values.get(file.ref))
        )
    return succeeded(Batches(batches=[await _put(call, Batch(version=1, documents=documents))]))


async def index(call: Call, step: Index) -> Outcome:
    from smythe_temporal.documents.index import index_bytes
    from smythe_temporal.documents.room import room_of_bytes, scratch_space

    loop = asyncio.get_running_loop()

    def documents() -> Iterator[Document]:
        for batch in step.batches:
            data = asyncio.run_coroutine_threadsafe(call.values.get(batch.ref), loop).result()
            yield from Batch.model_validate_json(data).documents

    def build() -> tuple[bytes, list[FileInfo]]:
        with scratch_space():
            data = index_bytes(documents())
        with room_of_bytes(data) as room:
            return data, room.files()

    data, files = await asyncio.to_thread(build)
    problems = [problem for file in files for problem in file.problems]
    coverage = Coverage(
        index=await call.values.put(data, "application/vnd.sqlite3"),
        files=len(files),
        unread_files=sum(not file.chars for file in files),
        pages=sum(file.pages or 0 for file in files),
        problems=problems[:PROBLEMS_IN_STATE],
        more_problems=max(len(problems) - PROBLEMS_IN_STATE, 0),
    )
    return succeeded(Indexed(coverage=coverage, text=await call.keep(files_read(coverage))))


async def check_quotes(call: Call, step: CheckQuotes) -> Outcome:
    from smythe_temporal.documents.verdicts import complaint, marked

    text, room = await call.values.text(step.text), await room_at(call, step.room)
    text, checks = await asyncio.to_thread(marked, text, room)
    kept = await call.values.put_text(text, sys.maxsize if step.inline else INLINE_BYTES)
    told = await call.keep(complaint(checks))
    return succeeded(Checked(text=kept, complaint=told, quotes=count_quotes(checks)))


async def with_verdicts(
    call: Call, index: Ref, texts: dict[str, str]
) -> tuple[dict[str, str], Quotes]:
    """The texts with their failed quotes marked, and the counts for all of them."""
    from smythe_temporal.documents.verdicts import marked

    room = await room_at(call, index)
    found = await asyncio.to_thread(lambda: {key: marked(x, room) for key, x in texts.items()})
    quotes = count_quotes(check for _, checks in found.values() for check in checks)
    return {key: text for key, (text, _) in found.items()}, quotes


async def room_at(call: Call, index: Ref) -> "Room":
    from smythe_temporal.documents.room import room_of_bytes

    return await call.cached(index, room_of_bytes)


async def _copied(call: Call, docs: str) -> tuple[dict[str, Ref], list[Document]]:
    from smythe_temporal.documents.folder import cannot_open, list_files

    folder = call.toolbox.folder(docs)
    listed = await asyncio.to_thread(list_files, folder)
    files, unread = {}, list(listed.skipped)
    for name in listed.files:
        try:
            data = await asyncio.to_thread((folder / name).read_bytes)
        except OSError as error:
            unread.append(cannot_open(name, error))
        else:
            files[name] = await call.values.put(data, "application/octet-stream")
    return files, unread


async def _put(call: Call, batch: Batch) -> Ref:
    return await call.values.put(batch.model_dump_json(exclude_defaults=True).encode())
