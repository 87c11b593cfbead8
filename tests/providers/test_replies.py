"""What every provider does alike when a call goes through."""

import asyncio
import base64
import gc
import json

import pytest

from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import Image, Message, Native, ToolCall, ToolResult, ToolSpec
from tests.providers import wires
from tests.providers.server import failure, stream
from tests.providers.wires import KEY, SIGNATURE, WIRES, ask

SEARCH = ToolSpec(
    name="web__search",
    description="Looks things up",
    input_schema={"type": "object", "properties": {"search_words": {"type": "string"}}},
)
CALLS = [("web__search", {"search_words": "café"}), ("web__search", {})]


def followed_by_results(turn: Message) -> tuple[Message, ...]:
    results = tuple(
        ToolResult(call_id=call.id, name=call.name, text=f"result {n}", is_error=bool(n))
        for n, call in enumerate(turn.tool_calls)
    )
    stored = Message.model_validate_json(turn.model_dump_json())
    return Message(role="user", text="Find it"), stored, Message(role="user", tool_results=results)


async def first_turn(provider, wire, server) -> Message:
    server.answer = wire.says("Looking.", calls=CALLS)
    reply = await provider.complete(ask(tools=(SEARCH,)))
    return Message(
        role="assistant", text=reply.text, tool_calls=reply.tool_calls, native=reply.native
    )


async def test_text_streams_in_pieces(provider, wire, server):
    pieces, heard = ["Grüße,\u2028", " wor", "ld\n"], []
    server.answer = wire.says(*pieces)
    reply = await provider.complete(ask(on_text=heard.append))
    assert heard == pieces
    assert (reply.text, reply.stop, reply.detail) == ("".join(pieces), "done", "")


async def test_the_request_carries_prompt_cap_and_key(provider, wire, server):
    server.answer = wire.says("ok")
    await provider.complete(ask("the question", system="the persona", max_tokens=64_000))
    [received] = server.received
    assert b"the question" in received.body and b"the persona" in received.body
    assert wire.cap(received.json) == 64_000
    assert any(KEY in value for value in received.headers.values())


async def test_usage_is_inclusive_however_the_provider_counts(name, provider, wire, server):
    server.answer = wire.says("ok")
    assert (await provider.complete(ask())).usage == Usage(
        input_tokens=wires.FRESH + wires.READ + wires.WRITTEN,
        output_tokens=wires.SAID + wires.THOUGHT,
        cache_read_tokens=wires.READ,
        cache_write_tokens=0 if name == "gemini" else wires.WRITTEN,
    )


async def test_usage_is_unknown_without_a_final_count(provider, wire, server):
    server.answer = wire.says("ok", counted=False)
    assert (await provider.complete(ask())).usage is None


@pytest.mark.parametrize("stop", ["truncated", "refused", "failed"])
async def test_an_unfinished_reply_is_billed_and_calls_no_tool(provider, wire, server, stop):
    server.answer = wire.says("Half", calls=CALLS, stop=stop)
    reply = await provider.complete(ask(tools=(SEARCH,)))
    assert (reply.stop, reply.detail, reply.tool_calls) == (stop, wire.reasons[stop], ())
    assert reply.usage.output_tokens == wires.SAID + wires.THOUGHT
    assert len(server.received) == 1


async def test_tools_are_offered_and_called(provider, wire, server):
    turn = await first_turn(provider, wire, server)
    assert [(call.name, call.arguments) for call in turn.tool_calls] == CALLS
    assert len({call.id for call in turn.tool_calls}) == 2
    offered = json.dumps(server.sent["tools"])
    assert json.dumps(SEARCH.input_schema) in offered and SEARCH.description in offered


@pytest.mark.parametrize("name", ["anthropic", "openai", "openai-chat"])
@pytest.mark.parametrize("arguments", ['{"search_words": "ca', "[1, 2]"])
async def test_bad_arguments_can_be_answered(name, provider, wire, server, arguments):
    server.answer = wire.says(calls=[("web__search", arguments)])
    reply = await provider.complete(ask(tools=(SEARCH,)))
    assert [(call.arguments, call.malformed) for call in reply.tool_calls] == [({}, arguments)]
    turn = Message(role="assistant", tool_calls=reply.tool_calls, native=reply.native)
    await provider.complete(ask(messages=followed_by_results(turn), tools=(SEARCH,)))
    if name == "anthropic":
        assert server.sent["messages"][1]["content"][-1]["input"] == {}


