"""Writes a data room as one SQLite file: its documents, and a full-text index of excerpts."""

import json
import os
import re
import sqlite3
import tempfile
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path

from smythe_temporal.documents import limits, terms
from smythe_temporal.documents.pieces import stretches
from smythe_temporal.documents.spec import Document, FileInfo
from smythe_temporal.spec.errors import BadInput

FORMAT = 1
"""Raise it with a change to the schema, the models or the terms that an older index cannot meet."""

_EXCERPT_CHARS = 1500
_POSITION = re.compile(r"\b(?:p\.|slide |rows? |lines? )[\d-]+")
_SCHEMA = f"""
    PRAGMA journal_mode = OFF;  -- first, since a file with no name can have no journal
    PRAGMA user_version = {FORMAT};
    PRAGMA synchronous = OFF;
    CREATE TABLE files (id INTEGER PRIMARY KEY, name TEXT UNIQUE, info TEXT);
    CREATE TABLE documents (file INTEGER PRIMARY KEY, json_zlib BLOB);
    CREATE TABLE excerpts (
        id INTEGER PRIMARY KEY, file INTEGER, page INTEGER, place TEXT, start INTEGER,
        text_zlib BLOB
    );
    CREATE TABLE digests (json TEXT);
    CREATE INDEX excerpts_by_file ON excerpts (file);
    CREATE VIRTUAL TABLE words USING fts5(
        body, title, content='',
        tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
    );
"""


def build_index(documents: Iterable[Document], path: str | Path) -> None:
    """Writes an index, holding one document at a time. The file appears whole or not at all."""
    path = Path(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        _fill(sqlite3.connect(draft), documents, None)
        draft.replace(path)


def index_bytes(documents: Iterable[Document], digests: Mapping[str, str] | None = None) -> bytes:
    """Returns the index, built in a file with no name so that a crash leaves no document behind."""
    descriptor, name = tempfile.mkstemp()
    with os.fdopen(descriptor, "rb") as file:
        db = sqlite3.connect(name)
        Path(name).unlink()
        _fill(db, documents, digests)
        return file.read()


def _fill(
    db: sqlite3.Connection, documents: Iterable[Document], digests: Mapping[str, str] | None
) -> None:
    with closing(db), db:
        db.executescript(_SCHEMA)
        db.execute("INSERT INTO digests VALUES (?)", (json.dumps(digests),))
        originals, copies = dict[str, FileInfo](), dict[str, str]()
        for document in documents:
            if document.copy_of:
                copies[document.name] = document.copy_of
            elif document.sections or document.problems:  # or it only holds attachments
                originals[document.name] = info = _info(document, len(document.text))
                file = _add_file(db, info)
                packed = _pack(document.model_dump_json())
                db.execute("INSERT INTO documents VALUES (?, ?)", (file, packed))
                _add_excerpts(db, file, document)
        copies |= dict(islice(_attached_to(copies, originals), limits.MAX_FILES))
        for name, original in copies.items():
            if of := originals.get(original):
                copy = Document(copy_of=original, **of.model_dump(exclude={"chars", "copy_of"}))
                _add_file(db, _info(copy.named(name), of.chars))


def _attached_to(copies: dict[str, str], originals: Iterable[str]) -> Iterator[tuple[str, str]]:
    """A copy of a message was never opened, but has the attachments that its original has."""
    names = sorted(taken := {*originals, *copies})
    waiting = list(copies.items())
    for copy, original in waiting:
        first, end = (bisect_left(names, original + mark) for mark in "/0")  # "0" follows "/"
        for inside in names[first:end]:
            if (name := copy + inside.removeprefix(original)) not in taken:
                taken.add(name)
                yield name, copies.get(inside, inside)
                waiting += [(name, copies[inside])] if inside in copies else []


def _info(document: Document, chars: int) -> FileInfo:
    return FileInfo(chars=chars, **document.model_dump(include=set(FileInfo.model_fields)))


def _add_file(db: sqlite3.Connection, info: FileInfo) -> int | None:
    row = (info.name, info.model_dump_json(exclude_defaults=True))
    try:
        return db.execute("INSERT INTO files VALUES (NULL, ?, ?)", row).lastrowid
    except sqlite3.IntegrityError as error:
        raise BadInput(f"Two documents are named {info.name!r}. Rename one.") from error


def _add_excerpts(db: sqlite3.Connection, file: int | None, document: Document) -> None:
    """Each keeps its own text, so that a search never has to unpack a whole document."""
    name = document.name.rpartition(".")[0]
    for each in stretches(document, _EXCERPT_CHARS):
        row = (file, each.page, each.place, each.offset, _pack(each.text.strip()))
        excerpt = db.execute("INSERT INTO excerpts VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
        title = f"{name} {_POSITION.sub('', each.place)}"
        words = (excerpt, terms.indexed(each.text), terms.indexed(title))
        db.execute("INSERT INTO words (rowid, body, title) VALUES (?, ?, ?)", words)


def _pack(text: str) -> bytes:
    return zlib.compress(text.encode(), level=3)
