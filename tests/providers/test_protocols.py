"""What only one provider's protocol has."""

import pytest

from smythe_temporal.providers import load_provider
from smythe_temporal.providers.lookup import Account
from smythe_temporal.providers.openai import usage_of
from smythe_temporal.spec.provider import Message, ToolCall, ToolResult
from tests.providers.server import failure, stream
from tests.providers.wires import KEY, SIGNATURE, WIRES, Turn, ask


def after_a_call(call_id, native=None):
    call = ToolCall(id=call_id, name="t", arguments={})
    result = ToolResult(call_id=call_id, name="t", text="found")
    turn = Message(role="assistant", tool_calls=(call,), native=native)
    return ask(messages=(*ask().messages, turn, Message(role="user", tool_results=(result,))))


async def sent_for(request, name, connect, server):
    server.answer = WIRES[name].says("ok")
    await connect(name).complete(request)
    return server.sent


@pytest.mark.parametrize(
    ("cache", "marks"),
    [(None, (False, False)), ("system", (True, False)), ("conversation", (True, True))],
)
async def test_claude_caches_what_will_be_repeated(connect, server, cache, marks):
    sent = await sent_for(ask(system="Persona", cache=cache), "anthropic", connect, server)
    assert ("cache_control" in sent["system"][-1], "cache_control" in sent) == marks


async def test_claudes_turn_keeps_empty_thinking_but_not_empty_text(connect, server):
    server.answer = WIRES["anthropic"].says(calls=[("t", "")])
    assert (await connect("anthropic").complete(ask())).native.content == [
        {"type": "thinking", "thinking": "", "signature": SIGNATURE},
        {"type": "tool_use", "id": "id0", "name": "t", "input": {}},
    ]


async def test_claude_gets_call_ids_that_it_accepts(connect, server):
    sent = await sent_for(after_a_call("functions.t:0"), "anthropic", connect, server)
    [call], [result] = (message["content"] for message in sent["messages"][1:])
    assert call["id"] == result["tool_use_id"] == "functions_t_0"


@pytest.mark.parametrize(
    ("model", "cache", "marks"),
    [
        ("gpt-6-luna", None, (True, False)),
        ("gpt-5.6-sol", "system", (True, True)),
        ("gpt-6-luna", "conversation", (False, False)),
        ("gpt-5.5", "system", (False, False)),
    ],
)
async def test_openai_pays_to_cache_only_what_is_repeated(connect, server, model, cache, marks):
    sent = await sent_for(ask(model=model, system="P", cache=cache), "openai", connect, server)
    [system] = sent["input"][0]["content"]
    assert ("prompt_cache_options" in sent, "prompt_cache_breakpoint" in system) == marks
    assert (sent["store"], sent["service_tier"]) == (False, "default")


async def test_openais_refusal_is_not_an_answer(connect, server):
    output = [{"type": "message", "content": [{"type": "refusal", "refusal": "I will not."}]}]
    response = {"status": "completed", "output": output}
    server.answer = stream([{"type": "response.completed", "response": response}])
    reply = await connect("openai").complete(ask())
    assert (reply.stop, reply.detail, reply.text) == ("refused", "I will not.", "")


