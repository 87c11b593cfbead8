"""Sorts a failed call into busy, unavailable, rejected or broken, which decides what follows."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from smythe_temporal.providers._http import HttpExchange
from smythe_temporal.providers.refusals import remedy_for
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.provider import (
    ProviderBusy,
    ProviderRejected,
    ProviderUnavailable,
    StreamBroken,
)

_LONGEST_QUOTE = 600
_NOT_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_NO_ACCESS = {
    401: "Check the API key.",
    402: "Add credit or raise the account's limit.",
    403: "Check that the API key may use this model.",
    404: "Check the model's id and the base URL.",
    405: "Check the base URL.",
    407: "Check the proxy's credentials.",
    410: "Check that the model is still offered.",
}
# Gateways answer 403 to a text that their filter stops.
_FILTERED = re.compile(r"moderation|flagged|guardrail|content.(policy|filter)", re.IGNORECASE)


class ErrorEvent(Exception):
    """An error that a provider sent inside a stream, after HTTP 200."""

    def __init__(self, body: Any, *, unbilled: bool = False) -> None:
        super().__init__(_message_of(body))
        self.body, self.unbilled = body, unbilled


class EndedEarly(Exception):
    """Every SDK takes a stream that closes cleanly half-way for a whole one."""

    def __init__(self) -> None:
        super().__init__("the stream ended with no stop reason")


def classify(error: Exception, exchange: HttpExchange, model: str, key: str) -> SmytheError:
    """Returns the typed error for whatever an SDK raised, without the key in its text."""
    request, response = exchange.request, exchange.response
    cause = _quote(str(exchange.error or error) or type(exchange.error or error).__name__, key)
    if isinstance(exchange.error, httpx2.UnsupportedProtocol):
        return ProviderUnavailable(
            f"No request to {model} could be made: {cause} Check the base URL."
        )
    if request is None:
        return ProviderRejected(f"No request to {model} could be made: {cause} Check its input.")
    if isinstance(exchange.error, _NOT_CONNECTED):
        return ProviderBusy(
            f"Could not connect to {request.url.netloc.decode()} for {model}: {cause} "
            "If this lasts, check the network and the base URL."
        )
    if response is not None and not response.is_success:
        return _from_status(response, model, key)
    when = f"after HTTP {response.status_code}" if response else "before it began"
    if (
        isinstance(error, ErrorEvent)
        and not exchange.has_output
        and (remedy := remedy_for(str(error.body)))
    ):
        return ProviderUnavailable(f"{model} refused {when}: {cause} {remedy}")
    if isinstance(error, ErrorEvent) and error.unbilled:
        return ProviderBusy(f"{model} was busy {when}: {cause} Try again later.")
    return StreamBroken(
        f"The reply of {model} broke off {when}: {cause} It may have been billed. "
        "If this repeats, check the network and the provider's status."
    )


def redact(text: str, key: str) -> str:
    """Returns the text with the API key masked."""
    if len(key) >= 8:
        return text.replace(key, "[key]")
    # A local server's key may be as short as "x", which is also a part of ordinary words.
    return re.sub(rf"\b{re.escape(key)}\b", "[key]", text) if key else text


def _from_status(response: httpx2.Response, model: str, key: str) -> SmytheError:
    status, (text, body) = response.status_code, _body_of(response)
    said = f"{model} answered HTTP {status}: {_quote(_message_of(body), key)}"
    if status == 403 and _FILTERED.search(text):
        return ProviderRejected(f"{said} Reword the node, or use another model.")
    if status < 500 and (remedy := remedy_for(text) or _NO_ACCESS.get(status)):
        return ProviderUnavailable(f"{said} {remedy}")
    passing = status in (408, 409, 429) or status >= 500
    if passing and response.headers.get("x-should-retry") != "false":
        advice = "If this lasts, lower the concurrency or add fallback_models."
        return ProviderBusy(f"{said} {advice}", _retry_after_s(response.headers, text))
    if response.is_redirect:
        return ProviderUnavailable(f"{said} Set the base URL to the address that it redirects to.")
    if status == 413:
        return ProviderRejected(f"{said} Give the node less input.")
    return ProviderRejected(f"{said} Change what it names, or use another model.")


def _body_of(response: httpx2.Response) -> tuple[str, Any]:
    try:
        return response.text, response.json()
    except httpx2.ResponseNotRead:
        return "", ""
    except ValueError:
        return response.text, response.text


def _message_of(body: Any) -> str:
    if isinstance(body, list) and body:
        return _message_of(body[0])
    if isinstance(body, dict):
        inner = body.get("error") or body.get("message") or body.get("detail")
        return _message_of(inner) if inner else str(body)
    return str(body or "no reason given")


def _quote(text: str, key: str) -> str:
    """One sentence. The key goes first, or the cut could leave half of it behind."""
    line = " ".join(redact(text, key).split())[:_LONGEST_QUOTE]
    return line if line.endswith((".", "?", "!")) else f"{line}."


def _retry_after_s(headers: httpx2.Headers, body: str) -> float | None:
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', body)
    for value, per_second in (
        (headers.get("retry-after-ms"), 1000),
        (headers.get("retry-after"), 1),
        (in_body and in_body[1], 1),
    ):
        with suppress(ValueError):
            if value and math.isfinite(seconds := float(value) / per_second):
                return max(seconds, 0)
    return _seconds_until(headers.get("retry-after", ""))


def _seconds_until(http_date: str) -> float | None:
    try:
        then = parsedate_to_datetime(http_date)
    except ValueError:
        return None
    return max((then.replace(tzinfo=then.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
