"""Blobs in a folder, written so that a power cut leaves each one whole or absent."""

import os
import shutil
from pathlib import Path


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None

    def exists(self, key: str) -> bool:
        return (self._root / key).exists()

    def write(self, key: str, data: bytes) -> None:
        path = self._root / key
        _make_folder(path.parent)
        draft = path.with_name(f".writing-{os.urandom(8).hex()}")
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        _sync(path.parent)

    def delete_folder(self, key: str) -> None:
        if self.exists(key):
            shutil.rmtree(self._root / key)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
