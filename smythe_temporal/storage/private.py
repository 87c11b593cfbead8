"""Files and folders for their owner alone. In a folder that a group may write to, for it too."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def make_folder(path: Path) -> None:
    """Makes the folder, and any that are missing above it."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        restrict(path)


def opener(path: str, flags: int) -> int:
    """Opens a file for the built-in `open`, whatever the umask."""
    descriptor = os.open(path, flags, 0o600)
    restrict(Path(path))
    return descriptor


def restrict(path: Path) -> None:
    """Gives a file or folder its mode. One that is absent, or not ours to change, stays so."""
    with suppress(OSError):
        path = path.resolve() if path.is_symlink() else path
        found, parent = path.stat(), path.parent.stat()
        is_folder = stat.S_ISDIR(found.st_mode)
        mode = 0o700 if is_folder else 0o600
        if _is_shared(parent):
            with suppress(PermissionError):  # its owner is not in that group
                os.chown(path, -1, parent.st_gid)
                mode = 0o2770 if is_folder else 0o660
        if stat.S_IMODE(found.st_mode) != mode:
            path.chmod(mode)


def _is_shared(folder: os.stat_result) -> bool:
    """A sticky folder, such as /tmp, takes the files of people who share nothing."""
    return bool(folder.st_mode & stat.S_IWGRP) and not folder.st_mode & stat.S_ISVTX
