"""Reputation in Redis."""

from collections.abc import Sequence
from secrets import token_hex
from typing import Any

from smythe_temporal.market.reputation import OVERALL, Standings
from smythe_temporal.market.stores import Change, ReputationStore
from smythe_temporal.storage.redis import Redis


class RedisReputation(ReputationStore):
    def __init__(self, url: str, *, prefix: str = "smythe") -> None:
        self._redis = Redis(url, prefix)

    def standings(self, category: str = OVERALL, *, tenant: str = "default") -> Standings:
        with self._redis.client() as client:
            found = client.hget(self._redis.key("reputation", tenant), category)
        return Standings.model_validate_json(found or "{}")

    def _apply(
        self, tenant: str, categories: Sequence[str], key: str | None, change: Change
    ) -> bool:
        standings, counted = (self._redis.key(name, tenant) for name in ("reputation", "counted"))
        # The client also starts again when a reply is lost, so every change needs a key.
        key = token_hex(16) if key is None else key

        def attempt(pipe: Any) -> bool:
            if pipe.sismember(counted, key):
                return False
            found = zip(categories, pipe.hmget(standings, categories), strict=True)
            new = {name: change(Standings.model_validate_json(old or "{}")) for name, old in found}
            pipe.multi()
            pipe.hset(standings, mapping={name: new[name].model_dump_json() for name in new})
            pipe.sadd(counted, key)
            return True

        with self._redis.client() as client:
            # Starts again whenever another worker has written in between.
            return bool(client.transaction(attempt, standings, value_from_callable=True))
