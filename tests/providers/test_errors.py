"""Busy and rejected calls are free, so only a call that cannot have been billed may be either."""

import socket
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from smythe_temporal.spec.provider import (
    ProviderBusy,
    ProviderRejected,
    ProviderUnavailable,
    StreamBroken,
)
from tests.providers.server import Answer, failure, stream
from tests.providers.wires import KEY, ask

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "code": 503, "message": "Hot"}}


async def raised(kind, provider, request=None):
    with pytest.raises(kind) as caught:
        await provider.complete(request or ask())
    assert isinstance(kind, tuple) or type(caught.value) is kind
    return caught.value


@pytest.mark.parametrize(
    ("status", "kind"),
    [(status, ProviderBusy) for status in (408, 409, 429, 500, 503, 529)]
    + [(status, ProviderRejected) for status in (400, 413, 422)]
    + [(status, ProviderUnavailable) for status in (401, 402, 403, 404)],
)
async def test_a_status_is_sorted_and_never_retried(name, provider, server, status, kind):
    server.answer = failure(status, {"message": "Their words", "code": status})
    assert f"{name}:m answered HTTP {status}: Their words. " in str(await raised(kind, provider))
    assert len(server.received) == 1


@pytest.mark.parametrize(
    ("headers", "details", "seconds"),
    [
        ({}, [], None),
        ({"retry-after": "1.5"}, [], 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, [], 0.25),
        ({"retry-after": "Sat, 01 Jan 2000 00:00:00 GMT"}, [], 0),
        ({"retry-after": "soon"}, [], None),
        ({"retry-after": "inf"}, [], None),
        ({}, [{"retryDelay": "38s"}], 38),
    ],
)
async def test_the_wait_is_passed_on(provider, server, headers, details, seconds):
    error = {"message": "Check your plan and billing details.", "details": details}
    server.answer = failure(429, error, headers)
    assert (await raised(ProviderBusy, provider)).retry_after_s == seconds


async def test_a_date_becomes_a_wait(provider, server):
    tomorrow = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    server.answer = failure(503, {}, {"retry-after": tomorrow})
    assert round((await raised(ProviderBusy, provider)).retry_after_s / 86_400) == 1


@pytest.mark.parametrize(
    ("name", "status", "error"),
    [
        ("anthropic", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}),
        ("anthropic", 400, {"message": "Your credit balance is too low"}),
        ("openai", 429, {"type": "insufficient_quota"}),
        ("openai", 429, {"code": "project_spend_limit_exceeded"}),
        ("openai-chat", 429, {"code": "credit_balance_exhausted"}),
        ("gemini", 429, {"details": [{"violations": [{"quotaId": "RequestsPerDayPerModel"}]}]}),
        ("gemini", 429, {"message": "Your prepayment credits are depleted."}),
    ],
)
async def test_an_empty_account_is_not_waited_out(provider, server, status, error):
    server.answer = failure(status, error)
    assert "Add credit" in str(await raised(ProviderUnavailable, provider))


@pytest.mark.parametrize(
    ("name", "status", "error", "kind"),
    [
        ("gemini", 400, {"message": "API key not valid. Pass a valid one."}, ProviderUnavailable),
        ("openai", 400, {"code": "model_not_found"}, ProviderUnavailable),
        (
            "anthropic",
            400,
            {"message": "This organization has been disabled."},
            ProviderUnavailable,
        ),
        ("anthropic", 400, {"message": "prompt is too long for this model"}, ProviderRejected),
        ("openai-chat", 403, {"message": "Your input was flagged"}, ProviderRejected),
    ],
)
async def test_words_tell_whether_a_refusal_is_about_the_request(
    provider, server, status, error, kind
):
    server.answer = failure(status, error)
    assert f"HTTP {status}" in str(await raised(kind, provider))


