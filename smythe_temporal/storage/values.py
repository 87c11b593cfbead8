"""Values, addressed by run and content. A run can read only its own."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol, TypeVar

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.state import Record
from smythe_temporal.spec.values import INLINE_BYTES, Ref, Value
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.folder import Folder

LAYOUT = "v1"
T = TypeVar("T")


class Blobs(Protocol):
    """Each method raises `OSError` when the place cannot be used."""

    def read(self, key: str) -> bytes | None: ...
    def exists(self, key: str) -> bool: ...
    def write(self, key: str, data: bytes) -> None: ...
    def delete_folder(self, key: str) -> None: ...


def safe_name(name: str) -> str:
    """Fit for a path, and distinct for distinct names even where case is ignored."""
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:40]
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


class Store:
    def __init__(self, location: str, namespace: str) -> None:
        if "://" in location:
            raise BadInput(f"SMYTHE_STORE is {location!r}. Set it to a folder.")
        self.location = location
        self.blobs: Blobs = Folder(Path(location).expanduser().absolute())
        self._prefix = f"{LAYOUT}/{safe_name(namespace)}"

    def of(self, run_id: str) -> "Values":
        return Values(self, f"{self._prefix}/{safe_name(run_id)}")


class Values:
    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder

    async def put(self, data: bytes, media_type: str | None = None) -> Ref:
        return await self._in_thread(lambda: self._put(data, media_type))

    async def put_text(self, text: str, inline_bytes: int = INLINE_BYTES) -> Value:
        data = text.encode(errors="replace")
        return data.decode() if len(data) <= inline_bytes else await self.put(data)

    async def get(self, name: str) -> bytes:
        return await self._in_thread(lambda: self._get(name))

    async def text(self, value: Value) -> str:
        return value if isinstance(value, str) else (await self.get(value.ref)).decode()

    async def join(self, values: Iterable[Value], separator: str = "") -> str:
        return separator.join([await self.text(value) for value in values])

    async def write_record(self, record: Record) -> None:
        data = record.model_dump_json().encode()
        await self._in_thread(lambda: self._store.blobs.write(self._key("record.json"), data))

    async def read_record(self) -> Record | None:
        data = await self._in_thread(lambda: self._store.blobs.read(self._key("record.json")))
        return Record.model_validate_json(data) if data else None

    async def delete(self) -> None:
        await self._in_thread(lambda: self._store.blobs.delete_folder(self._folder))

    def _key(self, name: str) -> str:
        return f"{self._folder}/{name}"

    def _put(self, data: bytes, media_type: str | None) -> Ref:
        name = hashlib.sha256(data).hexdigest()
        if not self._store.blobs.exists(self._key(name)):
            self._store.blobs.write(self._key(name), data)
        return Ref(ref=name, size=len(data), media_type=media_type)

    def _get(self, name: str) -> bytes:
        data = self._store.blobs.read(self._key(name))
        if data is None:
            raise StoreError(
                f"The value {name[:12]} is not in the store at {self._store.location}. "
                "Set SMYTHE_STORE to the same place for every worker and client of a run."
            )
        if hashlib.sha256(data).hexdigest() != name:
            raise StoreError(f"{self._key(name)} is damaged. Restore it from a backup.")
        return data

    async def _in_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except OSError as error:
            raise StoreError(
                f"The store at {self._store.location} cannot be used: {error.strerror or error}. "
                "Free some space, or check SMYTHE_STORE."
            ) from error
