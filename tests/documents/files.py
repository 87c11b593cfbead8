"""Writes small files of each format, with other libraries than those that read them."""

import struct
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from fpdf import FPDF
from PIL import Image

from smythe_temporal.documents import Room, build_index
from smythe_temporal.documents.readers import read_file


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


def outlook_message(subject, body, html=None, attached=(), header=32):
    """The streams and storages of an MSG file. `attached` holds bytes, or messages."""

    def storage(properties, header):
        streams, table = {}, bytes(header)
        for code, value in properties.items():
            kind = 0x001F if isinstance(value, str) else 0x0102
            data = value.encode("utf-16-le") if isinstance(value, str) else value
            streams[f"__substg1.0_{code:04X}{kind:04X}"] = data
            table += struct.pack("<HHIQ", kind, code, 6, len(data))
        return streams | {"__properties_version1.0": table}

    message = storage({0x37: subject, 0x1000: body} | ({0x1013: html} if html else {}), header)
    for at, each in enumerate(attached):
        is_file = isinstance(each, bytes)
        attachment = storage({0x3707: f"{at}.txt"} | ({0x3701: each} if is_file else {}), 8)
        attachment |= {} if is_file else {"__substg1.0_3701000D": each}
        message[f"__attach_version1.0_#{at:08X}"] = attachment
    return message


def compound_file(tree):
    """An OLE file of small streams, from dicts of names to bytes or to further dicts."""
    none, end, entries, small, small_chain = -1, -2, [], bytearray(), []

    def add(name, content):
        entries.append(entry := {"name": name, "next": none, "child": none, "start": end})
        entry |= {"kind": 1, "size": 0, "at": len(entries) - 1}
        if isinstance(content, dict):
            for each in reversed([add(*item) for item in content.items()]):
                each["next"], entry["child"] = entry["child"], each["at"]
        else:
            first, count = len(small_chain), -(-len(content) // 64)
            entry |= {"kind": 2, "start": first, "size": len(content)}
            small.extend(content.ljust(64 * count, b"\0"))
            small_chain.extend([*range(first + 1, first + count), end])
        return entry

    def listed(name, kind, next, child, start, size, at):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack(
            "<64sHBB3i36xiQ", name, len(name), kind, 1, none, next, child, start, size
        )

    add("Root Entry", tree).update(kind=5, start=1, size=len(small))
    chain, starts, body = [-3], [], b""
    small_table = struct.pack(f"<{len(small_chain)}i", *small_chain)
    for part in (small, small_table, b"".join(listed(**each) for each in entries)):
        count = -(-len(part) // 512)
        starts.append(len(chain))
        chain += [*range(len(chain) + 1, len(chain) + count), end]
        body += part.ljust(512 * count, b"\0")
    fields = (62, 3, 0xFFFE, 9, 6, 1, starts[2], 0, 4096, starts[1], 1, end, 0, 0)
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack("<16x5H10x9i", *fields)
    table = struct.pack(f"<{len(chain)}i", *chain)
    return header.ljust(512, b"\xff") + table.ljust(512, b"\xff") + body


def read_document(name, data):
    """A file's own text, without the files that are attached to it."""
    return read_file(name, data)[0]
