"""Reads a submission's body, once its caller is known. Documents go straight to disk."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import HTTPException, Request
from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File

from smythe_temporal.documents import limits
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.errors import BadInput

MAX_BODY_BYTES = 256_000
"""Of any request but a submission."""
MAX_REQUEST_BYTES = 20_000_000
"""A submission without its documents."""
MAX_UPLOAD_BYTES = 5_000_000_000
MAX_NAME_CHARS = 1000


@dataclass
class Upload:
    folder: Path
    fields: dict[str, str] = field(default_factory=dict)
    documents: dict[str, Path] = field(default_factory=dict)
    """A name is only a key: the files are numbered, so no name can lead out of the folder."""
    complete: bool = False
    _field_bytes: int = 0

    def add_field(self, part: Field) -> None:
        self._field_bytes += len(part.value or b"")
        if self._field_bytes > MAX_REQUEST_BYTES:
            raise _request_too_large()
        self.fields[_text(part.field_name)] = _text(part.value)

    def add_file(self, part: File) -> None:
        with part.file_object as content:
            content.seek(0)
            if part.field_name == b"request":  # as `curl -F request=@run.json` sends it
                self.add_field(Field.from_value(b"request", content.read(MAX_REQUEST_BYTES + 1)))
            elif part.file_name:  # a browser sends a nameless part for an empty picker
                name = self._name_for(part)
                self.documents[name] = path = self.folder / str(len(self.documents))
                with path.open("wb") as copy:
                    shutil.copyfileobj(content, copy)

    def _name_for(self, part: File) -> str:
        name = _text(part.file_name).replace("\\", "/")
        if len(name) > MAX_NAME_CHARS or {"", ".", ".."} & set(name.split("/")):
            raise BadInput(
                f"{name[:80]!r} cannot name a document. Use a name like legal/lease.pdf."
            )
        if name in self.documents:
            raise BadInput(f"Two documents are named {name!r}. Rename one, or send their folders.")
        if part.size > limits.MAX_FILE_BYTES or len(self.documents) >= limits.MAX_FILES:
            raise HTTPException(
                413,
                f"{name} is past a limit: {limits.MAX_FILES:,} documents, of "
                f"{limits.MAX_FILE_BYTES // 10**6} MB each. Split it or leave it out.",
            )
        return name


def is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_body(request: Request) -> str:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise _request_too_large()
    return _text(bytes(body))


@asynccontextmanager
async def read_form(request: Request, settings: Settings) -> AsyncIterator[Upload]:
    """Starlette's own parser keeps up to 1 MB of every file in memory."""
    if not is_form(request):
        raise HTTPException(415, "Send this form as multipart/form-data.")
    with tempfile.TemporaryDirectory(dir=settings.folder("uploads")) as folder:
        upload = Upload(Path(folder))
        headers = {"Content-Type": request.headers["content-type"].encode("latin-1")}
        config = {"UPLOAD_DIR": folder, "MAX_FIELD_SIZE": MAX_REQUEST_BYTES, "MAX_FIELDS": 1000}
        try:
            parser = create_form_parser(headers, upload.add_field, upload.add_file, config)
            parser.on_end = lambda: setattr(upload, "complete", True)
            async for chunk in request.stream():
                await asyncio.to_thread(parser.write, chunk)
        except FormParserError as error:
            raise BadInput(f"The form cannot be read: {error}. Send it again.") from None
        if not upload.complete:
            raise BadInput("The form stops before its end. Send it again.")
        yield upload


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
