"""What OpenAI's two protocols share: the client, error events and the form of usage."""

from collections.abc import AsyncIterator

import httpx2
from openai import AsyncOpenAI

from smythe_temporal.providers._errors import ErrorEvent
from smythe_temporal.providers._http import Http, Json, read_events
from smythe_temporal.providers.lookup import Account
from smythe_temporal.spec.prices import Usage


def make_client(account: Account, http: Http) -> AsyncOpenAI:
    return AsyncOpenAI(
        api_key=account.key or "none",  # The SDK insists on one, even for a server with none.
        base_url=account.base_url or "https://api.openai.com/v1",
        max_retries=0,
        http_client=http,
    )


async def events_of(response: httpx2.Response) -> AsyncIterator[Json]:
    async for event in read_events(response):
        if event.get("error") or event.get("type") == "error":
            raise ErrorEvent(event)
        yield event


def usage_of(usage: Json | None, read: str = "input", written: str = "output") -> Usage | None:
    """`read` and `written` are the protocol's words for its two totals."""
    usage = usage or {}
    inputs, outputs = usage.get(f"{read}_tokens"), usage.get(f"{written}_tokens")
    # Some servers fill in zeros when they do not count, and no real call reads nothing.
    if not inputs or outputs is None:
        return None
    details = usage.get(f"{read}_tokens_details") or {}
    return Usage(
        input_tokens=inputs,
        # Some compatible servers count reasoning in the total only.
        output_tokens=max(outputs, (usage.get("total_tokens") or 0) - inputs),
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
        image_input_tokens=details.get("image_tokens") or 0,
    )
