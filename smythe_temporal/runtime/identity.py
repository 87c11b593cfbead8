"""What a worker tells of its release and settings, so that `doctor` can compare a fleet."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Self

from smythe_temporal.spec.journal import ENGINE_REVISION
from smythe_temporal.storage.values import Store


@cache
def build_id() -> str:
    """Given none, the SDK makes one by reading every loaded module again."""
    return f"smythe-temporal {version('smythe-temporal')}, engine {ENGINE_REVISION}"


@dataclass(frozen=True)
class Setup:
    store: str
    """A hash of its location."""
    keys: tuple[str, ...]
    """Their ids, the one that encrypts first."""

    @classmethod
    def of(cls, store: Store) -> Self:
        place = hashlib.sha256(store.location.rstrip("/").encode(errors="replace")).hexdigest()[:8]
        return cls(place, tuple(store.keyring.ids))

    @classmethod
    def read(cls, identity: str) -> Self | None:
        found = re.search(r"\(store=(\w+) keys=([\w+]*)\)@", identity)
        return cls(found[1], tuple(filter(None, found[2].split("+")))) if found else None

    def __str__(self) -> str:
        return f"(store={self.store} keys={'+'.join(self.keys)})"

    def reads(self, other: Self) -> bool:
        return not other.keys or other.keys[0] in self.keys
