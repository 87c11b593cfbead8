"""Reads a submission's body, once its caller is known. Documents go straight to a spool."""

import asyncio
import io
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from smythe_temporal.documents import limits
from smythe_temporal.documents.files import TooLarge, is_litter
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.errors import BadInput

MAX_BODY_BYTES = 256_000
"""Of any request but a submission."""
MAX_REQUEST_BYTES = 20_000_000
"""A submission without its documents."""
MAX_UPLOAD_BYTES = 5_000_000_000
MAX_NAME_CHARS = 1000
MAX_FIELDS = 1000
_ESCAPED = "escaped-documents"


@dataclass
class Upload:
    """A form's texts and documents. A document's name is only a key, and never part of a path."""

    fields: dict[str, str] = field(default_factory=dict)
    documents: dict[str, Callable[[], bytes]] = field(default_factory=dict)


class _Spooled:
    """A document that is written at the end of a file, piece by piece, and read back whole.

    Its key is only in this process's memory, so nobody can read what a crash leaves on the disk.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start, self.size = file, file.seek(0, os.SEEK_END), 0
        self._cipher = Cipher(algorithms.AES(os.urandom(32)), modes.CTR(bytes(16)))
        self._encryptor = self._cipher.encryptor()

    def write(self, data: bytes) -> None:
        """Appends to the document, which must be the file's last, or past the limit only counts."""
        self.size += len(data)
        if self.size <= limits.MAX_FILE_BYTES:
            self._file.write(self._encryptor.update(data))

    def read(self) -> bytes:
        """Returns the document in clear, or raises `TooLarge`."""
        if self.size > limits.MAX_FILE_BYTES:
            raise TooLarge(self.size)
        self._file.seek(self._start)
        return self._cipher.decryptor().update(self._file.read(self.size))


class _FormReader:
    """Takes a form part by part. The library's own readers put large files on disk in clear."""

    def __init__(self, spool: IO[bytes], boundary: bytes) -> None:
        self.upload, self.complete = Upload(), False
        self._spool, self._field_count, self._field_bytes = spool, 0, 0
        self._header, self._headers = bytearray(), dict[bytes, bytes]()
        self._name = ""
        self._part: io.BytesIO | _Spooled | None = None
        """None for litter, which counts towards no limit."""
        self.parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._headers.clear,
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": self._add_to_header,
                "on_header_end": self._header.clear,
                "on_headers_finished": self._begin,
                "on_part_data": self._add,
                "on_part_end": self._end,
                "on_end": lambda: setattr(self, "complete", True),
            },
        )

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        name = bytes(self._header).lower()
        self._headers[name] = self._headers.get(name, b"") + data[start:end]

    def _begin(self) -> None:
        encoding = self._headers.get(b"content-transfer-encoding", b"").strip().lower()
        if encoding in (b"base64", b"quoted-printable"):
            raise BadInput(f"A part of the form is in {encoding.decode()}. Send it as it is.")
        options = parse_options_header(self._headers.get(b"content-disposition"))[1]
        name, file_name = _text(options.get(b"name")), _text(options.get(b"filename"))
        # `curl -F request=@run.json` sends a file, and a browser's empty picker one with no name.
        if file_name and name != "request":
            file_name, self._part = _decoded(file_name, name), None
            if not is_litter(file_name):
                self._name, self._part = self._name_for(file_name), _Spooled(self._spool)
            return
        self._name, self._part = name, io.BytesIO()
        self._field_count += 1
        if self._field_count > MAX_FIELDS:
            raise BadInput(f"A form may have {MAX_FIELDS:,} fields besides its documents.")

    def _add(self, data: bytes, start: int, end: int) -> None:
        if self._part is not None:
            self._part.write(data[start:end])
        if not isinstance(self._part, io.BytesIO):
            return
        self._field_bytes += end - start
        if self._field_bytes > MAX_REQUEST_BYTES:
            raise _request_too_large()

    def _end(self) -> None:
        if isinstance(self._part, _Spooled):
            self.upload.documents[self._name] = self._part.read
        elif self._part is not None:
            self.upload.fields[self._name] = _text(self._part.getvalue())

    def _name_for(self, file_name: str) -> str:
        name = file_name.replace("\\", "/")
        if len(name) > MAX_NAME_CHARS or {"", ".", ".."} & set(name.split("/")):
            raise BadInput(
                f"{name[:80]!r} cannot name a document. Use a name like legal/lease.pdf."
            )
        if name in self.upload.documents:
            raise BadInput(f"Two documents are named {name!r}. Rename one, or send their folders.")
        if len(self.upload.documents) >= limits.MAX_FILES:
            most = f"{limits.MAX_FILES:,} documents"
            raise HTTPException(413, f"{name} is past a limit: {most}. Upload a smaller folder.")
        return name


def is_form(request: Request) -> bool:
    """Whether the request's body is a multipart form."""
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_body(request: Request) -> str:
    """Returns a body that is no form, or refuses one that is too large."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise _request_too_large()
    return _text(bytes(body))


@asynccontextmanager
async def read_form(request: Request, settings: Settings) -> AsyncIterator[Upload]:
    """Yields the request's form, whose documents can be read until the block is left."""
    if not is_form(request):
        raise HTTPException(415, "Send this form as multipart/form-data.")
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary")
    if not boundary:
        raise BadInput("The form cannot be read: its Content-Type names no boundary. Add one.")
    with TemporaryFile(dir=settings.folder("uploads")) as file:
        try:
            reader = _FormReader(file, boundary)
            async for chunk in request.stream():
                await asyncio.to_thread(reader.parser.write, chunk)
        except FormParserError as error:
            raise BadInput(f"The form cannot be read: {error}. Send it again.") from None
        if not reader.complete:
            raise BadInput("The form stops before its end. Send it again.")
        yield reader.upload


def remove_leftovers(settings: Settings) -> None:
    """Removes the folders of documents in clear that a crash of release 0.1 left in the home."""
    for folder in settings.folder("uploads").iterdir():
        shutil.rmtree(folder, ignore_errors=True)


def _decoded(file_name: str, field: str) -> str:
    """Clients escape quotes and line breaks but not `%`, so the console's script escapes that."""
    escapes = "22|0D|0A|25" if field == _ESCAPED else "22|0D|0A"
    return re.sub(f"%({escapes})", lambda found: chr(int(found[1], 16)), file_name)


def _text(data: bytes | None) -> str:
    try:
        return (data or b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(
            "The request, or a file's name in it, is not UTF-8. Send it as UTF-8."
        ) from None


def _request_too_large() -> HTTPException:
    most = MAX_REQUEST_BYTES // 10**6
    return HTTPException(413, f"A request may take {most} MB. Upload long texts as documents.")
