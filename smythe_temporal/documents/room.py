"""A data room, open for listing, searching and reading."""

import hashlib
import json
import re
import sqlite3
import tempfile
import threading
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from smythe_temporal.documents import reranking, terms
from smythe_temporal.documents.changes import Content
from smythe_temporal.documents.folding import QUOTE_MARKS, fold
from smythe_temporal.documents.index import FORMAT, build_index
from smythe_temporal.documents.intake import Readers, read_folder
from smythe_temporal.documents.matching import Finder
from smythe_temporal.documents.passages import Passages
from smythe_temporal.documents.pieces import located, pieces
from smythe_temporal.documents.spec import Document, FileInfo, Hit, Location, Piece, Span
from smythe_temporal.spec.coverage import Problem
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.storage.errors import StoreError

# A sequential dependence model with its customary weights, and BM25 for each feature.
_RANKED = """
    WITH scores AS MATERIALIZED (
        SELECT rowid AS id, 0.85 * bm25(words) AS score FROM words
        WHERE words MATCH ? AND rowid BETWEEN ? AND ?
        UNION ALL
        SELECT rowid, 0.15 * bm25(words) FROM words WHERE words MATCH ? AND rowid BETWEEN ? AND ?
    )
    SELECT id FROM scores GROUP BY id ORDER BY sum(score), id
"""
_HIT = """
    SELECT name, page, place, start, text_zlib FROM excerpts JOIN files ON files.id = file
    WHERE excerpts.id = ?
"""
_HOLDERS = """
    SELECT name FROM (SELECT rowid, rank FROM words WHERE words MATCH ? ORDER BY rank LIMIT 20) hits
    JOIN excerpts ON excerpts.id = hits.rowid JOIN files ON files.id = file ORDER BY hits.rank
"""
_COPIES = "SELECT name, json_extract(info, '$.copy_of') AS original FROM files WHERE original > ''"


