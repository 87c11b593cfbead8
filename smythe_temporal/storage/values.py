"""Values, addressed by run and content. A run can read only its own."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Protocol, TypeVar

from smythe_temporal.spec.state import Record
from smythe_temporal.spec.values import INLINE_BYTES, Ref, Value
from smythe_temporal.storage import private
from smythe_temporal.storage.errors import MissingValue, StoreError
from smythe_temporal.storage.folder import Folder
from smythe_temporal.storage.keys import Forged, Keyring, is_sealed
from smythe_temporal.storage.s3 import CONNECTIONS, Bucket

LAYOUT = "v1"
RECORD = "record.json"
ANY_RUN = "value"
"""The place that a value is sealed for. Its hash vouches for it, so runs can share one file."""
T = TypeVar("T")

# asyncio's own pool is a few threads, which users' blocking tools could fill.
_THREADS = ThreadPoolExecutor(CONNECTIONS, "smythe-store")


class Blobs(Protocol):
    """A place that keeps bytes by key. Each method raises `OSError` when it cannot be used."""

    def read(self, key: str) -> bytes | None:
        """Returns a blob, or None if it is absent."""

    def exists(self, key: str) -> bool:
        """Whether the blob is there."""

    def write(self, key: str, data: bytes) -> None:
        """Stores a blob, whole or not at all."""

    def delete_folder(self, key: str) -> None:
        """Deletes every blob under a key."""

    def folders(self, key: str) -> list[str]:
        """Returns the names of the folders directly under a key."""

    def last_written(self, key: str) -> datetime | None:
        """Returns the time of the newest blob under a key, or None if there is none."""


def safe_name(name: str) -> str:
    """Returns a name that is fit for a path, and stays distinct even where case is ignored."""
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:40]
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


class Store:
    """The values of every run in one namespace, in a folder or on S3."""

    def __init__(self, location: str, namespace: str, keyring: Keyring | None = None) -> None:
        self.is_folder = "://" not in location
        self.location = str(Path(location).expanduser().absolute()) if self.is_folder else location
        self.blobs: Blobs = Folder(Path(self.location)) if self.is_folder else Bucket(location)
        self.keyring = keyring or Keyring()
        self._prefix = f"{LAYOUT}/{safe_name(namespace)}"
        if self.is_folder:
            private.restrict(Path(self.location, LAYOUT))  # 0.1.1 left it open to all

    def of(self, run_id: str, beside: str | None = None) -> "Values":
        """Returns one run's values. In a folder, those that the run `beside` has take no space.

        They are hard links, so each run's folder is whole, and the last deletion frees the bytes.
        """
        other = self.of(beside) if beside else None
        return Values(self, f"{self._prefix}/{safe_name(run_id)}", other)

    async def runs(self) -> list["Values"]:
        """Returns the values of every run that has any, whether or not Temporal still knows it."""
        names = await _in_thread(self, lambda: self.blobs.folders(self._prefix))
        return [Values(self, f"{self._prefix}/{name}") for name in names]


class Values:
    """One run's values, each under the hash of its content, and its few named files."""

    def __init__(self, store: Store, folder: str, beside: "Values | None" = None) -> None:
        self._store, self._folder, self._beside = store, folder, beside
        self.name = folder.rpartition("/")[2]
        """The `safe_name` of the run's id."""

    async def put(self, data: bytes, media_type: str | None = None) -> Ref:
        """Stores bytes, and returns the reference to them."""
        return await self._in_thread(lambda: self._put(data, media_type))

    async def put_text(self, text: str, inline_bytes: int = INLINE_BYTES) -> Value:
        """Returns a short text as it is, and stores a longer one."""
        data = text.encode(errors="replace")
        return data.decode() if len(data) <= inline_bytes else await self.put(data)

    async def get(self, name: str) -> bytes:
        """Returns the bytes that a reference names. Raises `StoreError` if absent or damaged."""
        return await self._in_thread(lambda: self._get(name))

    async def text(self, value: Value) -> str:
        """Returns a value's text, whether it is inline or stored."""
        return value if isinstance(value, str) else (await self.get(value.ref)).decode()

    async def join(self, values: Iterable[Value], separator: str = "") -> str:
        """Returns the texts of several values as one."""
        return separator.join([await self.text(value) for value in values])

    async def write(self, name: str, data: bytes) -> None:
        """Keeps a small file of the run under a name, which may be any text.

        It replaces the last one of that name, whole or not at all.
        """
        await self._in_thread(lambda: self._write(self._named(name), data))

    async def write_usual(self, name: str, data: bytes) -> None:
        """Does what `write` does, for bytes that the run keeps under many names.

        In a folder they are written once, and each name is a hard link: one sync instead of two.
        """

        def write() -> None:
            blobs, key = self._store.blobs, self._named(name)
            if isinstance(blobs, Folder) and not self._store.keyring.keys:  # a seal names its place
                [first] = self._keys(self._put(data, None).ref)
                if blobs.link(first, key):
                    return
            self._write(key, data)

        await self._in_thread(write)

    async def read(self, name: str) -> bytes | None:
        """Returns what `write` last kept under the name, or None."""
        return await self._in_thread(lambda: self._read(self._named(name)))

    async def write_record(self, record: Record) -> None:
        """Stores the run's record."""
        await self.write(RECORD, record.model_dump_json().encode())

    async def read_record(self) -> Record | None:
        """Returns the run's record, or None if it has none."""
        data = await self.read(RECORD)
        return Record.model_validate_json(data) if data else None

    async def last_written(self) -> datetime | None:
        """Returns the time of the newest value, or None if there is none."""
        return await self._in_thread(lambda: self._store.blobs.last_written(self._folder))

    async def delete(self) -> None:
        """Deletes all that the run has stored."""
        await self._in_thread(lambda: self._store.blobs.delete_folder(self._folder))

    def _named(self, name: str) -> str:
        """Any name but a plain file's is hashed, since it may hold a slash or a document's name."""
        if not re.fullmatch(r"[a-z]+\.[a-z]+", name):
            name = f"named-{hashlib.sha256(name.encode()).hexdigest()}"
        return f"{self._folder}/{name}"

    def _read(self, key: str) -> bytes | None:
        data = self._store.blobs.read(key)
        return self._unseal(key, data) if data and is_sealed(data) else data

    def _keys(self, name: str) -> list[str]:
        """Where a value may be: under each encryption key, the current one first, or in clear.

        A plain hash would tell whoever lists the store that it holds a document which they know.
        """
        plain = f"{self._folder}/{name}"
        return [*(f"{self._folder}/{k.disguise(plain)}" for k in self._store.keyring.keys), plain]

    def _put(self, data: bytes, media_type: str | None) -> Ref:
        name = hashlib.sha256(data).hexdigest()
        key = self._keys(name)[0]
        if not (self._store.blobs.exists(key) or self._link(name, data)):
            self._write(key, data, ANY_RUN)
        return Ref(ref=name, size=len(data), media_type=media_type)

    def _link(self, name: str, data: bytes) -> bool:
        """Shares the other run's file, if it is sound and just what this run would write."""
        blobs, keyring = self._store.blobs, self._store.keyring
        if not (self._beside and isinstance(blobs, Folder)):
            return False
        theirs = self._beside._keys(name)[0]
        try:
            held = blobs.read(theirs)
            held = keyring.unseal(held, ANY_RUN) if held and keyring.current else held
        except (Forged, StoreError):
            return False
        return held == data and blobs.link(theirs, self._keys(name)[0])

    def _get(self, name: str) -> bytes:
        keys = self._keys(name)
        for key in keys:
            if (data := self._store.blobs.read(key)) is not None:
                data = data if key == keys[-1] else self._unseal(key, data, ANY_RUN)
                if hashlib.sha256(data).hexdigest() != name:
                    raise _damaged(key)
                return data
        raise MissingValue(
            f"The value {name[:12]} is not in the store at {self._store.location}. Set "
            "SMYTHE_STORE, and SMYTHE_ENCRYPTION_KEY if it is used, to the same for every worker "
            "and client of a run."
        )

    def _write(self, key: str, data: bytes, place: str | None = None) -> None:
        current = self._store.keyring.current
        self._store.blobs.write(key, current.seal(data, place or key) if current else data)

    def _unseal(self, key: str, data: bytes, *places: str) -> bytes:
        for place in (*places, key):  # 0.1.1 sealed a value, too, for its own key
            with suppress(Forged):
                return self._store.keyring.unseal(data, place)
        raise _damaged(key)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await _in_thread(self._store, work)


async def _in_thread(store: Store, work: Callable[[], T]) -> T:
    try:
        return await asyncio.get_running_loop().run_in_executor(_THREADS, work)
    except OSError as error:
        mend = "Free some space, or check" if store.is_folder else "Check AWS_* and"
        raise StoreError(
            f"The store at {store.location} cannot be used: {error.strerror or error}. "
            f"{mend} SMYTHE_STORE."
        ) from error


def _damaged(key: str) -> StoreError:
    return StoreError(f"{key} is damaged. Restore it from a backup.")
