"""Sorts a failed call into busy, unavailable, rejected or broken, which decides what follows."""

import json
import re
from typing import Any

import httpx2

from smythe_temporal.providers import _headers, refusals
from smythe_temporal.providers._http import HttpExchange
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import (
    ContextTooLong,
    ProviderBusy,
    ProviderError,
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
# A gateway gave up waiting, and the model behind it may well have finished.
_GATEWAY_TIMEOUTS = (504, 524)
# The status that an error inside a stream stands for, by its type or code. Any other is a 500.
_STATUS_OF = {
    r"rate_limit|too_many_requests|throttling|resource_exhausted": 429,
    r"authentication": 401,
    r"permission|accessdenied": 403,
    r"not_found_error": 404,
    r"invalid|validation|image_|unsupported|bad_?request": 400,
}
_CREDENTIAL_HEADERS = ("authorization", "api-key", "x-api-key", "x-amz-security-token")


class ErrorEvent(Exception):
    """An error that a provider sent inside a stream, after HTTP 200."""

    def __init__(self, body: Any, usage: Usage | None) -> None:
        """`usage` is the most that the call had used by then, or None if nothing bounds it."""
        super().__init__(_message_of(body))
        self.body, self.usage = body, usage


class Filtered(ProviderRejected):
    """A refusal by policy that came as an error. The caller is given it as a refused reply."""

    category: str | None = None


class EndedEarly(Exception):
    """Every SDK takes a stream that closes cleanly half-way for a whole one."""

    def __init__(self) -> None:
        super().__init__("the stream ended with no stop reason")


def classify(
    error: Exception, exchange: HttpExchange, model: str, key: str, sign_in: str = ""
) -> ProviderError:
    """Returns the typed error for whatever an SDK raised, with no credential in its text.

    `sign_in` is the advice for a cloud's credentials, which its SDK fetches before each request.
    """
    sent = exchange.request.headers if exchange.request else httpx2.Headers()
    secrets = [key, *(sent.get(name, "").removeprefix("Bearer ") for name in _CREDENTIAL_HEADERS)]
    # The SDK is given "none" for a server that needs no key.
    failure = _Judge(model, [each for each in secrets if each != "none"], sign_in).of(
        error, exchange
    )
    if exchange.response is not None:
        failure.limits = _headers.rate_limits(exchange.response.headers)
        failure.request_id = _headers.request_id(exchange.response.headers)
    if failure.request_id:
        failure.args = (f"{failure} (Request id: {failure.request_id})",)
    return failure


def classify_item(body: Any, status: int | None, model: str, key: str) -> ProviderError:
    """Returns the typed error for a call that failed in a batch, where some have no status."""
    return _Judge(model, [key], "").of_status(
        httpx2.Response(status or _status_of(body), json=body)
    )


def redact(text: str, key: str) -> str:
    """Returns the text with the API key masked."""
    if len(key) >= 8:
        return text.replace(key, "[key]")
    # A local server's key may be as short as "x", which is also a part of ordinary words.
    return re.sub(rf"\b{re.escape(key)}\b", "[key]", text) if key else text


class _Judge:
    """Words the errors of one call."""

    def __init__(self, model: str, secrets: list[str], sign_in: str) -> None:
        self._model, self._secrets, self._sign_in = model, secrets, sign_in

    def of(self, error: Exception, exchange: HttpExchange) -> ProviderError:
        request, response = exchange.request, exchange.response
        cause = self._quote(str(exchange.error or error) or type(exchange.error or error).__name__)
        if isinstance(error, ProviderError):
            return error
        if request is None or isinstance(exchange.error, httpx2.UnsupportedProtocol):
            return self._unsent(exchange.error or error, cause)
        if isinstance(exchange.error, _NOT_CONNECTED):
            return ProviderBusy(
                f"Could not connect to {request.url.netloc.decode()} for {self._model}: {cause} "
                "If this lasts, check the network and the base URL."
            )
        if response is not None and not response.is_success:
            return self.of_status(response)
        if isinstance(error, ErrorEvent):
            said = f"{self._model} sent an error after HTTP 200: {cause}"
            # The response's headers were written before the error, and say nothing of it.
            text, headers = json.dumps(error.body), httpx2.Headers()
            failure = self._of_words(said, _status_of(error.body), text, headers, in_stream=True)
            failure.usage = error.usage
            return failure
        when = f"after HTTP {response.status_code}" if response else "before it began"
        return StreamBroken(
            f"The reply of {self._model} broke off {when}: {cause} It may have been billed. "
            "If this repeats, check the network and the provider's status."
        )

    def _unsent(self, error: Exception, cause: str) -> ProviderError:
        said = f"No request to {self._model} could be made: {cause}"
        if isinstance(error, httpx2.UnsupportedProtocol):
            return ProviderUnavailable(f"{said} Check the base URL.")
        if not self._sign_in or isinstance(error, TypeError | ValueError):
            return ProviderRejected(f"{said} Check its input.")
        # Each cloud's library has classes of its own for a token service that is out of reach.
        if re.search("Transport|Connect|Timeout|Retrieval|ServiceRequest", type(error).__name__):
            return ProviderBusy(f"{said} If this lasts, check the network.")
        return ProviderUnavailable(f"{said} {self._sign_in}")

    def of_status(self, response: httpx2.Response) -> ProviderError:
        status, (text, body) = response.status_code, _body_of(response)
        said = f"{self._model} answered HTTP {status}: {self._quote(_message_of(body))}"
        if response.is_redirect:
            return ProviderUnavailable(f"{said} Set the base URL to where it redirects.")
        if status not in _GATEWAY_TIMEOUTS:
            return self._of_words(said, status, text, response.headers)
        failure = self._of_words(f"{said} It may have been billed.", status, text, response.headers)
        failure.usage = None
        return failure

    def _of_words(
        self, said: str, status: int, text: str, headers: httpx2.Headers, in_stream: bool = False
    ) -> ProviderError:
        if category := refusals.policy_behind(text, status):
            filtered = Filtered(said)
            filtered.category = category
            return filtered
        if status == 413 or refusals.is_too_long(text):
            too_long = ContextTooLong(f"{said} Give the node less input, or lower max_tokens.")
            too_long.context_tokens = refusals.tokens_allowed(text)
            return too_long
        if self._sign_in and status in (401, 403):
            return ProviderUnavailable(f"{said} {self._sign_in}")
        remedy = refusals.remedy_for(text) or _NO_ACCESS.get(status)
        if remedy and (status < 500 or in_stream):
            return ProviderUnavailable(f"{said} {remedy}")
        if (status in (408, 409, 429) or status >= 500) and headers.get(
            "x-should-retry"
        ) != "false":
            return ProviderBusy(
                f"{said} If this lasts, lower the concurrency or add fallback_models.",
                _headers.retry_after_s(headers, text),
                rate_limited=status == 429,
            )
        return ProviderRejected(f"{said} Change what it names, or use another model.")

    def _quote(self, text: str) -> str:
        """One sentence. Secrets go first, or the cut could leave half of one behind."""
        for secret in self._secrets:
            text = redact(text, secret)
        line = " ".join(text.split())[:_LONGEST_QUOTE]
        return line if line.endswith((".", "?", "!")) else f"{line}."


def _status_of(body: Any) -> int:
    error = body.get("error") or body if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return 500
    if re.fullmatch(r"[45]\d\d", str(error.get("code"))):
        return int(error["code"])
    names = " ".join(str(error.get(key)) for key in ("type", "code", "status")).lower()
    return next((status for words, status in _STATUS_OF.items() if re.search(words, names)), 500)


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
