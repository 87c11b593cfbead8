"""An error is sorted by what it says, and is free only if it cannot have been billed."""

import socket
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import (
    ContextTooLong,
    ProviderBusy,
    ProviderRejected,
    ProviderUnavailable,
    RateLimit,
    StreamBroken,
)
from tests.providers.server import Answer, failure, stream
from tests.providers.wires import FRESH, KEY, READ, WIRES, WRITTEN, ask

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "code": 503, "message": "Hot"}}


async def raised(kind, provider, request=None):
    with pytest.raises(kind) as caught:
        await provider.complete(request or ask())
    assert isinstance(kind, tuple) or type(caught.value) is kind
    return caught.value


@pytest.mark.parametrize(
    ("status", "kind"),
    [(status, ProviderBusy) for status in (408, 409, 429, 500, 503, 529)]
    + [(status, ProviderRejected) for status in (400, 422)]
    + [(413, ContextTooLong)]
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
        ("gemini", 429, {"message": "Your project has exceeded its monthly spending cap."}),
        ("gemini", 429, {"message": "Quota exceeded for metric: free_tier_requests, limit: 0"}),
        ("anthropic", 429, {"message": "You have reached your monthly API usage limit."}),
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
        ("anthropic", 400, {"message": "messages: roles must alternate"}, ProviderRejected),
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
    caught = await raised(ProviderUnavailable, provider)
    assert "Pay up" in str(caught) and (caught.usage == Usage()) != begun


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


def in_stream(error, before=()):
    return stream([*before, {"error": error, "type": "error"}])


async def test_an_overload_after_output_is_busy_and_not_free(name, provider, wire, server):
    server.answer = in_stream(OVERLOADED["error"], wire.half("Half"))
    caught = await raised(ProviderBusy, provider)
    assert "Hot" in str(caught) and not caught.rate_limited
    # Claude has said what it read, but its thinking hides how much it wrote.
    bound = (FRESH + READ + WRITTEN, 500) if name == "anthropic" else None
    assert (caught.usage and (caught.usage.input_tokens, caught.usage.output_tokens)) == bound


@pytest.mark.parametrize("written", ["", "Grüße"])
async def test_an_overload_of_claude_costs_what_was_read_and_written(connect, server, written):
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 20, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"text": written}},
    ]
    server.answer = in_stream({"type": "overloaded_error"}, events)
    caught = await raised(ProviderBusy, connect("anthropic"))
    assert caught.usage == Usage(input_tokens=20, output_tokens=len(written.encode()))


OPENINGS = {
    "anthropic": [{"type": "ping"}],
    "openai": [{"type": "response.created"}, {"type": "response.in_progress"}],
    "openai-chat": [{"choices": [{"delta": {"role": "assistant", "content": ""}}]}],
    "gemini": [],
}


@pytest.mark.parametrize(
    ("error", "status", "kind"),
    [
        ({"type": "overloaded_error"}, 503, ProviderBusy),
        ({"type": "server_error", "code": None}, 500, ProviderBusy),
        ({"type": "invalid_request_error", "code": "rate_limit_exceeded"}, 429, ProviderBusy),
        ({"type": "invalid_request_error", "code": "context_length_exceeded"}, 413, ContextTooLong),
        ({"type": "invalid_request_error"}, 400, ProviderRejected),
        ({"code": "insufficient_quota"}, 402, ProviderUnavailable),
        ({"type": "permission_error"}, 403, ProviderUnavailable),
    ],
)
async def test_an_error_before_output_is_sorted_and_free(
    name, provider, server, error, status, kind
):
    error = {"code": status} if name == "gemini" else error
    server.answer = in_stream(error | {"message": "Their words"}, OPENINGS[name])
    caught = await raised(kind, provider)
    assert "Their words" in str(caught) and caught.usage == Usage()
    assert len(server.received) == 1


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please try again in 1.5s.", 1.5),
        ("Please try again in 250ms.", 0.25),
        ("Please try again in 6m2s.", 362),
        ("Please retry after 20 seconds.", 20),
    ],
)
async def test_a_rate_limit_in_a_stream_has_its_wait_in_words(provider, server, words, seconds):
    server.answer = in_stream({"code": 429, "message": words})
    caught = await raised(ProviderBusy, provider)
    assert (caught.rate_limited, caught.retry_after_s) == (True, seconds)


