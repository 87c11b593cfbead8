"""The keys of sealed runs. Each run's own is kept among its values, and is deleted with them.

The embedded server cannot authenticate. So a run that starts there while no `server` command
stands is sealed for life, and whoever cannot read the store can neither read nor write for it.
"""

import asyncio
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from temporalio.api.common.v1 import Payload

from smythe_temporal.runtime import embedded
from smythe_temporal.runtime.encryption import ENCRYPTED, RUN
from smythe_temporal.runtime.locks import hold, open_lock
from smythe_temporal.runtime.stamps import STAMP, stamp_of
from smythe_temporal.spec.base import Model
from smythe_temporal.storage.errors import MissingKey, StoreError
from smythe_temporal.storage.keys import KEY_BYTES, Forged, Key
from smythe_temporal.storage.values import Store

FILE = "seal.json"
REMEMBERED = 4096


class SealFile(Model):
    """A seal as the store holds it. SMYTHE_ENCRYPTION_KEY covers it, as it does any value."""

    version: Literal[1]
    secret: str
    since: float
    plain_past: bool


@dataclass(frozen=True)
class Seal:
    """One run's key."""

    run_id: str
    key: Key
    since: float
    """When the run was sealed, by the clock that the embedded server shares."""
    plain_past: bool
    """The run has executions from before that, which must stay readable."""

    def wrap(self, payload: Payload, stamp: str) -> Payload:
        """Returns the payload encrypted, and bound to the run and the stamp.

        To 0.1.1 it is a payload under a key that it lacks, so it leaves the run to other workers.
        """
        data = self.key.seal(payload.SerializeToString(), self._place(stamp))
        metadata = {"encoding": ENCRYPTED, RUN: self.run_id.encode(), STAMP: stamp.encode()}
        return Payload(metadata=metadata, data=data)

    def unwrap(self, payload: Payload) -> Payload | None:
        """Returns what `wrap` was given, or None for anything that it did not make."""
        if (stamp := stamp_of(payload)) is None:
            return None
        try:
            return Payload.FromString(self.key.unseal(payload.data, self._place(stamp)))
        except Forged:
            return None

    def stamp_of(self, payload: Payload) -> str | None:
        """Returns the stamp of a payload in history, or None unless this seal made it."""
        return None if self.unwrap(payload) is None else stamp_of(payload)

    def _place(self, stamp: str) -> str:
        return f"sealed:{self.run_id!r}:{stamp}"


class Seals:
    """The seals in a store. `server` is the embedded server's folder, or None on a cluster."""

    def __init__(self, store: Store, server: Path | None = None) -> None:
        self.store, self.server = store, server
        self.known: dict[str, Seal | None] = {}
        """What was last found for each run. An id may have been deleted and used again since."""

    async def load(self, run_id: str) -> Seal | None:
        """Reads the run's seal from the store."""
        seal = None
        if data := await self.store.of(run_id).read(FILE):
            file = SealFile.model_validate_json(data)
            seal = Seal(run_id, Key(bytes.fromhex(file.secret)), file.since, file.plain_past)
        self.known.pop(run_id, None)
        self.known[run_id] = seal
        if len(self.known) > REMEMBERED:
            del self.known[next(iter(self.known))]
        return seal

    async def find(self, run_id: str) -> Seal | None:
        """Loads the seal. On a cluster it asks the store only of a run that was seen sealed."""
        return await self.load(run_id) if self.server or self.known.get(run_id) else None

    async def recall(self, run_id: str) -> Seal | None:
        """Finds the seal, and takes what is known for current."""
        return self.known[run_id] if run_id in self.known else await self.find(run_id)

    async def expect(self, run_id: str, looks_sealed: bool) -> Seal | None:
        """Returns the seal by which to read something. A plain run is read without the store."""
        if looks_sealed:
            return await self.require(run_id)
        if self.known.get(run_id):  # or else its id has been used again
            return await self.load(run_id)
        try:
            return await self.recall(run_id)
        except MissingKey:
            raise
        except StoreError:
            return None

    async def require(self, run_id: str) -> Seal:
        """Loads the seal of a run that history shows to be sealed, or raises `MissingKey`."""
        if seal := await self.load(run_id):
            return seal
        raise MissingKey(
            f"The run is sealed, and its key is not in the store at {self.store.location}. "
            "Set SMYTHE_STORE as it was when the run started."
        )

    async def for_start(self, run_id: str, plain_past: bool) -> Seal | None:
        """Returns the seal of an execution that is about to start, which it makes if need be."""
        if (seal := await self.find(run_id)) or not self.server or not await self.closed_since():
            return seal
        with open_lock(self.server / "sealing") as lock:
            await asyncio.to_thread(hold, lock)
            if not await self.load(run_id):
                secret = os.urandom(KEY_BYTES).hex()
                file = SealFile(version=1, secret=secret, since=time.time(), plain_past=plain_past)
                await self.store.of(run_id).write(FILE, file.model_dump_json().encode())
            return await self.load(run_id)

    async def closed_since(self) -> float | None:
        """Returns since when the server has taken no plain runs, or None while it does."""
        return await asyncio.to_thread(embedded.closed_since, self.server) if self.server else None

    def hides_failures(self, run_id: str) -> bool:
        """Tells whether a failure's text must be encrypted. With no run, it may be any run's."""
        if self.store.keyring.current:
            return True
        if not run_id:
            return any(self.known.values())
        return bool(self.known.get(run_id, self.server))

    async def has_plain_history(self, run_id: str) -> bool:
        """Tells whether Temporal may hold some of the run that would outlive its seal."""
        try:
            seal = await self.find(run_id)
        except MissingKey:
            return True
        return not seal or seal.plain_past
