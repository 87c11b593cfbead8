"""Which files of a folder belong to a data room."""

import os
from collections.abc import Iterator
from pathlib import Path

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers import read_document
from smythe_temporal.documents.readers.parts import TOO_LARGE, Unread
from smythe_temporal.documents.spec import Document, Listing
from smythe_temporal.spec.coverage import Problem
from smythe_temporal.spec.errors import BadInput

_LITTER = {".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", ".git", "__macosx", "icon\r"}
_LITTER_PREFIXES = ("~$", ".~lock.", "._")


def list_files(folder: str | Path) -> Listing:
    """Raises BadInput for a folder that is missing or too large, never for one file."""
    root = Path(folder).resolve()
    if not root.is_dir() or not os.access(root, os.R_OK | os.X_OK):
        raise BadInput(f"{folder} is not a folder that can be read. Name the documents' folder.")
    files, skipped, total = [], [], 0
    for path in _walk(root):
        name = path.relative_to(root).as_posix()
        try:
            total += _size(path, root)
            files.append(name)
        except Unread as unread:
            skipped.append(_unread(name, unread))
        _check_totals(folder, len(files) + len(skipped), total)
    return Listing(files=sorted(files), skipped=sorted(skipped, key=lambda each: each.name))


def read_folder(folder: str | Path) -> Iterator[Document]:
    """One document at a time, the unreadable ones too."""
    listing = list_files(folder)
    for name in listing.files:
        try:
            yield read_document(name, Path(folder, name).read_bytes())
        except OSError as error:
            yield cannot_open(name, error)
    yield from listing.skipped


def cannot_open(name: str, error: OSError) -> Document:
    return _unread(name, _cannot_open(error))


def _walk(root: Path) -> Iterator[Path]:
    """Everything but litter and the real folders that could be entered."""
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in (each for each in entries if not _is_litter(each.name)):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(Path(entry))
                    else:
                        yield Path(entry)
        except OSError:
            yield folder


def _is_litter(name: str) -> bool:
    return name.lower() in _LITTER or name.startswith(_LITTER_PREFIXES)


def _size(path: Path, root: Path) -> int:
    name = str(path.relative_to(root))
    if name != name.encode(errors="replace").decode():
        raise Unread("skipped", "Its name is not valid Unicode. Rename it.")
    if not Path(os.path.realpath(path)).is_relative_to(root):
        raise Unread("skipped", "It is a link that leads out of the folder. Copy the target in.")
    try:
        size = path.stat().st_size
    except OSError as error:
        raise _cannot_open(error) from error
    if not os.access(path, os.R_OK):
        raise Unread("skipped", "This user may not read it. Change its permissions.")
    if not path.is_file():
        raise Unread("skipped", "It is a link to a folder, or a special file. Put real files here.")
    if size > limits.MAX_FILE_BYTES:
        raise Unread("limit", TOO_LARGE)
    return size


def _check_totals(folder: str | Path, count: int, size: int) -> None:
    if count > limits.MAX_FILES or size > limits.MAX_FOLDER_BYTES:
        raise BadInput(
            f"{folder} holds more than {limits.MAX_FILES:,} files or "
            f"{limits.MAX_FOLDER_BYTES // 10**9} GB. Name a smaller folder."
        )


def _cannot_open(error: OSError) -> Unread:
    return Unread("skipped", f"It cannot be opened ({error.strerror}). Copy it in again.")


def _unread(name: str, unread: Unread) -> Document:
    name = name.encode(errors="backslashreplace").decode()
    return Document(
        name=name, problems=[Problem(file=name, kind=unread.kind, reason=unread.reason)]
    )
