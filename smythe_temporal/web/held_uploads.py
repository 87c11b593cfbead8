"""Holds a form's documents between its estimate and its start, so that they are sent once.

They stay in the upload's spool, which has no name and whose key is only in this process.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from fastapi import HTTPException

HELD_S = 1800
MOST_EACH, MOST_IN_ALL = 2, 20
"""How many uploads are held for one person, and for everyone. The oldest goes first."""
_GONE = "The files are no longer held. Unless the run is listed under Runs, send them again."

Documents = dict[str, Callable[[], bytes]]
Person = tuple[str, str]
"""A tenant and a name."""


@dataclass
class _Held:
    documents: Documents
    spool: AsyncExitStack
    expiry: asyncio.TimerHandle
    in_use: asyncio.Lock = field(default_factory=asyncio.Lock)
    """The documents are read from one file, so by one request at a time."""


class HeldUploads:
    """The uploads that wait for their runs, each under its sender and an id of its form's."""

    def __init__(self) -> None:
        self._held: dict[tuple[Person, str], _Held] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def hold(self, person: Person, id: str, documents: Documents, spool: AsyncExitStack) -> None:
        """Takes documents over, with what closes their spool."""
        self.drop(person, id)
        expiry = asyncio.get_running_loop().call_later(HELD_S, self.drop, person, id)
        self._held[person, id] = _Held(documents, spool, expiry)
        for key in [key for key in self._held if key[0] == person][:-MOST_EACH]:
            self.drop(*key)
        for key in list(self._held)[:-MOST_IN_ALL]:
            self.drop(*key)

    @asynccontextmanager
    async def using(self, person: Person, id: str) -> AsyncIterator[Documents]:
        """Yields the documents, which stay readable in the block, or raises a 410."""
        if not (held := self._held.get((person, id))):
            raise HTTPException(410, _GONE)
        async with held.in_use:
            yield held.documents

    def drop(self, person: Person, id: str) -> None:
        """Lets an upload go, once the requests that have asked for it are done."""

        async def close(held: _Held) -> None:
            async with held.in_use:
                await held.spool.aclose()

        if held := self._held.pop((person, id), None):
            held.expiry.cancel()
            self._closing.add(task := asyncio.create_task(close(held)))
            task.add_done_callback(self._closing.discard)
