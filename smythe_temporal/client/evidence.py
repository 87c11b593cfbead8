"""A run's documents: on their way in, and opened again to check or show its quotes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.files import read_file
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.values import Ref
from smythe_temporal.storage.values import Values

if TYPE_CHECKING:
    from smythe_temporal.documents import Room

Files = Mapping[str, Path | Callable[[], bytes]]
"""Documents by name: each a path, or a function that returns its bytes."""


@asynccontextmanager
async def room_of(connection: Connection, state: RunState) -> "AsyncIterator[Room | None]":
    if state.coverage is None:
        yield None
        return
    from smythe_temporal.documents.room import room_of_bytes

    index = await connection.store.of(state.id).get(state.coverage.index.ref)
    with await asyncio.to_thread(room_of_bytes, index) as room:
        del index
        yield room


async def uploaded(values: Values, files: Files) -> dict[str, Ref]:
    """Puts documents among a run's values, one at a time."""
    stored = {}
    for name, file in files.items():
        data = await asyncio.to_thread(file if callable(file) else partial(read_file, Path(file)))
        stored[name] = await values.put(data, "application/octet-stream")
    return stored


def require_documents(folder: str) -> None:
    from smythe_temporal.documents import list_files

    if not list_files(folder).files:
        raise BadInput(f"{folder} holds no documents. Name the folder that does.")
