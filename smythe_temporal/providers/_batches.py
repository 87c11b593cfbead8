"""What the providers' batch APIs have in common. They carry JSON, and know nothing of its sense."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import httpx2

from smythe_temporal.providers._errors import classify
from smythe_temporal.providers._http import Json, open_exchange
from smythe_temporal.providers.lookup import Account
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.provider import ProviderError, ProviderRejected

T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    """What became of one call in a batch. Only a `reply` is billed, and one that is `unknown`."""

    kind: Literal["reply", "error", "expired", "cancelled", "unknown"]
    body: Any = None
    status: int | None = None
    request_id: str | None = None


@dataclass(frozen=True)
class Ended:
    """What became of a batch's calls."""

    results: dict[str, Result]
    """By id."""
    others: Result = Result("unknown")
    """Of each call that has none."""


@dataclass(frozen=True)
class Search:
    """What a look for a batch has found."""

    id: str | None = None
    is_unsure: bool = False
    """There is a batch that may be the one, which only its end will tell."""


class NotFound(ProviderRejected):
    """The address has no such batch for this key, or no batch API."""


class TooLarge(ProviderRejected):
    """The batch is more than the provider takes, or than the account's queue has room for."""


class BatchApi(ABC):
    """One account's batches. Each method raises a `ProviderError` if the provider fails it."""

    def __init__(self, account: Account) -> None:
        self._key = account.key
        self.account = digest(account.key, account.base_url)[:8]
        """Tells whether a batch is looked for with the key and address that sent it."""

    @abstractmethod
    async def newest(self) -> str:
        """Returns a mark of the account's newest batch, so that `find` compares no two clocks."""

    @abstractmethod
    async def create(self, name: str, bodies: Mapping[str, Json]) -> str:
        """Submits requests whose ids begin with `name`, and returns the batch's id.

        If the error's `usage` is None, there may be a batch all the same.
        """

    @abstractmethod
    async def find(self, name: str, calls: int, after: str) -> Search:
        """Looks for the batch among those that came after the mark."""

    @abstractmethod
    async def has_ended(self, id: str, cancel: bool = False) -> bool:
        """Says whether the batch has ended. With `cancel`, one that has not is asked to."""

    @abstractmethod
    async def results(self, id: str) -> Ended:
        """Downloads what an ended batch came to. Raises `TooLarge` if that kept it from running."""

    @abstractmethod
    async def erase(self, name: str, id: str | None) -> None:
        """Deletes all that the provider holds of a batch that has ended, or was never made."""

    async def _ask(self, work: Callable[[], Awaitable[T]], creates: bool = False) -> T:
        async with open_exchange() as exchange:
            try:
                return await work()
            except Exception as error:
                failure: ProviderError = classify(error, exchange, "The batch API", self._key)
                status = exchange.response.status_code if exchange.response else 0
        if status in (404, 405, 501):
            failure = NotFound(str(failure))
        elif status == 413:
            failure = TooLarge(str(failure))
        elif creates and (status >= 500 or status == 408):
            failure.usage = None
        # Raised out here so that it has no context: the SDK's own error may quote the key.
        raise failure


async def json_lines(response: httpx2.Response) -> AsyncIterator[Json]:
    """Yields each line as plain JSON. The client's own reader also breaks lines at U+2028."""
    rest = bytearray()
    async for chunk in response.aiter_bytes():
        rest += chunk
        if b"\n" in chunk:
            *lines, rest = rest.split(b"\n")
            for line in filter(bytearray.strip, lines):
                yield json.loads(line)
    if rest.strip():
        yield json.loads(rest)
