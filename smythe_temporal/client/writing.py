"""Writes a file that the user asked for."""

from pathlib import Path

from smythe_temporal.spec.errors import BadInput


def write_file(path: Path, data: bytes) -> None:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
