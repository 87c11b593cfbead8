"""Takes a data room into the store, reads and indexes it, and checks quotes against it.

The readers are imported on use: most runs have no documents.
"""

import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from smythe_temporal.documents.changes import Changes, Content
from smythe_temporal.documents.spec import (
    BatchAttachments,
    Batches,
    Check,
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
from smythe_temporal.spec.request import Reuse
from smythe_temporal.spec.values import INLINE_BYTES, Ref
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.values import Values
from smythe_temporal.worker.call import Call, succeeded

if TYPE_CHECKING:
    from smythe_temporal.documents import Room
    from smythe_temporal.documents.files import Entry

BATCH_FILES, BATCH_BYTES = 25, 20_000_000
LISTED_IN_STATE = 1000


class Batch(Model):
    """Stored files that one step reads, and documents that need no reading."""

    version: Literal[1]
    files: dict[str, Ref] = {}
    documents: list[Document] = []
    depths: dict[str, int] = {}
    """How many archives and messages a file is inside, if any."""


class Stored(Model):
    """Files that are in the store and in no batch yet, so names and contents may repeat."""

    files: list[tuple[str, Ref, int]] = []
    """Each with its name and its depth."""
    unread: list[Document] = []


async def snapshot(call: Call, step: Snapshot) -> Outcome:
    """Copies the room into the store, with its archives unpacked."""
    from smythe_temporal.documents.archives import is_archive, unpacked
    from smythe_temporal.documents.files import LEFT_OUT, File, left_out, originals_first
    from smythe_temporal.documents.folder import entries_of

    stored, digests = Stored(), dict[str, str]()
    if isinstance(step.docs, str):
        await _store(call, entries_of(call.toolbox.folder(step.docs), digests), stored)
    else:
        for name in sorted(step.docs, key=lambda name: (is_archive(name), originals_first(name))):
            digests[name] = (file := step.docs[name]).ref
            if file.media_type == LEFT_OUT:
                stored.unread.append(left_out(name, file.size))
            elif is_archive(name):
                await _store(call, unpacked(File.of(name, await call.values.get(file.ref))), stored)
            else:
                stored.files.append((name, file, 0))
    if not digests:
        raise BadInput("There are no documents. Name a folder that holds some.")
    batches = await _batched(call, [stored], earlier=[])
    kept = await call.values.put(json.dumps(digests).encode())
    return succeeded(Batches(batches=batches, digests=kept))


async def read_batch(call: Call, step: ReadBatch) -> Outcome:
    """Reads a batch's files, and stores their attachments for a later step."""
    from smythe_temporal.documents.intake import attached, parse
    from smythe_temporal.documents.readers.formats import is_printed

    batch = await load_batch(call, step.batch)
    read, inside = Batch(version=1, documents=batch.documents), Stored()
    for name, file in batch.files.items():
        data = await call.values.get(file.ref)
        document, attachments = await parse(name, data, call.toolbox.readers)
        if document.pages and is_printed(name, data):
            document = document.model_copy(update={"original": file.ref})
        read.documents.append(document)
        read.files |= {name: file} if document.scans else {}
        if attachments:
            await _store(call, attached(name, batch.depths.get(name, 0), attachments), inside)
    found = await _put(call, inside) if inside.files or inside.unread else None
    scans = sum(len(document.scans) for document in read.documents)
    return succeeded(Batches(batches=[await _put(call, read)], attached=found, scans=scans))


async def batch_attachments(call: Call, step: BatchAttachments) -> Outcome:
    """Makes the batches for one more round of reading."""
    found = [Stored.model_validate_json(await call.values.get(each.ref)) for each in step.attached]
    earlier = [await load_batch(call, each) for each in step.earlier]
    return succeeded(Batches(batches=await _batched(call, found, earlier)))


async def index(call: Call, step: Index) -> Outcome:
    """Builds the room's index, and says what it covers."""
    from smythe_temporal.documents.index import index_bytes
    from smythe_temporal.documents.room import room_of_bytes, scratch_space

    loop = asyncio.get_running_loop()
    digests = json.loads(await call.values.get(step.digests.ref)) if step.digests else None

    def documents() -> Iterator[Document]:
        for batch in step.batches:
            data = asyncio.run_coroutine_threadsafe(call.values.get(batch.ref), loop).result()
            yield from Batch.model_validate_json(data).documents

    built = step.built and await call.values.get(step.built.ref)

    def build() -> tuple[bytes, list[FileInfo]]:
        with scratch_space():
            data = built or index_bytes(documents(), digests)
        with room_of_bytes(data) as room:
            return data, room.files()

    data, files = await asyncio.to_thread(build)
    problems = [problem for file in files for problem in file.problems]
    copies = [(file.name, file.copy_of) for file in files if file.copy_of]
    coverage = Coverage(
        index=await call.values.put(data, "application/vnd.sqlite3"),
        files=len(files),
        unread_files=sum(not file.chars for file in files),
        pages=sum(file.pages or 0 for file in files if not file.copy_of),
        problems=problems[:LISTED_IN_STATE],
        more_problems=max(len(problems) - LISTED_IN_STATE, 0),
        copies=dict(copies[:LISTED_IN_STATE]),
        more_copies=max(len(copies) - LISTED_IN_STATE, 0),
    )
    reuse = step.reuse and await _with_changes(call, step.reuse, coverage.index)
    text = await call.keep(files_read(coverage))
    return succeeded(Indexed(coverage=coverage, text=text, reuse=reuse))


async def _with_changes(call: Call, reuse: Reuse, index: Ref) -> Reuse:
    old: dict[str, Content] = {}
    with suppress(StoreError):  # the old run has been deleted since
        old = await contents_of(call.site.store.of(reuse.run), reuse.room)
    new = await asyncio.to_thread((await room_at(call, index)).contents)
    changes = Changes(old=old, new=new)
    found = {"changes": await _put(call, changes), "renamed_files": len(changes.renamed)}
    return reuse.model_copy(update={**found, "room": None})


async def contents_of(values: Values, index: Ref | None) -> dict[str, Content]:
    """Returns what each file of a stored room holds, or nothing for a run with no documents."""
    from smythe_temporal.documents.room import room_of_bytes

    def contents(data: bytes) -> dict[str, Content]:
        with room_of_bytes(data) as room:
            return room.contents()

    return await asyncio.to_thread(contents, await values.get(index.ref)) if index else {}


async def check_quotes(call: Call, step: CheckQuotes) -> Outcome:
    """Marks a text's failed quotes, and words a complaint for its author."""
    from smythe_temporal.documents.verdicts import complaint

    text, checks = await _checked(call, step.room, await call.values.text(step.text))
    kept = await call.values.put_text(text, sys.maxsize if step.inline else INLINE_BYTES)
    told = await call.keep(complaint(checks))
    return succeeded(Checked(text=kept, complaint=told, quotes=count_quotes(checks)))


async def with_verdicts(
    call: Call, index: Ref, texts: dict[str, str]
) -> tuple[dict[str, str], Quotes]:
    """Returns the texts with their failed quotes marked, and the counts for all of them."""
    found = {key: await _checked(call, index, text) for key, text in texts.items()}
    quotes = count_quotes(check for _, checks in found.values() for check in checks)
    return {key: text for key, (text, _) in found.items()}, quotes


async def room_at(call: Call, index: Ref) -> "Room":
    """Returns a stored room, which the worker keeps open for later steps."""
    from smythe_temporal.documents.room import room_of_bytes

    return await call.cached(index, room_of_bytes)


async def load_batch(call: Call, batch: Ref) -> Batch:
    """Returns a stored batch."""
    return Batch.model_validate_json(await call.values.get(batch.ref))


async def digests_in(values: Values, snapshot: Batches) -> dict[str, str]:
    """Returns the SHA-256 of each file that a snapshot was made of."""
    if snapshot.digests:
        return dict(json.loads(await values.get(snapshot.digests.ref)))
    digests: dict[str, str] = {}  # release 0.1.1 unpacked nothing, so its batches tell
    for each in snapshot.batches:
        batch = Batch.model_validate_json(await values.get(each.ref))
        digests |= {name: file.ref for name, file in batch.files.items()}
        digests |= {document.name: "" for document in batch.documents}
    return digests


async def _checked(call: Call, index: Ref, text: str) -> tuple[str, list[Check]]:
    from smythe_temporal.documents.verdicts import marked

    return await asyncio.to_thread(marked, text, await room_at(call, index))


async def _store(call: Call, entries: "Iterator[Entry]", stored: Stored) -> None:
    from smythe_temporal.documents.files import loaded
    from smythe_temporal.documents.folder import require_within_limits

    each_loaded, size = map(loaded, entries), sum(file.size for _, file, _ in stored.files)
    while pair := await asyncio.to_thread(next, each_loaded, None):
        entry, data = pair
        if isinstance(entry, Document):
            stored.unread.append(entry)
        else:
            file = await call.values.put(data, "application/octet-stream")
            stored.files.append((entry.name, file, entry.depth))
        require_within_limits(len(stored.files) + len(stored.unread), size := size + len(data))


async def _batched(call: Call, found: list[Stored], earlier: list[Batch]) -> list[Ref]:
    from smythe_temporal.documents.intake import Inventory

    inventory = Inventory()
    for batch in earlier:
        for name, file in batch.files.items():
            inventory.add_file(name, file.ref, file.size)
        for document in batch.documents:
            inventory.add_document(document)
    batches, size = [Batch(version=1)], 0
    for wanted, file, depth in (file for each in found for file in each.files):
        name, original = inventory.add_file(wanted, file.ref, file.size)
        if original:
            batches[0].documents.append(Document(name=name, size=file.size, copy_of=original))
            continue
        if len(batches[-1].files) >= BATCH_FILES or size > BATCH_BYTES:
            batches.append(Batch(version=1))
            size = 0
        batches[-1].files[name] = file
        batches[-1].depths |= {name: depth} if depth else {}
        size += file.size
    batches[0].documents += (inventory.add_document(x) for each in found for x in each.unread)
    return [await _put(call, batch) for batch in batches]


async def _put(call: Call, model: Model) -> Ref:
    return await call.values.put(model.model_dump_json(exclude_defaults=True).encode())
