"""`Memory`, on the database that the settings name unless it is given another."""

from typing import Self

from smythe_temporal.memory.embeddings import EmbeddingProvider
from smythe_temporal.memory.store import MemoryStore
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.storage.database import IN_MEMORY, Database


class Memory(MemoryStore):
    def __init__(
        self, embeddings: EmbeddingProvider | None = None, database: str | None = None
    ) -> None:
        """`database` is `sqlite:///PATH` or `postgresql://USER@HOST/NAME`."""
        chosen = Database(database) if database else Settings.from_environment().database()
        super().__init__(chosen, embeddings)

    @classmethod
    def in_memory(cls, embeddings: EmbeddingProvider | None = None) -> Self:
        """One that is gone with its process, for tests."""
        return cls(embeddings, IN_MEMORY)
