"""OpenAI's models and Claude on Azure, with a resource's key or with Microsoft Entra ID."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib import import_module

from anthropic import AsyncAnthropicFoundry
from openai import AsyncOpenAI

from smythe_temporal.providers._base import CloudProvider
from smythe_temporal.providers.anthropic import AnthropicProvider
from smythe_temporal.providers.lookup import Account
from smythe_temporal.providers.openai import OpenAIProvider
from smythe_temporal.spec.errors import BadInput, missing_extra

_SIGN_IN = "Check AZURE_OPENAI_API_KEY or run `az login`, and check the role on the resource."


def _resource(account: Account) -> str:
    """The portal shows an endpoint with or without the path of one of its APIs."""
    if not account.base_url:
        raise BadInput(
            "The provider 'azure' has no endpoint. Set AZURE_OPENAI_ENDPOINT to the resource's "
            "address, as in https://NAME.services.ai.azure.com."
        )
    address = account.base_url.rstrip("/")
    return address.removesuffix("/v1").removesuffix("/openai").removesuffix("/anthropic")


def _entra_tokens() -> Callable[[], Awaitable[str]]:
    """The library keeps a token until it is due, and blocks while it fetches the next."""
    try:
        identity = import_module("azure.identity")
    except ImportError as error:
        raise missing_extra("Azure without AZURE_OPENAI_API_KEY", "azure") from error
    fetch: Callable[[], str] = identity.get_bearer_token_provider(
        identity.DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default"
    )

    async def token() -> str:
        return await asyncio.to_thread(fetch)

    return token


class _AzureClaude(AnthropicProvider):
    name = "azure"
    sign_in = _SIGN_IN

    def _set_up(self, account: Account) -> None:
        self._messages = AsyncAnthropicFoundry(
            base_url=f"{_resource(account)}/anthropic",
            api_key=account.key or None,
            azure_ad_token_provider=None if account.key else _entra_tokens(),
            max_retries=0,
            open_telemetry=False,
            http_client=self._http,
        ).messages


class _AzureOpenAI(OpenAIProvider):
    name = "azure"
    sign_in = _SIGN_IN

    def _set_up(self, account: Account) -> None:
        client = AsyncOpenAI(
            base_url=f"{_resource(account)}/openai/v1",
            api_key=account.key or _entra_tokens(),
            max_retries=0,
            http_client=self._http,
        )
        self._responses, self._images = client.responses, client.images


class AzureProvider(CloudProvider):
    """The provider of `azure:DEPLOYMENT` models. A deployment of Claude has that in its name."""

    name = "azure"
    _kinds = _AzureClaude, _AzureOpenAI