@pytest.mark.parametrize(
    ("status", "words", "allowed"),
    [
        (400, "prompt is too long: 210345 tokens > 200000 maximum", 200_000),
        (400, "This model's maximum context length is 8192 tokens. You sent 9000.", 8192),
        (400, "Your input exceeds the context window of this model.", None),
        (400, "The input token count (2000) exceeds the maximum of tokens allowed (1024).", 1024),
        (500, "the request exceeds the available context size", None),
        (429, "Request too large on tokens per min (TPM): Limit 30000, Requested 41000.", 30_000),
    ],
)
async def test_a_request_that_is_too_long_says_so(provider, server, status, words, allowed):
    server.answer = failure(status, {"message": words})
    caught = await raised(ContextTooLong, provider)
    assert (caught.context_tokens, caught.usage) == (allowed, Usage())


async def test_claudes_full_context_is_not_a_reply_to_ask_more_room_for(connect, server):
    events = WIRES["anthropic"].events("Half")
    events[-2]["delta"]["stop_reason"] = "model_context_window_exceeded"
    server.answer = stream(events)
    assert (await raised(ContextTooLong, connect("anthropic"))).usage.output_tokens == 25


@pytest.mark.parametrize(("status", "usage"), [(503, Usage()), (504, None), (524, None)])
async def test_a_gateways_timeout_may_have_been_billed(provider, server, status, usage):
    server.answer = Answer(b"<html>Gateway</html>", status)
    assert (await raised(ProviderBusy, provider)).usage == usage


@pytest.mark.parametrize("name", ["openai", "openai-chat"])
@pytest.mark.parametrize(
    ("answer", "category"),
    [
        (failure(400, {"code": "content_filter", "message": "No"}), "content_filter"),
        (failure(403, {"message": "No: your input was flagged"}), "content_filter"),
        (in_stream({"code": "bio_policy", "message": "No"}), "bio_policy"),
    ],
)
async def test_an_error_about_policy_is_a_refusal(provider, server, answer, category):
    server.answer = answer
    reply = await provider.complete(ask())
    assert (reply.stop, reply.category, reply.usage) == ("refused", category, Usage())
    assert ": No" in reply.detail


async def test_errors_and_replies_carry_the_request_id_and_the_limits(provider, wire, server):
    headers = {
        "x-request-id": "req_7",
        "x-ratelimit-limit-requests": "60",
        "x-ratelimit-remaining-requests": "0",
        "x-ratelimit-reset-requests": "1m0.5s",
        "x-ratelimit-limit-tokens": "-1",
        "x-ratelimit-remaining-tokens": "-1",
        "anthropic-ratelimit-input-tokens-limit": "9000",
        "anthropic-ratelimit-input-tokens-remaining": "8000",
        "anthropic-ratelimit-input-tokens-reset": "2000-01-01T00:00:00Z",
    }
    limits = {
        "requests": RateLimit(limit=60, remaining=0, reset_s=60.5),
        "input_tokens": RateLimit(limit=9000, remaining=8000, reset_s=0),
    }
    server.first, server.answer = [failure(429, {}, headers)], wire.says("ok")
    server.answer.headers |= headers
    caught, reply = await raised(ProviderBusy, provider), await provider.complete(ask())
    assert "req_7" in str(caught) and caught.rate_limited
    assert (caught.request_id, caught.limits) == (reply.request_id, reply.limits)
    assert (reply.request_id, reply.limits) == ("req_7", limits)


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "code": "server_error", "message": "Hot"},
        {"type": "response.failed", "response": {"error": {"message": "Hot"}}},
    ],
)
async def test_a_failed_response_is_busy(connect, server, event):
    server.answer = stream([event])
    assert "Hot" in str(await raised(ProviderBusy, connect("openai")))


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
