"""Gives a user's function the context that it would have as an activity of its own.

The step's own context will not do. Its heartbeats are the engine's, and Temporal cancels it in
cases where the call is meant to go on.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json, to_jsonable_python

from smythe_temporal.storage.errors import StoreError
from smythe_temporal.tools.calling import run_callable
from smythe_temporal.worker.call import Call
from smythe_temporal.worker.sdk_internals import activity_context

SAVE_EVERY_S = 2


class Heartbeats:
    """One node's heartbeats. Each try is a new activity, so the store carries their details."""

    def __init__(self, call: Call, key: str) -> None:
        self._call, self._name = call, f"heartbeat/{key}"
        self._saved: list[Any] = []

    async def load(self) -> None:
        """Reads the details that an earlier try left."""
        stored = await self._call.values.read(self._name)
        self._call.pulse.details = self._saved = from_json(stored) if stored else []

    async def run(self, function: Callable[[], Any]) -> Any:
        """Calls the function. If this is cancelled, its `is_cancelled()` turns true first."""
        context, mark_cancelled = activity_context(self._beat, self._saved)
        work = asyncio.create_task(run_callable(function), context=context)
        try:
            while not (await asyncio.wait([work], timeout=SAVE_EVERY_S))[0]:
                await self._save()
        except asyncio.CancelledError:
            mark_cancelled()
            work.cancel()
        try:
            return await work
        except BaseException:
            await self._save()
            raise

    def _beat(self, *details: Any) -> None:
        """Any thread may call it. The details go out with the step's next heartbeat."""
        self._call.pulse.details = to_jsonable_python(details, fallback=str, bytes_mode="base64")

    async def _save(self) -> None:
        if (details := self._call.pulse.details) != self._saved:
            with suppress(StoreError):  # as with a lost heartbeat, the next try starts earlier
                await self._call.values.write(self._name, to_json(details))
                self._saved = details
