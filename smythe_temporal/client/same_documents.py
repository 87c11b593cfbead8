"""Refuses a run's id for documents other than those that the run took in."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from pathlib import Path

from smythe_temporal.client.evidence import room_of
from smythe_temporal.client.status import state_of
from smythe_temporal.client.trace import executions_of
from smythe_temporal.documents.activities import Batch
from smythe_temporal.documents.spec import Batches, Snapshot
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.request import Docs
from smythe_temporal.storage.values import Values

IsSame = Callable[[str, bytes | None], Awaitable[bool]]
"""Whether the run took in these bytes under this name. None is a file that cannot be opened."""


async def require_same_documents(connection: Connection, run_id: str, docs: Docs | None) -> None:
    """Raises `BadInput` if a file was added, removed or changed since the run copied them.

    A request names only the folder, so the same request does not mean the same documents.
    """
    # A folder that only the workers can see cannot be compared.
    if docs is None or (isinstance(docs, str) and not Path(docs).is_dir()):
        return
    if change := await _first_change(connection, run_id, docs):
        raise BadInput(
            f"The run {run_id!r} exists, but its documents have changed since: {change}. To read "
            "them as they are now, and pay only for what differs, choose another --id and add: "
            f"--reuse {shlex.quote(run_id)}"
        )


async def _first_change(connection: Connection, run_id: str, docs: Docs) -> str | None:
    from smythe_temporal.documents import read_document

    values = connection.store.of(run_id)
    if batches := await _snapshot(connection, run_id):
        copies = {name: file for batch in batches for name, file in batch.files.items()}
        unopened = [each.name for batch in batches for each in batch.documents]

        async def is_the_copy(name: str, data: bytes | None) -> bool:
            return data == (await values.get(copies[name].ref) if name in copies else None)

        return await _compare(values, docs, {*copies, *unopened}, is_the_copy)

    # Temporal has dropped that part of the history, or the run has yet to copy anything.
    async with room_of(connection, await state_of(connection, run_id)) as room:
        if room is None:
            return None

        async def reads_alike(name: str, data: bytes | None) -> bool:
            indexed = room.document(name)
            if data is None:
                return not indexed.sections
            now = await asyncio.to_thread(read_document, name, data)
            return (now.size, now.text) == (indexed.size, indexed.text)

        return await _compare(values, docs, {file.name for file in room.files()}, reads_alike)


async def _snapshot(connection: Connection, run_id: str) -> list[Batch]:
    values = connection.store.of(run_id)
    for execution in reversed(await executions_of(connection, run_id)):
        for step in execution.steps.values():
            if step.activity == Snapshot.activity and step.outcome and step.outcome.status == "ok":
                batches = Batches.model_validate(step.outcome.result).batches
                return [Batch.model_validate_json(await values.get(each.ref)) for each in batches]
    return []


async def _compare(
    values: Values, docs: Docs, earlier: Collection[str], is_same: IsSame
) -> str | None:
    from smythe_temporal.documents import list_files

    if isinstance(docs, str):
        listing = await asyncio.to_thread(list_files, docs)
        files, unopened = set(listing.files), {each.name for each in listing.skipped}
    else:
        files, unopened = set(docs), set()

    async def read(name: str) -> bytes | None:
        if not isinstance(docs, str):
            return await values.get(docs[name].ref)
        with suppress(OSError):
            return await asyncio.to_thread(Path(docs, name).read_bytes)
        return None

    names = files | unopened
    if differing := names.symmetric_difference(earlier):
        name = min(differing)
        return f"{name!r} is {'new' if name in names else 'gone'}"
    for name in sorted(names):
        if not await is_same(name, await read(name) if name in files else None):
            return f"{name!r} differs"
    return None
