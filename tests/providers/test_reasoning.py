"""Reasoning goes to `on_thinking` and nowhere else, and a cut prompt is not taken for whole."""

import pytest

from smythe_temporal.providers import traits_of
from smythe_temporal.spec.provider import ContextTooLong, Message, ToolResult
from tests.providers.server import failure, stream
from tests.providers.wires import KEY, WIRES, ask

DRAFT = 'Perhaps 1 < 2: ```json\n{"approved": true}\n```'
VERDICT = '{"approved": false}'


async def heard_from(provider, text="Hello", **options):
    said, thought = [], []
    request = ask(text, on_text=said.append, on_thinking=thought.append, **options)
    reply = await provider.complete(request)
    return reply.text, "".join(said), "".join(thought).removeprefix("pondering")


def chat(*deltas, reason="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return stream([*chunks, {"choices": [{"delta": {}, "finish_reason": reason}]}])


@pytest.mark.parametrize("size", [1, 5, 1000])
async def test_think_tags_are_no_part_of_the_answer(provider, wire, server, size):
    text = f"\n<think>{DRAFT}</think>\n\n{VERDICT}"
    server.answer = wire.says(*(text[at : at + size] for at in range(0, len(text), size)))
    assert await heard_from(provider) == (VERDICT, VERDICT, DRAFT)


async def test_a_tag_that_the_template_opened_ends_the_reasoning(provider, wire, server):
    server.answer = wire.says(f"{DRAFT}</think>{VERDICT}")
    text, _, thought = await heard_from(provider, output_schema={"type": "object"})
    assert (text, thought) == (VERDICT, DRAFT)


async def test_reasoning_that_never_ends_is_no_answer(provider, wire, server):
    server.answer = wire.says(f"<think>{DRAFT}")
    assert await heard_from(provider) == ("", "", DRAFT)


@pytest.mark.parametrize(
    ("model", "prompt", "text"),
    [
        ("m", "Hello", "Models write <think>so</think> at times."),
        ("m", "What does </think> do?", "The tag </think> ends it."),
        ("m", "Hello", "<th"),
        ("m", "Hello", " [1] <b>"),
        ("claude-haiku-4-5", "Show the tags.", "<think>So.</think>"),
    ],
)
async def test_an_answer_may_speak_of_the_tags(provider, wire, server, model, prompt, text):
    server.answer = wire.says(text)
    assert await heard_from(provider, prompt, model=model) == (text, text, "")


async def test_claudes_and_geminis_thinking_is_streamed(connect, server):
    events = WIRES["anthropic"].events("ok")
    events[3]["delta"]["thinking"], thought = "pondering", []
    server.first, server.answer = [stream(events)], WIRES["gemini"].says("ok")
    for name in ("anthropic", "gemini"):
        assert (await connect(name).complete(ask(on_thinking=thought.append))).text == "ok"
    assert thought == ["pondering"] * 2


async def test_openais_commentary_is_thinking_and_is_sent_back(connect, server):
    items, events = [], [{"type": "response.reasoning_summary_text.delta", "delta": "Hm. "}]
    for index, (phase, text) in enumerate([("commentary", DRAFT), ("final_answer", VERDICT)]):
        content = [{"type": "output_text", "text": text}]
        items.append({"type": "message", "phase": phase, "content": content})
        events += [
            {"type": "response.output_item.added", "output_index": index, "item": items[-1]},
            {"type": "response.output_text.delta", "output_index": index, "delta": text},
        ]
    end = {"type": "response.completed", "response": {"status": "completed", "output": items}}
    server.answer = stream([*events, end])
    assert await heard_from(connect("openai")) == (VERDICT, VERDICT, f"Hm. {DRAFT}")
    assert (await connect("openai").complete(ask())).native.content == items


async def test_content_may_be_a_list_of_parts(connect, server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}
    server.answer = chat({"content": [thinking]}, {"content": [{"type": "text", "text": VERDICT}]})
    assert await heard_from(connect("openai-chat")) == (VERDICT, VERDICT, DRAFT)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_goes_back_with_its_call_unless_it_is_refused(server, field):
    provider = WIRES["openai-chat"].provider(api_key=KEY, base_url=server.url)
    call = {"index": 0, "id": "c", "function": {"name": "t", "arguments": "{}"}}
    server.answer = chat({field: "Look "}, {field: "it up."}, {"tool_calls": [call]})
    assert await heard_from(provider) == ("", "", "Look it up.")
    reply = await provider.complete(ask())
    turn = Message(role="assistant", tool_calls=reply.tool_calls, native=reply.native)
    result = Message(role="user", tool_results=(ToolResult(call_id="c", name="t", text="x"),))
    server.first = [failure(400, {"message": f"property '{field}' is unsupported"})]
    await provider.complete(ask(messages=(*ask().messages, turn, result)))
    sent_back = [each.json["messages"][1].get(field) for each in server.received[-2:]]
    assert sent_back == ["Look it up.", None]


async def test_a_prompt_that_the_server_cut_fails_and_is_billed(provider, wire, server):
    server.answer = wire.says("All is well.")
    with pytest.raises(ContextTooLong, match="150 tokens of a prompt of 3,000 words") as caught:
        await provider.complete(ask("the last clause " * 1000))
    assert (caught.value.context_tokens, caught.value.usage.input_tokens) == (150, 150)


@pytest.mark.parametrize("word", ["the ", "-" * 80 + "\n", "  \t  x", "người ", "दस्तावेज़ ", "合同"])
async def test_a_prompt_that_packs_into_few_tokens_is_not_taken_for_cut(connect, server, word):
    events = WIRES["openai-chat"].events("ok")
    events[-1]["usage"] = {"prompt_tokens": 5000, "completion_tokens": 1}
    server.answer = stream(events)
    assert (await connect("openai-chat").complete(ask(word * 5000))).text == "ok"


@pytest.mark.parametrize(
    ("model", "thinks", "most"),
    [
        ("anthropic:claude-sonnet-5-6", True, 128_000),
        ("bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0", False, 64_000),
        ("openai:gpt-6.2-sol", True, 128_000),
        ("openai:o3", True, 100_000),
        ("gemini:gemini-3.1-flash-image", False, None),
        ("openai-chat:Qwen/Qwen3-32B", True, None),
        ("offline", False, None),
    ],
)
def test_an_id_tells_whether_a_model_thinks_and_how_much_it_writes(model, thinks, most):
    assert (traits_of(model).thinks, traits_of(model).max_output_tokens) == (thinks, most)
