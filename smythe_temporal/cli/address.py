"""Where this home's `serve` can be reached, for the links that other commands print."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, unquote

from smythe_temporal.runtime.locks import hold, open_lock, try_exclusive
from smythe_temporal.runtime.settings import Settings


@contextmanager
def announced(settings: Settings, address: str) -> Iterator[None]:
    """Holds a lock that is named after the address, so that a crash withdraws it too."""
    with open_lock(settings.folder("serving") / quote(address, safe="")) as lock:
        hold(lock, shared=True)
        yield


def served_at(settings: Settings) -> str | None:
    """Returns the address of a `serve` that is running, if one is."""
    for file in sorted(settings.folder("serving").iterdir()):
        with open_lock(file) as lock:
            if not try_exclusive(lock):
                return unquote(file.name)
    return None
