"""Makes documents of a room's files: each under a name of its own, and identical ones once."""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Self

from smythe_temporal.documents import limits
from smythe_temporal.documents.archives import TOO_DEEP, Allowance, unpacked
from smythe_temporal.documents.files import (
    Entry,
    File,
    inner_name,
    loaded,
    suffix_of,
    unread_document,
    uploaded_entry,
)
from smythe_temporal.documents.folder import entries_of, entry_at, require_within_limits
from smythe_temporal.documents.isolation import in_child, in_child_async
from smythe_temporal.documents.ocr.pages import with_ocr
from smythe_temporal.documents.pieces import split
from smythe_temporal.documents.readers import read_file
from smythe_temporal.documents.readers.model import Attachment, Reader, Unread
from smythe_temporal.documents.readers.render import clean
from smythe_temporal.documents.spec import Document
from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.coverage import Problem
from smythe_temporal.spec.errors import BadInput

Readers = Mapping[str, Reader]
"""A user's own readers, by suffix."""


class Reading(Frozen):
    """One document as agents see it."""

    file: str
    text: str
    """With a marker at each new page, sheet or heading. A copy has none of its own."""
    problems: list[Problem]
    copy_of: str | None = None

    @classmethod
    def of(cls, document: Document) -> Self:
        """Returns the reading of a document."""
        wrapped = "".join(piece.text for piece in split(document, sys.maxsize))
        text, problems = wrapped.partition("\n")[2].rpartition("\n")[0], document.problems
        return cls(file=document.name, text=text, problems=problems, copy_of=document.copy_of)


class Inventory:
    """The files that a room has taken in so far."""

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._originals: dict[tuple[str, str], str] = {}
        self._size = 0

    def add_file(self, name: str, fingerprint: str, size: int) -> tuple[str, str | None]:
        """Returns the file's own name, and that of the identical file if one came before."""
        self._size += size
        name = self._unique(name)
        # The suffix chooses the reader, so the same bytes may read otherwise under another.
        original = self._originals.setdefault((fingerprint, suffix_of(name)), name)
        return name, None if original == name else original

    def add_document(self, document: Document) -> Document:
        """Returns a document that needs no reading, under a name of its own."""
        return document.named(self._unique(document.name))

    def _unique(self, wanted: str) -> str:
        name = wanted = clean(wanted)
        suffix = PurePosixPath(wanted).suffix
        while name in self._names:
            self._names[wanted] += 1
            name = f"{wanted.removesuffix(suffix)} ({self._names[wanted]}){suffix}"
        self._names[name] = 1
        require_within_limits(len(self._names), self._size)
        return name


def read_folder(folder: str | Path, readers: Readers | None = None) -> Iterator[Document]:
    """Yields the documents of a folder or a ZIP archive, the unreadable ones and copies too."""
    return _documents(entries_of(folder), readers or {})


def read_path(path: str | Path, readers: Readers | None = None) -> Iterator[Document]:
    """Yields the documents in a file, which may be a message or an archive, or in a folder."""
    path = Path(path).expanduser()
    if path.is_dir():
        return read_folder(path, readers)
    if not path.exists():
        raise BadInput(f"There is no file {path}. Check the path.")
    path = path.resolve()
    return _documents(unpacked(entry_at(path, path.parent)), readers or {})


def read_files(files: Mapping[str, Callable[[], bytes]], readers: Readers) -> Iterator[Document]:
    """Yields the documents in files that are given by name, each as a function for its bytes."""
    return _documents(_entries_in(files), readers)


def read_before_ocr(
    room: str | Mapping[str, Callable[[], bytes]], readers: Readers
) -> Iterator[tuple[Document, bytes]]:
    """Yields the documents of a folder or of files by name, with their bytes and scans unread."""
    entries = entries_of(room) if isinstance(room, str) else _entries_in(room)
    return _read_all(entries, readers, Inventory())


async def parse(name: str, data: bytes, readers: Readers) -> tuple[Document, list[Attachment]]:
    """Reads one file in a child process. Whatever goes wrong there is the document's problem."""
    try:
        return await in_child_async(_read, name, data, _own_reader(name, readers))
    except Unread as unread:
        return unread_document(name, unread, len(data)), []


def attached(container: str, depth: int, attachments: list[Attachment]) -> Iterator[Entry]:
    """Yields the attachments of a file at this depth, and in place of an archive what it holds."""
    allowance = Allowance.of(sum(len(each.data) for each in attachments))
    for each in attachments:
        name = inner_name(container, each.name)
        if depth >= limits.MAX_NESTING:
            yield unread_document(name, Unread("limit", TOO_DEEP), len(each.data))
        else:
            yield from unpacked(File.of(name, each.data, depth + 1), allowance)


def checked_readers(readers: Readers) -> dict[str, Reader]:
    """Returns a user's readers by lower-case suffix, or raises `BadInput` if one cannot work."""
    for suffix, reader in readers.items():
        if not (callable(reader) and suffix_of(f"file{suffix}") == str(suffix).lower() != ""):
            raise BadInput(
                f"readers has {suffix!r}: {reader!r}. Give one suffix, and a function from a "
                'file\'s bytes to its text, as in readers={".tex": read_tex}.'
            )
        if suffix.lower() == ".zip":
            raise BadInput("A .zip is opened as a folder. Give readers for the files inside it.")
        _own_reader(f"file{suffix}", {suffix.lower(): reader})
    return {suffix.lower(): reader for suffix, reader in readers.items()}


def _entries_in(files: Mapping[str, Callable[[], bytes]]) -> Iterator[Entry]:
    return (x for name, read in files.items() for x in unpacked(uploaded_entry(name, read)))


def _documents(entries: Iterable[Entry], readers: Readers) -> Iterator[Document]:
    return with_ocr(_read_all(entries, readers, Inventory()))


def _read_all(
    entries: Iterable[Entry], readers: Readers, inventory: Inventory
) -> Iterator[tuple[Document, bytes]]:
    for entry, data in map(loaded, entries):
        if isinstance(entry, Document):
            yield inventory.add_document(entry), b""
            continue
        name, original = inventory.add_file(entry.name, hashlib.sha256(data).hexdigest(), len(data))
        if original:
            yield Document(name=name, size=len(data), copy_of=original), b""
            continue
        try:
            document, attachments = in_child(_read, name, data, _own_reader(name, readers))
        except Unread as unread:
            document, attachments = unread_document(name, unread, len(data)), []
        yield document, data
        yield from _read_all(attached(name, entry.depth, attachments), readers, inventory)


def _own_reader(name: str, readers: Readers) -> bytes | None:
    if (reader := readers.get(suffix_of(name))) is None:
        return None
    import cloudpickle  # type: ignore[import-untyped,import-not-found,unused-ignore]

    try:
        return bytes(cloudpickle.dumps(reader))
    except (pickle.PicklingError, TypeError) as error:
        raise BadInput(
            f"The reader for {suffix_of(name)} cannot be sent to the process that reads files "
            f"({error}). Open its connections and locks inside the function."
        ) from error


def _read(name: str, data: bytes, own_reader: bytes | None) -> tuple[Document, list[Attachment]]:
    readers = {suffix_of(name): pickle.loads(own_reader)} if own_reader else {}
    return read_file(name, data, readers)