class Room:
    """A data room in the file that `build_index` wrote. Any number of threads may share one."""

    def __init__(self, path: str | Path) -> None:
        self._db = _connect(Path(path))
        self._lock = threading.Lock()
        self._ids: dict[str, int] = dict(self._rows("SELECT name, id FROM files"))
        self._originals: dict[str, str] = dict(self._rows(_COPIES))
        self._aliases: dict[str, list[str]] = defaultdict(list)
        for name in self._ids:
            parts = loose(name).split("/")
            for start in range(len(parts)):
                self._aliases["/".join(parts[start:])].append(name)
        self._vectors: dict[str, reranking.Vector] = {}
        self._load = lru_cache(maxsize=4)(self._unpack)
        self._finder = lru_cache(maxsize=4)(lambda name: Finder(self.document(name)))
        self._passages = lru_cache(maxsize=4)(lambda name: Passages(self.document(name)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the index."""
        with self._lock:
            self._db.close()

    def files(self) -> list[FileInfo]:
        """Returns every file, read or not, in order of name."""
        rows = self._rows("SELECT info FROM files ORDER BY name")
        return [FileInfo.model_validate_json(info) for (info,) in rows]

    def problems(self) -> list[Problem]:
        """Returns all that could not be read."""
        return [problem for file in self.files() for problem in file.problems]

    def digests(self) -> dict[str, str] | None:
        """Returns the SHA-256 of each file as it was handed in, if the index holds them."""
        if not self._rows("SELECT 1 FROM sqlite_master WHERE name = 'digests'"):
            return None
        digests: dict[str, str] | None = json.loads(self._rows("SELECT json FROM digests")[0][0])
        return digests

    def contents(self) -> dict[str, Content]:
        """Returns what each file holds: its text, or else its bytes."""
        handed_in, files = self.digests() or {}, self.files()

        def digest(file: FileInfo) -> str:
            if not file.chars:
                return handed_in.get(file.name) or f"{file.size} bytes"
            return text_digest(self._unpack(self._ids[file.name]))

        read = {file.name: digest(file) for file in files if not file.copy_of}
        return {
            file.name: Content(digest=read[file.copy_of or file.name], is_copy=bool(file.copy_of))
            for file in files
        }

    def files_named(self, file: str) -> list[str]:
        """Returns each exact name that `resolve` could take this one for."""
        return [file] if file in self._ids else self._aliases.get(loose(file), [])

    def resolve(self, file: str) -> str:
        """Returns a file's exact name. Its case may differ, and its folders be left out."""
        names = self.files_named(file)
        if "/" in file:  # a whole path fits better than the end of a longer one
            names = [name for name in names if loose(name) == loose(file)] or names
        if len(texts := {self._original(name) for name in names}) == 1:
            return next(iter(texts & set(names)), names[0])
        if names:
            raise BadInput(f"{file!r} fits several files. Name one: {', '.join(names[:5])}.")
        hint = did_you_mean(file[:200], self._ids) or " Use a name from the list of files."
        raise BadInput(f"There is no file named {file!r} among the documents.{hint}")

    def document(self, file: str) -> Document:
        """Returns a file's text, which for a copy is that of its original."""
        original = self._original(name := self.resolve(file))
        document = self._load(self._ids[original])
        if original == name:
            return document
        return document.named(name).model_copy(update={"copy_of": original})

    def search(self, query: str, top: int = 5, file: str | None = None) -> list[Hit]:
        """Returns the best excerpts, one at most from a page. Any text is a valid query."""
        is_a_term = len(terms.phrases(query)) < reranking.FEWEST_WORDS
        if is_a_term or (reranker := reranking.reranker()) is None:
            return self.search_words(query, top, file)
        hits = self.search_words(query, max(top, reranking.HITS), file)
        texts = [hit.text for hit in hits[: reranking.HITS]]
        order = reranker.order(query[: terms.MAX_CHARS], texts, self._vectors)
        return [*(hits[at] for at in order), *hits[len(order) :]][:top]

    def search_words(self, query: str, top: int = 5, file: str | None = None) -> list[Hit]:
        """Does what `search` does, by the query's words alone."""
        scope = self._excerpt_range(file)
        words, neighbours = terms.expressions(query)
        best: dict[object, Hit] = {}
        for (excerpt,) in self._rows(_RANKED, words, *scope, neighbours, *scope):
            if len(best) >= top:
                break
            hit = self._hit(excerpt)
            best.setdefault((hit.file, hit.page) if hit.page else excerpt, hit)
        return list(best.values())

    def read(
        self, file: str, page: int | None = None, offset: int | None = None, max_chars: int = 12_000
    ) -> Piece:
        """As much as fits, from an offset if one is given, else from a page or the start."""
        document = self.document(file)
        start = _page_start(document, page) if offset is None else offset
        piece = next(pieces(document, max_chars, start), None)
        if piece is None:
            why = " ".join(map(str, document.problems[:3])) or "Read from a lower offset."
            raise BadInput(f"{document.name} has no text from offset {start} on. {why}")
        return piece

    def locate(self, file: str, quote: str, page: int | None = None) -> Location | None:
        """Where the file holds this quote: on the given page if it does there, else first."""
        return self._finder(self.resolve(file)).find(quote, page)

    def spans(self, file: str, quote: str, at: Location) -> list[Span]:
        """Returns the stretches of text that a quote has, of the place where it was found."""
        if fold(self.document(file).text[at.start : at.end]) == fold(quote):  # spares a `Finder`
            return [(at.start, at.end)]
        return self._finder(self.resolve(file)).spans(quote, at)

    def has_picture(self, file: str, page: int) -> bool:
        """Whether the file of this exact name is a PDF or a picture, and has such a page."""
        rows = self._rows("SELECT info FROM files WHERE name = ?", file)
        infos = (FileInfo.model_validate_json(info) for (info,) in rows)
        is_pdf = file.lower().endswith(".pdf")  # release 0.1.1 named no original
        return any(1 <= page <= (x.pages or 0) and (x.original or is_pdf) for x in infos)

    def files_likely_to_hold(self, quote: str) -> list[str]:
        """Returns the few files that are worth searching for a quote, the likeliest first."""
        return list(dict.fromkeys(name for (name,) in self._rows(_HOLDERS, terms.runs(quote))))[:5]

    def passages(self, file: str) -> Passages:
        """Returns a file's text, prepared for reading round its quotes."""
        return self._passages(self.resolve(file))

    def _original(self, name: str) -> str:
        return self._originals.get(name, name)

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    def _unpack(self, file: int) -> Document:
        [(packed,)] = self._rows("SELECT json_zlib FROM documents WHERE file = ?", file)
        return Document.model_validate_json(zlib.decompress(packed))

    def _excerpt_range(self, file: str | None) -> tuple[int, int]:
        if not file:
            return 0, 2**62
        sql = "SELECT min(id), max(id) FROM excerpts WHERE file = ?"
        [(first, last)] = self._rows(sql, self._ids[self._original(self.resolve(file))])
        return first or 0, last or 0

    def _hit(self, excerpt: int) -> Hit:
        [(name, page, place, offset, packed)] = self._rows(_HIT, excerpt)
        text = zlib.decompress(packed).decode()
        return Hit(file=name, page=page, place=place, text=text, offset=offset)


@contextmanager
def open_folder(folder: str | Path, readers: Readers | None = None) -> Iterator[Room]:
    """Reads a folder or a ZIP archive into an index that lasts as long as the `with` block."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "room.sqlite")
        build_index(read_folder(folder, readers), path)
        with Room(path) as room:
            yield room


@contextmanager
def scratch_space() -> Iterator[None]:
    """A full disk is no fault of the work, so a step waits for it as it does for the store."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise StoreError(
            f"A temporary file cannot be written ({error}). Free some space, or set TMPDIR."
        ) from error


def room_of_bytes(index: bytes) -> Room:
    """Its file has no name once it is open, so nothing of the documents can be left on disk."""
    with scratch_space(), tempfile.NamedTemporaryFile() as file:
        file.write(index)
        file.flush()
        return Room(file.name)


def text_digest(document: Document) -> str:
    """Returns a hash of what agents read of a document, whatever its name."""
    sections = document.model_dump_json(include={"sections"}, exclude_defaults=True)
    return hashlib.sha256(sections.encode()).hexdigest()


def _connect(path: Path) -> sqlite3.Connection:
    again = "Start a new run to read the documents again."
    try:
        uri = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
        db = sqlite3.connect(uri, uri=True, check_same_thread=False)
        (found,) = db.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        raise BadInput(f"The document index {path} cannot be opened ({error}). {again}") from error
    if found != FORMAT:
        db.close()
        raise BadInput(f"The document index {path} has format {found}, not {FORMAT}. {again}")
    return db


def loose(name: str) -> str:
    """Returns a file's name without what a citation may spell otherwise, such as its accents."""
    name = unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").removeprefix("./")
    return re.sub(rf"[\s\[\]`*{QUOTE_MARKS}]", "", name)


def _page_start(document: Document, page: int | None) -> int:
    if page is None or (document.pages is None and page == 1):
        return 0
    if not 1 <= page <= (document.pages or 0):
        pages = f"pages 1 to {document.pages}" if document.pages else "no pages; read it by offset"
        raise BadInput(f"There is no p.{page} in {document.name}. It has {pages}.")
    start = next((offset for offset, each in located(document) if each.page == page), None)
    if start is None:
        why = " ".join(map(str, document.problems[:10])) or "It is blank."
        raise BadInput(f"There is no text on p.{page} of {document.name}. {why}")
    return start
