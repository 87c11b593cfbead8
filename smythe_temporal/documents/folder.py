"""Which files of a folder, or of a ZIP archive that stands for one, belong to a data room."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import cast

from smythe_temporal.documents import limits
from smythe_temporal.documents.archives import Allowance, is_archive, open_archive, unpacked
from smythe_temporal.documents.files import (
    Entry,
    File,
    cannot_open,
    is_litter,
    originals_first,
    unread_document,
)
from smythe_temporal.documents.readers.model import TOO_LARGE, Unread
from smythe_temporal.documents.spec import Listing
from smythe_temporal.spec.errors import BadInput


def list_files(folder: str | Path) -> Listing:
    """Returns what a folder or a ZIP archive holds, without opening its files.

    Raises `BadInput` for one that is missing or too large, never for one file.
    """
    with _opened(folder) as (entries, _):
        entries.sort(key=lambda each: each.name)
        files = [each.name for each in entries if isinstance(each, File)]
        return Listing(files=files, skipped=[x for x in entries if not isinstance(x, File)])


def entries_of(folder: str | Path, digests: dict[str, str] | None = None) -> Iterator[Entry]:
    """Yields a room's files, and in place of an archive what it holds.

    `digests` is filled in as `digests_of` would, so that a folder is listed only once.
    """
    with _opened(folder) as (entries, allowance):
        for entry in entries:
            if digests is not None:
                digests[entry.name] = digest_of(entry)
            yield from unpacked(entry, allowance)


def digests_of(folder: str | Path) -> dict[str, str]:
    """Returns each listed file's digest, by which a later change to the room can be told."""
    with _opened(folder) as (entries, _):
        return {entry.name: digest_of(entry) for entry in entries}


def digest_of(entry: Entry) -> str:
    """Returns the SHA-256 of a file, which is empty for one that cannot be opened."""
    try:
        if isinstance(entry, File):
            with entry.open() as file:
                return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
    except (OSError, Unread):
        pass
    return ""


def entry_at(path: Path, root: Path) -> Entry:
    """Returns the file at a path, under its name within the folder `root`."""
    name = path.relative_to(root).as_posix()
    try:
        return File(name, _size(path, root), lambda: path.open("rb"))
    except Unread as unread:
        return unread_document(name, unread)


def require_within_limits(count: int, size: int, room: str | Path = "Unpacked, the room") -> None:
    """Raises `BadInput` for a room of too many files or bytes."""
    if count > limits.MAX_FILES or size > limits.MAX_FOLDER_BYTES:
        raise BadInput(
            f"{room} holds more than {limits.MAX_FILES:,} files or "
            f"{limits.MAX_FOLDER_BYTES // 10**9} GB. Name a smaller folder."
        )


@contextmanager
def _opened(folder: str | Path) -> Iterator[tuple[list[Entry], Allowance | None]]:
    root = Path(folder).resolve()
    if root.is_file() and is_archive(root.name):
        archive = File("", root.stat().st_size, lambda: root.open("rb"))
        try:
            with open_archive(archive, allowance := Allowance.of(archive.size)) as members:
                yield members, allowance
        except Unread as unread:
            raise BadInput(f"{folder} cannot be used. {unread.reason}") from unread
        return
    if not root.is_dir() or not os.access(root, os.R_OK | os.X_OK):
        raise BadInput(
            f"{folder} is not a folder or a .zip that can be read. Name the documents' folder."
        )
    entries, total = [], 0
    for path in _walk(root):
        entries.append(entry := entry_at(path, root))
        require_within_limits(len(entries), total := total + entry.size, folder)
    yield sorted(entries, key=lambda x: (is_archive(x.name), originals_first(x.name))), None


def _walk(root: Path) -> Iterator[Path]:
    """Everything but litter and the real folders that could be entered."""
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in (each for each in entries if not is_litter(each.name)):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(Path(entry))
                    else:
                        yield Path(entry)
        except OSError:
            yield folder


def _size(path: Path, root: Path) -> int:
    name = str(path.relative_to(root))
    if name != name.encode(errors="replace").decode():
        raise Unread("skipped", "Its name is not valid Unicode. Rename it.")
    if not Path(os.path.realpath(path)).is_relative_to(root):
        raise Unread("skipped", "It is a link that leads out of the folder. Copy the target in.")
    try:
        size = path.stat().st_size
    except OSError as error:
        raise cannot_open(error) from error
    if not os.access(path, os.R_OK):
        raise Unread("skipped", "This user may not read it. Change its permissions.")
    if not path.is_file():
        raise Unread("skipped", "It is a link to a folder, or a special file. Put real files here.")
    if size > limits.MAX_FILE_BYTES and not is_archive(name):
        raise Unread("limit", TOO_LARGE)
    return size
