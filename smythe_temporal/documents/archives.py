"""Opens ZIP archives, within limits. Nothing is written to disk: an entry's name is only a name."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from stat import S_ISLNK
from typing import IO, Any, Self, cast
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from smythe_temporal.documents import limits
from smythe_temporal.documents.files import (
    Entry,
    File,
    inner_name,
    is_litter,
    originals_first,
    suffix_of,
    unread_document,
)
from smythe_temporal.documents.readers.model import LOCKED, TOO_LARGE, Unread

TOO_DEEP = f"It is inside more than {limits.MAX_NESTING} archives or messages. Save it as a file."
_UNPACK = "Unpack it yourself, if you trust it."
_DAMAGE = (BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, RuntimeError)
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNICODE_PATH = 0x7075
_CODE_PAGES = ("utf-8", "cp850", "cp852", "cp866", "cp932", "gb18030", "cp949")
"""What macOS and Windows write names in, without saying so."""
_LARGEST_DIRECTORY = 20_000_000


@dataclass
class Allowance:
    """What an archive and the archives inside it may still unpack to."""

    size: int
    files: int

    @classmethod
    def of(cls, packed: int) -> Self:
        """Returns the allowance of an outermost archive of this many bytes."""
        size = max(packed * limits.MAX_RATIO, limits.ANY_RATIO_BYTES)
        return cls(min(size, limits.MAX_FOLDER_BYTES), limits.MAX_FILES)

    def spend(self, sizes: list[int]) -> None:
        """Takes an archive's entries out of the allowance, or raises `Unread`."""
        if len(sizes) > self.files:
            raise _too_many()
        if sum(sizes) > self.size:
            raise Unread(
                "limit",
                f"It unpacks to more than {limits.MAX_RATIO} times its size, or than "
                f"{limits.MAX_FOLDER_BYTES // 10**9} GB. {_UNPACK}",
            )
        self.size, self.files = self.size - sum(sizes), self.files - len(sizes)


def is_archive(name: str) -> bool:
    """Whether a file is named as an archive that can be opened."""
    return suffix_of(name) == ".zip"


def unpacked(entry: Entry, allowance: Allowance | None = None) -> Iterator[Entry]:
    """Yields the entry or, for an archive, what it holds at any depth. It never raises."""
    if not (isinstance(entry, File) and is_archive(entry.name)):
        yield entry
        return
    allowance = allowance or Allowance.of(entry.size)
    try:
        with open_archive(entry, allowance) as members:
            if not members:
                raise Unread("empty", "It holds no files.")
            if _is_one_document(entry, members):
                yield entry
                return
            for member in members:
                yield from unpacked(member, allowance)
    except Unread as unread:
        yield unread_document(entry.name, unread, entry.size)


@contextmanager
def open_archive(file: File, allowance: Allowance) -> Iterator[list[Entry]]:
    """Yields an archive's entries. One past a limit raises `Unread` before any is unpacked."""
    if file.depth >= limits.MAX_NESTING:
        raise Unread("limit", TOO_DEEP)
    with _damage_as_gap():
        source = file.open()
    with source:
        with _damage_as_gap():
            archive = ZipFile(cast(IO[bytes], guard := _DirectoryGuard(source)))
        guard.read = source.read  # type: ignore[method-assign]
        infos = archive.infolist()
        named = [
            (inner_name(file.name, name), info)
            for name, info in zip(_names(infos), infos, strict=True)
            if not (name.endswith(("/", "\\")) or is_litter(name))
        ]
        allowance.spend([info.file_size for _, info in named])
        named.sort(key=lambda each: originals_first(each[0]))
        yield [_member(archive, info, name, file.depth + 1) for name, info in named]


class _DirectoryGuard:
    """`ZipFile` reads the list of entries in one call, and takes ten times its size to hold it."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def read(self, size: int = -1, /) -> bytes:
        if size > _LARGEST_DIRECTORY:
            raise _too_many()
        return self._source.read(size)


def _too_many() -> Unread:
    return Unread("limit", f"It holds more than {limits.MAX_FILES:,} files. Split it.")


def _is_one_document(file: File, members: list[Entry]) -> bool:
    """An Office or OpenDocument file is a ZIP too, and is sometimes named as one."""
    names = {each.name.removeprefix(f"{file.name}/") for each in members}
    is_office = "[Content_Types].xml" in names or {"mimetype", "content.xml"} <= names
    return is_office and file.size <= limits.MAX_FILE_BYTES


def _member(archive: ZipFile, info: ZipInfo, name: str, depth: int) -> Entry:
    if info.flag_bits & _ENCRYPTED:
        unread = Unread("locked", LOCKED)
    elif S_ISLNK(info.external_attr >> 16):
        unread = Unread("skipped", "It is a link. Put the real file into the archive.")
    elif info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        # `zipfile` cannot bound what the other methods unpack to.
        unread = Unread("unknown", f"Its archive packs it by an uncommon method. {_UNPACK}")
    elif info.file_size > limits.MAX_FILE_BYTES:
        unread = Unread("limit", TOO_LARGE)
    else:
        return File(name, info.file_size, partial(_inflated, archive, info), depth)
    return unread_document(name, unread, info.file_size)


def _inflated(archive: ZipFile, info: ZipInfo) -> IO[bytes]:
    with _damage_as_gap(), archive.open(info) as member:
        return BytesIO(member.read(info.file_size + 1))  # the stated size may be a lie


@contextmanager
def _damage_as_gap() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error)[:200] or type(error).__name__
        raise Unread("damaged", f"It is damaged ({cause}). Ask for a new copy.") from error


def _names(infos: list[ZipInfo]) -> list[str]:
    """`zipfile` takes a name that is not marked as UTF-8 for code page 437, which few are."""
    names = [_stated_name(info) or info.orig_filename.encode("cp437") for info in infos]
    encoding = "utf-8"
    if unmarked := [name for name in names if isinstance(name, bytes) and not name.isascii()]:
        import chardet

        found = chardet.detect(
            b"\n".join(unmarked), include_encodings=_CODE_PAGES, no_match_encoding="cp850"
        )
        encoding = found["encoding"] or "cp850"
    return [name if isinstance(name, str) else name.decode(encoding, "replace") for name in names]


def _stated_name(info: ZipInfo) -> str | None:
    if info.flag_bits & _UTF8:
        return info.orig_filename
    extra = info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH:  # after a version and a checksum
            return extra[9 : 4 + size].decode(errors="replace")
        extra = extra[4 + size :]
    return None
