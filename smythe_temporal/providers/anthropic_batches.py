"""Anthropic's Message Batches."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from anthropic.resources.messages import AsyncBatches

from smythe_temporal.providers._batches import BatchApi, Ended, NotFound, Result, Search, json_lines
from smythe_temporal.providers._http import Json
from smythe_temporal.providers.lookup import Account


class AnthropicBatches(BatchApi):
    """A batch has no label here, so a lost one is known by its size, and then by its calls' ids."""

    def __init__(self, batches: AsyncBatches, account: Account) -> None:
        super().__init__(account)
        self._batches = batches

    async def newest(self) -> str:
        page = await self._ask(lambda: self._batches.list(limit=1))
        return next((f"{each.created_at.isoformat()} {each.id}" for each in page.data), "")

    async def create(self, name: str, bodies: Mapping[str, Json]) -> str:
        requests: Any = [{"custom_id": id, "params": body} for id, body in bodies.items()]
        return (await self._ask(lambda: self._batches.create(requests=requests), creates=True)).id

    async def find(self, name: str, calls: int, after: str) -> Search:
        alike = await self._ask(lambda: self._alike(calls, after))
        for id in (id for id, has_ended in alike.items() if has_ended):
            with suppress(NotFound):  # its owner has deleted it
                if (await self._ask(partial(self._first_id, id))).startswith(name):
                    return Search(id)
        return Search(is_unsure=not all(alike.values()))

    async def has_ended(self, id: str, cancel: bool = False) -> bool:
        batch = await self._ask(lambda: self._batches.retrieve(id))
        if cancel and batch.processing_status == "in_progress":
            batch = await self._ask(lambda: self._batches.cancel(id))
        return batch.processing_status == "ended"

    async def results(self, id: str) -> Ended:
        async def download() -> Ended:
            lines = json_lines((await self._batches.results(id)).http_response)
            return Ended({line["custom_id"]: _result(line["result"]) async for line in lines})

        return await self._ask(download)

    async def erase(self, name: str, id: str | None) -> None:
        if id:
            await self._ask(lambda: self._batches.delete(id))

    async def _alike(self, calls: int, after: str) -> dict[str, bool]:
        """The later batches of this size, each with whether it has ended."""
        since, _, earlier = after.partition(" ")
        found = {}
        async for batch in self._batches.list(limit=100):
            if since and batch.created_at < datetime.fromisoformat(since):
                break
            if batch.id != earlier and sum(batch.request_counts.model_dump().values()) == calls:
                found[batch.id] = batch.processing_status == "ended"
        return found

    async def _first_id(self, id: str) -> str:
        async for line in json_lines((await self._batches.results(id)).http_response):
            return str(line["custom_id"])
        return ""


def _result(result: Json) -> Result:
    match result["type"]:
        case "succeeded":
            return Result("reply", result["message"])
        case "errored":
            return Result("error", result["error"], request_id=result["error"].get("request_id"))
        case "expired":
            return Result("expired")
        case "canceled":
            return Result("cancelled")
    return Result("unknown")
