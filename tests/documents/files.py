"""Writes small files of each format, with other libraries than those that read them."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from fpdf import FPDF
from PIL import Image

from smythe_temporal.documents import Room, build_index, read_document


def saved(file: Any) -> bytes:
    buffer = BytesIO()
    file.save(buffer)
    return buffer.getvalue()


def picture() -> BytesIO:
    buffer = BytesIO()
    Image.new("L", (20, 28), 128).save(buffer, "PNG")
    return buffer


def pdf(*pages: str, scanned: tuple[int, ...] = (), password: str | None = None) -> bytes:
    return bytes(pdf_draft(*pages, scanned=scanned, password=password).output())


def pdf_draft(*pages: str, scanned: tuple[int, ...] = (), password: str | None = None) -> FPDF:
    draft = FPDF()
    draft.set_font("helvetica", size=10)
    if password:
        draft.set_encryption(owner_password=password, user_password=password)
    for number, page in enumerate(pages, start=1):
        draft.add_page()
        if number in scanned:
            draft.image(picture(), x=0, y=0, w=200)
        for row, line in enumerate(page.splitlines()):
            draft.text(10, 20 + 5 * row, line)
    return draft


def edited(package: bytes, edits: dict[str, Callable[[str], str]]) -> bytes:
    """An Office file with some parts rewritten or added."""
    buffer = BytesIO()
    with ZipFile(BytesIO(package)) as old, ZipFile(buffer, "w", ZIP_DEFLATED) as new:
        parts = {name: old.read(name) for name in old.namelist()}
        for name, edit in edits.items():
            parts[name] = edit(parts.get(name, b"").decode()).encode()
        for name, data in parts.items():
            new.writestr(name, data)
    return buffer.getvalue()


def room_of(folder: Path, files: dict[str, str | bytes]) -> Room:
    path = folder / "room.sqlite"
    data = {name: each.encode() if isinstance(each, str) else each for name, each in files.items()}
    build_index((read_document(name, each) for name, each in data.items()), path)
    return Room(path)