async def test_a_compatible_server_needs_only_its_address(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    server.answer = WIRES["openai-chat"].says("ok")
    server.answer.body += b"data: [DONE]\n\n"
    assert (await load_provider("openai-chat").complete(ask())).text == "ok"
    assert server.received[0].path == "/v1/chat/completions"
    assert server.sent["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize("name", ["openai", "openai-chat", "gemini"])
async def test_the_provider_is_asked_not_to_store_the_request(connect, server, name):
    assert (await sent_for(ask(), name, connect, server))["store"] is False


async def test_a_server_that_refuses_that_key_is_spared_it(server):
    provider = WIRES["openai-chat"].provider(api_key=KEY, base_url=server.url)
    server.first = [failure(400, {"message": 'Unknown name "store": cannot find field.'})]
    server.answer = WIRES["openai-chat"].says("ok")
    assert [(await provider.complete(ask())).text for _ in range(2)] == ["ok", "ok"]
    assert ["store" in each.json for each in server.received] == [True, False, False]


@pytest.mark.parametrize(("model", "tier"), [("gpt-6-luna", "default"), ("llama3", None)])
async def test_chat_completions_run_at_the_list_price(connect, server, model, tier):
    sent = await sent_for(ask(model=model), "openai-chat", connect, server)
    assert sent.get("service_tier") == tier


@pytest.mark.parametrize("name", ["openai", "openai-chat"])
@pytest.mark.parametrize("cache", ["system", "conversation"])
async def test_openai_caches_the_prefix_that_a_maps_items_share(connect, server, name, cache):
    item = Message(role="user", text="Shared. Own.", shared_chars=8)
    request = ask(model="gpt-6.2-sol", messages=(item,), cache=cache)
    sent = await sent_for(request, name, connect, server)
    [turn] = sent.get("input") or sent["messages"]
    marked = [(part["text"], "prompt_cache_breakpoint" in part) for part in turn["content"]]
    assert marked == [("Shared. ", True), ("Own.", False)]


@pytest.mark.parametrize(("geo", "regional"), [("us", True), ("global", False), (None, False)])
async def test_claude_says_when_it_was_held_to_a_region(connect, server, geo, regional):
    events = WIRES["anthropic"].events("ok")
    events[0]["message"]["usage"]["inference_geo"] = geo
    server.answer = stream(events)
    assert (await connect("anthropic").complete(ask())).usage.regional == regional


@pytest.mark.parametrize(
    ("host", "regional"), [("eu.api.openai.com", True), ("api.openai.com", False)]
)
def test_openais_address_says_when_it_is_held_to_a_region(host, regional):
    usage = usage_of({"input_tokens": 1, "output_tokens": 1}, Account(KEY, f"https://{host}/v1"))
    assert usage.regional == regional


async def test_claudes_refusal_keeps_its_category(connect, server):
    events = WIRES["anthropic"].events(stop="refused")
    events[-2]["delta"]["stop_details"] = {"category": "cyber", "explanation": "Malware."}
    server.answer = stream(events)
    reply = await connect("anthropic").complete(ask())
    assert (reply.stop, reply.category, reply.detail) == ("refused", "cyber", "refusal: Malware.")


@pytest.mark.parametrize(
    ("name", "reason", "stop"),
    [
        ("anthropic", "schema_enforcement_failed", "garbled"),
        ("gemini", "MALFORMED_FUNCTION_CALL", "garbled"),
        ("openai-chat", "eos", "done"),
    ],
)
async def test_a_rare_stop_reason_is_understood(provider, wire, server, reason, stop):
    server.answer = stream(wire.events_of(Turn(("ok",), (), reason, counted=True)))
    assert (await provider.complete(ask())).stop == stop


async def test_a_compatible_server_may_number_and_count_loosely(connect, server):
    calls = [{"index": 0, "id": n, "function": {"name": n, "arguments": "{}"}} for n in "ab"]
    choice = {"delta": {"tool_calls": calls}, "finish_reason": "tool_calls"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 45}
    server.answer = stream([{"choices": [choice], "usage": usage}])
    reply = await connect("openai-chat").complete(ask())
    assert [call.name for call in reply.tool_calls] == ["a", "b"]
    assert reply.usage.output_tokens == 35


async def test_gemini_may_block_the_prompt(connect, server):
    server.answer = stream([{"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}])
    reply = await connect("gemini").complete(ask())
    assert reply.stop == "refused" and reply.category == "prohibited_content"


async def test_gemini_does_not_continue_on_its_own(connect, server):
    paused = {"finishReason": "CONTINUATION", "continuationToken": SIGNATURE}
    server.answer = stream([{"candidates": [paused]}])
    assert (await connect("gemini").complete(ask())).stop == "truncated"
    assert len(server.received) == 1


async def test_gemini_is_told_that_a_call_is_not_its_own(connect, server):
    sent = await sent_for(after_a_call("theirs"), "gemini", connect, server)
    assert sent["contents"][1]["parts"][0]["thoughtSignature"] == "skip_thought_signature_validator"


async def test_gemini_gets_no_call_id_that_it_did_not_give(connect, server):
    server.answer = WIRES["gemini"].says(calls=[("t", {})])
    reply = await connect("gemini").complete(ask())
    request = after_a_call(reply.tool_calls[0].id, reply.native)
    [result] = (await sent_for(request, "gemini", connect, server))["contents"][2]["parts"]
    assert result == {"functionResponse": {"name": "t", "response": {"output": "found"}}}