SETTINGS = {
    "anthropic": lambda x: (x.get("output_config", {}).get("effort"), x.get("temperature")),
    "openai": lambda x: (x.get("reasoning", {}).get("effort"), x.get("temperature")),
    "openai-chat": lambda x: (x.get("reasoning_effort"), x.get("temperature")),
    "gemini": lambda x: (
        next(map(str.lower, x["generationConfig"].get("thinkingConfig", {}).values()), None),
        x["generationConfig"].get("temperature"),
    ),
}


@pytest.mark.parametrize("settings", [(None, None), ("low", 0)])
async def test_effort_and_temperature_are_sent_if_set(name, provider, wire, server, settings):
    server.answer = wire.says("ok")
    await provider.complete(ask(effort=settings[0], temperature=settings[1]))
    assert SETTINGS[name](server.sent) == settings


async def test_a_setting_that_a_model_refuses_is_lowered_or_left_out(name, wire, server, caplog):
    provider = wire.provider(api_key=KEY, base_url=server.url)
    refusals = ("`temperature` is deprecated for this model.", "'xhigh' is not supported.")
    server.first, server.answer = [failure(400, {"message": x}) for x in refusals], wire.says("ok")
    for model in ("m", "m", "other"):
        await provider.complete(ask(model=model, effort="xhigh", temperature=0.5))
    asked, lowered = ("xhigh", 0.5), ("high", None)
    sent = [SETTINGS[name](each.json) for each in server.received]
    assert sent == [asked, ("xhigh", None), lowered, lowered, asked]
    assert caplog.text.count("refuses temperature") == 1


@pytest.mark.parametrize("author", WIRES)
async def test_a_conversation_moves_between_providers(name, wire, server, connect, author):
    turn = await first_turn(connect(author), WIRES[author], server)
    server.answer = wire.says("Found.")
    await connect(name).complete(ask(messages=followed_by_results(turn), tools=(SEARCH,)))
    sent = json.dumps(server.sent, ensure_ascii=False)
    in_order = [sent.index(text) for text in ("Find it", "Looking.", "caf", "result 0", "result 1")]
    assert in_order == sorted(in_order)
    assert (SIGNATURE in sent) == (author == name != "openai-chat")
    assert "error" in sent.lower()


async def test_a_result_names_its_call(provider, wire, server):
    call = ToolCall(id="theirs_7", name="web__search", arguments={})
    turn = Message(role="assistant", tool_calls=(call,), native=Native(provider="x", content=[1]))
    server.answer = wire.says("ok")
    await provider.complete(ask(messages=followed_by_results(turn), tools=(SEARCH,)))
    assert server.received[0].body.count(b"theirs_7") == 2


async def test_images_go_in(provider, wire, server):
    image = Image(media_type="image/webp", data=b"some pixels")
    server.answer = wire.says("A cat.")
    await provider.complete(ask(messages=(Message(role="user", text="What?", images=(image,)),)))
    body = server.received[0].body
    assert base64.b64encode(image.data) in body and b"image/webp" in body and b"What?" in body


async def test_a_five_megabyte_event_arrives_whole(provider, wire, server):
    server.answer = wire.says("x" * 5_000_000)
    assert len((await provider.complete(ask())).text) == 5_000_000


async def test_calls_run_side_by_side_past_the_sdks_pool_size(provider, wire, server):
    server.answer, server.hold_until = wire.says("ok"), 120
    calls = asyncio.gather(*(provider.complete(ask()) for _ in range(120)))
    assert [reply.text for reply in await asyncio.wait_for(calls, 60)] == ["ok"] * 120


def test_each_event_loop_gets_one_connection_and_closes_it(provider, wire, server):
    async def twice():
        return [(await provider.complete(ask())).text for _ in range(2)]

    for _ in range(2):
        server.reset()
        server.answer = wire.says("ok")
        assert asyncio.run(twice()) == ["ok", "ok"]
        assert server.connections == 1
        assert server.hung_up.wait(30)


async def test_a_cancelled_call_hangs_up(provider, wire, server):
    server.answer, began = stream(wire.half("Half"), hang=True), asyncio.Event()
    call = asyncio.create_task(provider.complete(ask(on_text=lambda _: began.set())))
    await asyncio.wait_for(began.wait(), 30)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert await asyncio.to_thread(server.hung_up.wait, 30)


async def test_a_connection_outlives_a_dropped_provider(wire, server):
    server.answer = wire.says("ok")
    dropped = wire.provider(api_key=KEY, base_url=server.url)
    await dropped.complete(ask())
    dropped.cycle = dropped
    del dropped
    gc.collect()
    await wire.provider(api_key=KEY, base_url=server.url).complete(ask())
    assert server.connections == 1
