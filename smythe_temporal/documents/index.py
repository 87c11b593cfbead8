"""Writes a data room as one SQLite file: its documents, and a full-text index of excerpts."""

import os
import re
import sqlite3
import tempfile
import zlib
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from smythe_temporal.documents import terms
from smythe_temporal.documents.pieces import stretches
from smythe_temporal.documents.spec import Document, FileInfo
from smythe_temporal.spec.errors import BadInput

FORMAT = 1
"""Raise it with any change to the schema, the stored models or the terms."""

_EXCERPT_CHARS = 1500
_POSITION = re.compile(r"\b(?:p\.|slide |rows? |lines? )[\d-]+")
_SCHEMA = f"""
    PRAGMA user_version = {FORMAT};
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE files (id INTEGER PRIMARY KEY, name TEXT UNIQUE, info TEXT);
    CREATE TABLE documents (file INTEGER PRIMARY KEY, json_zlib BLOB);
    CREATE TABLE excerpts (
        id INTEGER PRIMARY KEY, file INTEGER, page INTEGER, place TEXT, start INTEGER,
        text_zlib BLOB
    );
    CREATE INDEX excerpts_by_file ON excerpts (file);
    CREATE VIRTUAL TABLE words USING fts5(
        body, title, content='',
        tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
    );
"""


def build_index(documents: Iterable[Document], path: str | Path) -> None:
    """Holds one document at a time. The file appears whole or not at all."""
    path = Path(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        _fill(sqlite3.connect(draft), documents)
        draft.replace(path)


def index_bytes(documents: Iterable[Document]) -> bytes:
    """Returns the index, built in a file with no name so that a crash leaves no document behind."""
    descriptor, name = tempfile.mkstemp()
    with os.fdopen(descriptor, "rb") as file:
        db = sqlite3.connect(name)
        Path(name).unlink()
        _fill(db, documents)
        return file.read()


def _fill(db: sqlite3.Connection, documents: Iterable[Document]) -> None:
    with closing(db), db:
        db.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")  # a failed draft is thrown away
        for document in documents:
            _add_excerpts(db, _add_file(db, document), document)


def _add_file(db: sqlite3.Connection, document: Document) -> int | None:
    chars = len(document.text)
    info = FileInfo(chars=chars, **document.model_dump(exclude={"sections"})).model_dump_json()
    try:
        file = db.execute("INSERT INTO files VALUES (NULL, ?, ?)", (document.name, info)).lastrowid
    except sqlite3.IntegrityError as error:
        raise BadInput(f"Two documents are named {document.name!r}. Rename one.") from error
    db.execute("INSERT INTO documents VALUES (?, ?)", (file, _pack(document.model_dump_json())))
    return file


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