@pytest.mark.parametrize("name", ["anthropic", "openai", "openai-chat"])
@pytest.mark.parametrize("begun", [False, True])
async def test_an_empty_account_in_a_stream_is_free_only_before_output(
    provider, wire, server, begun
):
    error = {"type": "error", "error": {"code": "insufficient_quota", "message": "Pay up"}}
    server.answer = stream([*(wire.half("Half") if begun else []), error])
    assert "Pay up" in str(await raised(StreamBroken if begun else ProviderUnavailable, provider))


async def test_a_server_may_forbid_retrying(provider, server):
    server.answer = failure(500, {}, {"x-should-retry": "false"})
    assert "HTTP 500" in str(await raised(ProviderRejected, provider))


@pytest.mark.parametrize("cut", [False, True])
async def test_a_proxys_error_page_is_busy_and_kept_short(provider, server, cut):
    server.answer = Answer(b"<html>Bad gateway" + b" padding" * 5000, 502, cut=cut)
    message = str(await raised(ProviderBusy, provider))
    assert "HTTP 502" in message and len(message) < 1000


async def test_a_redirect_does_not_take_the_key_elsewhere(provider, server):
    server.answer = Answer(status=307, headers={"location": f"{server.url}/elsewhere"})
    assert "base URL" in str(await raised(ProviderUnavailable, provider))
    assert len(server.received) == 1


async def test_a_failure_to_connect_is_busy(wire):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        provider = wire.provider(api_key=KEY, base_url=f"http://{address}")
        assert address in str(await raised(ProviderBusy, provider))


async def test_a_connection_lost_after_sending_is_broken(provider, server):
    server.answer = Answer(silent=True)
    assert "may have been billed" in str(await raised(StreamBroken, provider))
    assert len(server.received) == 1


@pytest.mark.parametrize("cut", [False, True])
async def test_half_a_reply_is_broken(provider, wire, server, cut):
    server.answer = stream(wire.half("Half"), cut=cut)
    assert "HTTP 200" in str(await raised(StreamBroken, provider))
    assert len(server.received) == 1


@pytest.mark.parametrize("body", [b"", b"data: {not json\n\n", b"data: [1]\n\n", b"<html>"])
async def test_a_stream_of_nonsense_is_broken(provider, server, body):
    server.answer = Answer(body, headers={"content-type": "text/event-stream"})
    assert "HTTP 200" in str(await raised(StreamBroken, provider))


async def test_an_overload_after_output_is_broken(provider, wire, server):
    server.answer = stream([*wire.half("Half"), {"error": OVERLOADED["error"], "type": "error"}])
    assert "Hot" in str(await raised(StreamBroken, provider))


async def test_an_overload_before_claude_has_begun_is_busy(connect, server):
    server.answer = stream([OVERLOADED])
    assert "Hot" in str(await raised(ProviderBusy, connect("anthropic")))


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "code": "server_error", "message": "Hot"},
        {"type": "response.failed", "response": {"error": {"message": "Hot"}}},
    ],
)
async def test_a_failed_response_is_broken(connect, server, event):
    server.answer = stream([event])
    assert "Hot" in str(await raised(StreamBroken, connect("openai")))


@pytest.mark.parametrize("status", [200, 401, 429])
async def test_an_echoed_key_is_in_no_part_of_the_error(provider, server, status):
    error = {"message": f"Bad key {KEY}", "code": 500}
    in_stream = stream([{"error": error, "type": "error"}])
    server.answer = in_stream if status == 200 else failure(status, error)
    caught = await raised((ProviderBusy, ProviderRejected, StreamBroken), provider)
    assert "Bad key [key]" in str(caught)
    assert KEY not in "".join(traceback.format_exception(caught))
    assert caught.__context__ is None


async def test_a_request_that_cannot_be_written_is_rejected(provider, server):
    schema = {"type": "string", "enum": [object()]}
    assert "No request" in str(await raised(ProviderRejected, provider, ask(output_schema=schema)))
    assert not server.received
