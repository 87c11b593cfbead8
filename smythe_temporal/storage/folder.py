"""Blobs in a folder, written so that a power cut leaves each one whole or absent."""

import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from smythe_temporal.storage import private


class Folder:
    """`Blobs` as files below one folder."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, key: str) -> bytes | None:
        """Returns a file's bytes, or None if it is absent."""
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None

    def exists(self, key: str) -> bool:
        """Whether the file is there."""
        return (self._root / key).exists()

    def write(self, key: str, data: bytes) -> None:
        """Writes a draft, syncs it to disk, and renames it into place."""
        path = self._root / key
        _make_folder(path.parent)
        draft = path.with_name(f".writing-{os.urandom(8).hex()}")
        try:
            with open(draft, "xb", opener=private.opener) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        _sync(path.parent)

    def link(self, source: str, key: str) -> bool:
        """Gives a file a second name, and returns whether the file system allowed it."""
        path = self._root / key
        _make_folder(path.parent)
        try:
            os.link(self._root / source, path)
        except OSError:
            return False
        _sync(path.parent)
        return True

    def delete_folder(self, key: str) -> None:
        """Deletes a folder with all that it holds."""
        if self.exists(key):
            shutil.rmtree(self._root / key)

    def folders(self, key: str) -> list[str]:
        """Returns the names of the folders directly inside one."""
        return [path.name for path in self._inside(key) if path.is_dir()]

    def last_written(self, key: str) -> datetime | None:
        """Returns the time of a folder's newest file, or None if it has none."""
        times = []
        for path in self._inside(key):
            with suppress(FileNotFoundError):  # a draft that has just been renamed
                times.append(path.stat().st_mtime)
        return datetime.fromtimestamp(max(times), UTC) if times else None

    def _inside(self, key: str) -> list[Path]:
        try:
            return sorted((self._root / key).iterdir())
        except FileNotFoundError:
            return []


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        private.make_folder(folder)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
