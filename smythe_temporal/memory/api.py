"""`Memory`, on the database that the settings name unless it is given another."""

from typing import Self

from smythe_temporal.memory.embeddings import EmbeddingProvider
from smythe_temporal.memory.spec import Scope, TenantScope
from smythe_temporal.memory.store import MemoryStore
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.parsing import parse
from smythe_temporal.storage.database import IN_MEMORY, Database
from smythe_temporal.storage.keys import Keyring


class Memory(MemoryStore):
    """What agents and nodes remember, by tenant."""

    def __init__(
        self, embeddings: EmbeddingProvider | None = None, database: str | None = None
    ) -> None:
        """`database` is `sqlite:///PATH` or `postgresql://USER@HOST/NAME`."""
        self._settings, self._is_default = Settings.from_environment(), not database
        own = database and Database(database, Keyring(self._settings.encryption_key))
        super().__init__(own or self._settings.database(), embeddings)

    @classmethod
    def in_memory(cls, embeddings: EmbeddingProvider | None = None) -> Self:
        """One that is gone with its process, for tests."""
        return cls(embeddings, IN_MEMORY)

    async def forget_tenant(self, scope: Scope) -> int:
        """Deletes a tenant's memory and its turns with any `MemoryAgent`, but no other run.

        It takes in the sub-tenants below `scope`, and returns how many entries went.
        """
        from smythe_temporal.memory.agent.forgetting import delete_turns

        whose = parse(TenantScope, scope)
        gone = await super().forget_tenant(whose)  # first, since Temporal may be down
        if await delete_turns(self._settings, self, whose, search=self._is_default):
            gone += await super().forget_tenant(whose)  # a turn under way may have written since
        return gone
