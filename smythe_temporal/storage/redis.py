"""A connection to Redis, whose faults are those of any other store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from smythe_temporal.spec.errors import BadInput, missing_extra
from smythe_temporal.storage.errors import StoreError

TIMEOUT_S = 5


class Redis:
    """A Redis client whose keys share a prefix."""

    def __init__(self, url: str, prefix: str) -> None:
        try:
            import redis
        except ImportError:
            raise missing_extra("Redis", "redis") from None
        try:
            self._client = redis.Redis.from_url(
                url, decode_responses=True, socket_timeout=TIMEOUT_S
            )
        except ValueError:
            raise BadInput("A Redis URL is redis://HOST:PORT/DB, rediss://… or unix://….") from None
        self._error, self._prefix = redis.RedisError, prefix

    def key(self, *names: str) -> str:
        """Returns the key for these names, in which no name can pass for two."""
        return ":".join([self._prefix, "v1", *(quote(name, safe="") for name in names)])

    @contextmanager
    def client(self) -> Iterator[Any]:
        """Gives the client, and turns its errors into `StoreError`."""
        try:
            yield self._client
        except self._error as error:
            reason = str(error).rstrip(".")
            raise StoreError(f"Redis cannot be used: {reason}. Check its URL.") from error
