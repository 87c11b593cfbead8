"""Sorts a room's files into a map's rows, and cuts each row into texts that a model can read."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from pathspec import GitIgnoreSpec

from smythe_temporal.documents.pieces import pieces
from smythe_temporal.documents.room import Room
from smythe_temporal.documents.spec import FileInfo
from smythe_temporal.nodes.map.spec import FOLDER, Split
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.values import size_of
from smythe_temporal.tables.spec import Row

SMALLEST_PIECE_CHARS = 1000


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Returns the names that a map's `files` takes. With no pattern, it takes all."""
    only_excludes = all(pattern.startswith("!") for pattern in patterns)
    spec = GitIgnoreSpec.from_lines(map(_folded, [*["*"] * only_excludes, *patterns]))
    return [name for name in names if spec.match_file(_folded(name))]


def rows_of(room: Room, step: Split, listed: list[object]) -> tuple[list[Row], set[str]]:
    """Returns rows that hold every file that the map takes, and the names of those with no text."""
    every = {file.name: file for file in room.files()}
    files = {name: every[name] for name in matching(every, step.files)}
    if step.files and not files:
        raise BadInput(
            f"No document matches `files: {step.files}`. "
            f"Their names are such as {', '.join(map(repr, list(every)[:3]))}."
        )
    groups = _folders(files) if step.group_by == FOLDER else _listed(listed, room, files)
    grouped = {name for row in groups for name in row.files}
    alone = [Row(item=name, files=[name]) for name in files if name not in grouped]
    names: set[str] = set()
    for row in [*alone, *groups]:
        while row.item in names:
            row.item += " (another)"
        names.add(row.item)
        row.error = " ".join(filter(None, [row.error, *_not_read(row, files)]))
    rows = sorted([*alone, *groups], key=lambda row: row.item)
    unread = {row.item for row in rows if not any(files[name].chars for name in row.files)}
    _mark_copies([row for row in rows if row.item not in unread], files)
    return rows, unread


def texts_of(room: Room, files: Sequence[str], step: Split) -> list[str]:
    """Returns a row's documents, quoted, in as few texts as they fit into."""
    texts: list[str] = []
    for name in files:
        own = quoted_pieces(room, name, step.max_bytes, step.first_chars)
        # The pieces of one document are full already.
        if own and texts and size_of(texts[-1]) + size_of(own[0]) < step.max_bytes:
            texts[-1] += f"\n\n{own.pop(0)}"
        texts += own
    return texts


def content_of(room: Room, files: Sequence[str]) -> str:
    """Returns a hash of what these files say, whatever they are called."""
    return digest(sorted({digest(room.document(name).text) for name in files}))[:16]


def quoted_pieces(room: Room, file: str, max_bytes: int, first: int | None = None) -> list[str]:
    """Returns a document in pieces of about `max_bytes`, or only its `first` characters."""
    text = (document := room.document(file)).text
    chars = max_bytes * len(text) // (len(text.encode(errors="replace")) or 1)
    chars = max(min(chars, first or chars), SMALLEST_PIECE_CHARS)
    return [piece.text for piece in islice(pieces(document, chars), 1 if first else None)]


def _folded(name: str) -> str:
    """macOS stores accents decomposed, and people write them composed."""
    return unicodedata.normalize("NFC", name).casefold()


def _folders(files: Iterable[str]) -> list[Row]:
    by_folder = defaultdict(list)
    for name in files:
        by_folder[name.rpartition("/")[0]].append(name)
    return [Row(item=folder, files=names) for folder, names in by_folder.items() if folder]


def _listed(groups: list[object], room: Room, files: dict[str, FileInfo]) -> list[Row]:
    rows: dict[frozenset[str], Row] = {}
    for group in groups:
        given = group.get("files") if isinstance(group, dict) else group
        if not isinstance(given, list) or not all(isinstance(name, str) for name in given):
            raise BadInput(
                f"{str(group)[:80]} is no group. `group_by` needs a list in which each group is "
                "a list of files' names, or has `files` and perhaps a `name`."
            )
        found = {name: _resolved(name, room) for name in given}
        if members := [name for name in dict.fromkeys(found.values()) if name in files]:
            unknown = ", ".join(repr(name[:200]) for name in found if not found[name])
            error = unknown and f"Its group also names {unknown}, which is no one document."
            name = str((isinstance(group, dict) and group.get("name")) or members[0])
            rows.setdefault(frozenset(members), Row(item=name, files=members, error=error))
    return list(rows.values())


def _resolved(name: str, room: Room) -> str:
    try:
        return room.resolve(name)
    except BadInput:
        return ""


def _not_read(row: Row, files: dict[str, FileInfo]) -> Iterator[str]:
    for file in (files[name] for name in row.files):
        whole = " ".join(each.reason for each in file.problems[:1]) or "Empty."
        if why := file.unread_parts if file.chars else whole:
            yield f"{file.name}: {why}" if row.is_a_group else why


def _mark_copies(rows: list[Row], files: dict[str, FileInfo]) -> None:
    """A copy is read after all if its original is in no row of the same files."""
    first: dict[frozenset[str], Row] = {}
    for row in sorted(rows, key=lambda row: any(files[name].copy_of for name in row.files)):
        content = frozenset(files[name].copy_of or name for name in row.files)
        if (original := first.setdefault(content, row)) is not row:
            row.copy_of = original.item
