"""Reads and writes the files that a user names."""

from pathlib import Path

from smythe_temporal.spec.errors import BadInput


def read_file(path: Path, most_bytes: int = -1) -> bytes:
    """Returns a file's bytes, or raises `BadInput`."""
    try:
        with path.expanduser().open("rb") as file:
            return file.read(most_bytes)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def write_file(path: Path, data: bytes) -> None:
    """Writes a file, or raises `BadInput`."""
    try:
        path.write_bytes(data)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
