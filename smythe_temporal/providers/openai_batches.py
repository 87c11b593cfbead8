"""OpenAI's Batch API, which takes its requests and gives its results as files."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Final

from openai import AsyncOpenAI
from openai.types import Batch

from smythe_temporal.providers._batches import (
    BatchApi,
    Ended,
    NotFound,
    Result,
    Search,
    TooLarge,
    json_lines,
)
from smythe_temporal.providers._http import Json
from smythe_temporal.providers.lookup import Account
from smythe_temporal.spec.provider import NOTHING_USED, ProviderError

ENDPOINT: Final = "/v1/responses"
LABEL = "smythe_batch"
KEPT_S = 30 * 86_400
"""The longest allowed. It is how long a file lasts if nobody is left to delete it."""
_UNMADE = {"batch_expired": Result("expired"), "batch_cancelled": Result("cancelled")}


class OpenAIBatches(BatchApi):
    """A batch and its input file both carry our name for it."""

    def __init__(self, client: AsyncOpenAI, account: Account) -> None:
        super().__init__(account)
        self._batches, self._files = client.batches, client.files

    async def newest(self) -> str:
        page = await self._ask(lambda: self._batches.list(limit=1))
        return str(next((each.created_at for each in page.data), 0))

    async def create(self, name: str, bodies: Mapping[str, Json]) -> str:
        file = await self._upload(name, await asyncio.to_thread(_as_file, bodies))
        batch = await self._ask(
            lambda: self._batches.create(
                input_file_id=file,
                endpoint=ENDPOINT,
                completion_window="24h",
                metadata={LABEL: name},
                output_expires_after={"anchor": "created_at", "seconds": KEPT_S},
            ),
            creates=True,
        )
        return batch.id

    async def find(self, name: str, calls: int, after: str) -> Search:
        async def scan() -> Search:
            async for batch in self._batches.list(limit=100):
                if (batch.metadata or {}).get(LABEL) == name:
                    return Search(batch.id)
                if batch.created_at < int(after):
                    break
            return Search()

        return await self._ask(scan)

    async def has_ended(self, id: str, cancel: bool = False) -> bool:
        batch = await self._retrieve(id)
        if cancel and batch.status in ("validating", "in_progress"):
            batch = await self._ask(lambda: self._batches.cancel(id))
        return batch.status in ("completed", "failed", "expired", "cancelled")

    async def results(self, id: str) -> Ended:
        batch, results = await self._retrieve(id), dict[str, Result]()
        for file in filter(None, [batch.error_file_id, batch.output_file_id]):
            results |= await self._ask(partial(self._download, file))
        if batch.status != "failed":
            return Ended(results, _UNMADE.get(f"batch_{batch.status}", Result("unknown")))
        errors = (batch.errors and batch.errors.data) or []
        if full := next((x for x in errors if x.code == "token_limit_exceeded"), None):
            raise TooLarge(full.message or "The account's queue of batches is full.")
        reason = {"error": errors[0].model_dump() if errors else {"message": "The batch failed."}}
        return Ended(results, Result("error", reason, 400))

    async def erase(self, name: str, id: str | None) -> None:
        async def uploads() -> list[str | None]:
            listed = self._files.list(purpose="batch")
            return [file.id async for file in listed if file.filename == _file_name(name)]

        files = await self._ask(uploads)
        if id:
            batch = await self._retrieve(id)
            files += [batch.input_file_id, batch.output_file_id, batch.error_file_id]
        for file in dict.fromkeys(filter(None, files)):
            with suppress(NotFound):
                await self._ask(partial(self._files.delete, file))

    async def _retrieve(self, id: str) -> Batch:
        return await self._ask(lambda: self._batches.retrieve(id))

    async def _upload(self, name: str, data: bytes) -> str:
        try:
            file = await self._ask(
                lambda: self._files.create(
                    file=(_file_name(name), data, "application/jsonl"),
                    purpose="batch",
                    expires_after={"anchor": "created_at", "seconds": KEPT_S},
                )
            )
        except ProviderError as error:
            error.usage = NOTHING_USED  # a file alone starts nothing
            raise
        return file.id

    async def _download(self, file: str) -> dict[str, Result]:
        async with self._files.with_streaming_response.content(file) as response:
            return {x["custom_id"]: _result(x) async for x in json_lines(response.http_response)}


def _file_name(name: str) -> str:
    return f"smythe-{name}.jsonl"


def _as_file(bodies: Mapping[str, Json]) -> bytes:
    lines = (
        json.dumps({"custom_id": id, "method": "POST", "url": ENDPOINT, "body": body}) + "\n"
        for id, body in bodies.items()
    )
    return "".join(lines).encode()


def _result(line: Json) -> Result:
    if response := line.get("response"):
        status, body = response["status_code"], response.get("body")
        return Result(
            "reply" if status == 200 else "error", body, status, response.get("request_id")
        )
    # What is left is a call that timed out, which the model may well have answered.
    return _UNMADE.get((line.get("error") or {}).get("code") or "", Result("unknown"))
