"""From a model's name to its provider, and from the environment to that provider's settings."""

import os
import re
from dataclasses import dataclass, field
from importlib import import_module
from urllib.parse import urlsplit

from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.provider import Provider

OFFLINE = "offline"
WITH_BATCHES = ("anthropic", "openai")
_TRY_OFFLINE = "To try it without a model, use --model offline."
# Not gpt-oss, gpt-2 or gpt-neox, which people serve for themselves.
_OPENAIS = r"(ft:)?(gpt-(1\d|[3-9]|image-|audio)|chatgpt-|o\d(-|$)|codex-|dall-e-|computer-use-)"


@dataclass(frozen=True)
class _BuiltIn:
    class_name: str
    key_variables: tuple[str, ...]
    url_variable: str
    bare_ids: str | None = None
    """A pattern for the ids that need no `provider:` before them."""
    default: str | None = None
    url_replaces_key: bool = False
    hosted_ids: str = ""
    """A pattern for the ids that may go to the provider's own address when no other is set."""
    signs_in: bool = False
    """Whether its SDK can find a cloud's credentials, so that it needs no key."""


_BUILT_IN = {
    "anthropic": _BuiltIn(
        "AnthropicProvider",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        bare_ids=r"claude-",
        default="claude-sonnet-5-6",
        hosted_ids=r"claude-",
    ),
    "openai": _BuiltIn(
        "OpenAIProvider",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        bare_ids=r"(ft:)?(gpt-|chatgpt-|o\d(-|$))",
        default="gpt-6.2-sol",
        hosted_ids=_OPENAIS,
    ),
    "gemini": _BuiltIn(
        "GeminiProvider",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        bare_ids=r"gemini-",
        default="gemini-4-hydrogen",
    ),
    "openai-chat": _BuiltIn(
        "OpenAIChatProvider",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        url_replaces_key=True,
        hosted_ids=_OPENAIS,
    ),
    "bedrock": _BuiltIn(
        "BedrockProvider",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "ANTHROPIC_BEDROCK_BASE_URL",
        signs_in=True,
    ),
    "vertex": _BuiltIn("VertexProvider", (), "GOOGLE_VERTEX_BASE_URL", signs_in=True),
    "azure": _BuiltIn(
        "AzureProvider", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT", signs_in=True
    ),
}


@dataclass(frozen=True)
class Account:
    """Where a provider is reached, and as whom."""

    key: str = field(repr=False)
    base_url: str | None


def split_model(name: str) -> tuple[str, str]:
    """The provider's name, and its own id for the model."""
    prefix, _, model_id = name.strip().partition(":")
    if prefix == OFFLINE:
        return OFFLINE, model_id or OFFLINE
    if prefix in _BUILT_IN:
        if not model_id.strip():
            raise BadInput(f"The model {name!r} has no id. Write it as {prefix}:ID.")
        return prefix, model_id.strip()
    for provider_name, built_in in _BUILT_IN.items():
        if built_in.bare_ids and re.match(built_in.bare_ids, name.strip()):
            return provider_name, name.strip()
    raise BadInput(
        f"The model {name!r} names no provider.{did_you_mean(prefix, [*_BUILT_IN, OFFLINE])} "
        "Write anthropic:ID, openai:ID, gemini:ID, bedrock:ID, vertex:ID, azure:DEPLOYMENT, "
        "openai-chat:ID (a compatible server) or offline."
    )


def default_model() -> str:
    """A mid-priced model of the first provider whose key is set."""
    for provider_name, built_in in _BUILT_IN.items():
        if built_in.default and first_set(*built_in.key_variables):
            return f"{provider_name}:{built_in.default}"
    raise BadInput(
        "No model is named and no API key is set. Set ANTHROPIC_API_KEY, OPENAI_API_KEY or "
        f"GEMINI_API_KEY, or name a model with --model or SMYTHE_MODEL. {_TRY_OFFLINE}"
    )


def usual_model(provider_name: str) -> str | None:
    """The mid-priced model of a built-in provider that has one."""
    return _BUILT_IN[provider_name].default if provider_name in _BUILT_IN else None


def is_openais(model_id: str) -> bool:
    """Says whether a model is one that only OpenAI makes and sells."""
    return bool(re.match(_OPENAIS, model_id))


def load_provider(provider_name: str) -> Provider:
    """A new provider, set up from the environment. It imports its SDK but sends nothing."""
    if provider_name == OFFLINE:
        return _construct(OFFLINE, "OfflineProvider")
    if provider_name not in _BUILT_IN:
        known = [*_BUILT_IN, OFFLINE]
        raise BadInput(f"There is no provider {provider_name!r}. Use one of: {', '.join(known)}.")
    find_account(provider_name)  # A missing key should not wait for the SDK's import.
    return _construct(provider_name, _BUILT_IN[provider_name].class_name)


def find_account(
    provider_name: str, api_key: str | None = None, base_url: str | None = None
) -> Account:
    """Returns a provider's key and address: those given, or else the environment's."""
    built_in = _BUILT_IN[provider_name]
    key = (api_key or "").strip() or first_set(*built_in.key_variables)
    base_url = base_url or first_set(built_in.url_variable) or None
    variables = " or ".join(built_in.key_variables)
    if not (key or built_in.signs_in or (base_url and built_in.url_replaces_key)):
        server = f", or {built_in.url_variable} for a server that needs no key"
        raise BadInput(
            f"The provider {provider_name!r} has no API key. "
            f"Set {variables}{server if built_in.url_replaces_key else ''}. {_TRY_OFFLINE}"
        )
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"The API key holds a character that no key has. Set {variables} again.")
    if base_url and not _is_web_address(base_url):
        raise BadInput(
            f"The base URL of the provider {provider_name!r} is not a web address. "
            f"Set {built_in.url_variable} to one that starts with https:// or http://."
        )
    return Account(key, base_url)


def missing_address(provider_name: str, model_id: str, account: Account) -> str | None:
    """Says why a model may not be called, if it is somebody's own and no base URL is set.

    Its prompts would otherwise go to the company whose protocol its server happens to speak.
    """
    built_in = _BUILT_IN[provider_name]
    if account.base_url or re.match(built_in.hosted_ids, model_id):
        return None
    return (
        f"{provider_name}:{model_id} is not known as one of that provider's own models, so nothing "
        f"is sent there. Check its name, or set {built_in.url_variable} to its server's address."
    )


def _construct(provider_name: str, class_name: str) -> Provider:
    module = import_module(f"{__package__}.{provider_name.replace('-', '_')}")
    provider: Provider = getattr(module, class_name)()
    return provider


def first_set(*variables: str) -> str:
    """Returns the value of the first of these environment variables that has one, or nothing."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
