"""A file on its way into a data room, wherever it comes from, and the rules for its name."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import PurePosixPath
from typing import IO, Self

from smythe_temporal.documents.readers.model import TOO_LARGE, Unread
from smythe_temporal.documents.spec import Document
from smythe_temporal.spec.coverage import Problem

_LITTER = {".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", ".git", "__macosx", "icon\r"}
_LITTER_PREFIXES = ("~$", ".~lock.", "._")
_LONGEST_NAME = 300
LEFT_OUT = "application/x-left-out"
"""The media type of an upload that was too large to keep. Its reference has the file's size."""


class TooLarge(Exception):
    """Raised in place of the bytes of an upload that was only measured."""

    def __init__(self, size: int) -> None:
        self.size = size


@dataclass(frozen=True)
class File:
    """A file that has yet to be read. One in an archive opens only while the archive is open."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]
    depth: int = 0
    """How many archives and messages it is inside."""

    @classmethod
    def of(cls, name: str, data: bytes, depth: int = 0) -> Self:
        """Returns a file that is held in memory."""
        return cls(name, len(data), lambda: BytesIO(data), depth)


Entry = File | Document
"""A file, or the document with no text that says why a file cannot be had."""


def loaded(entry: Entry) -> tuple[Entry, bytes]:
    """Returns a file with its bytes, or else the document that says why it has none."""
    if isinstance(entry, Document):
        return entry, b""
    try:
        with entry.open() as file:
            return entry, file.read()
    except OSError as error:
        return unread_document(entry.name, cannot_open(error)), b""
    except Unread as unread:
        return unread_document(entry.name, unread, entry.size), b""


def unread_document(name: str, unread: Unread, size: int = 0) -> Document:
    """Returns the document that stands for a file of which nothing was read."""
    name = name.encode(errors="backslashreplace").decode()
    problem = Problem(file=name, kind=unread.kind, reason=unread.reason)
    return Document(name=name, size=size, problems=[problem])


def left_out(name: str, size: int) -> Document:
    """Returns the document that stands for an upload that was too large to keep."""
    return unread_document(name, Unread("limit", TOO_LARGE), size)


def uploaded_entry(name: str, read: Callable[[], bytes]) -> Entry:
    """Returns an upload as a file, or as the gap that it leaves."""
    try:
        return File.of(name, read())
    except TooLarge as error:
        return left_out(name, error.size)


def cannot_open(error: OSError) -> Unread:
    """Returns the gap for a file that the system would not give."""
    return Unread("skipped", f"It cannot be opened ({error.strerror}). Copy it in again.")


def is_litter(name: str) -> bool:
    """Whether a path is, or is inside, something that a program left and nobody wrote."""
    parts = name.lower().replace("\\", "/").split("/")
    return any(part in _LITTER or part.startswith(_LITTER_PREFIXES) for part in parts)


def suffix_of(name: str) -> str:
    """Returns the extension in lower case, with its dot."""
    return PurePosixPath(name).suffix.lower()


def inner_name(container: str, given: str) -> str:
    """Returns a name that stays inside the container and can be cited, whatever a file gave."""
    given = unicodedata.normalize("NFC", given.encode(errors="replace").decode())
    given = re.sub(r"[\s\x00-\x1f\x7f]+", " ", given).replace('"', "'")
    parts = map(str.strip, re.split(r"[/\\]", re.sub(r"^\w:[/\\]", "", given[-_LONGEST_NAME:])))
    name = "/".join(part for part in parts if part.strip(".")) or "unnamed"
    return f"{container}/{name}" if container else name


def originals_first(name: str) -> tuple[bool, int, str]:
    """Returns a sort key that puts `lease.pdf` before `copy.pdf` and `lease (1).pdf`."""
    return "copy" in name.lower(), len(name.rpartition("/")[2]), name
