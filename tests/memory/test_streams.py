import asyncio

import pytest

from smythe_temporal import (
    ExtensionEvent,
    ProviderRejected,
    RestartEvent,
    RunFailed,
    StreamBroken,
    Swarm,
    TextDeltaEvent,
    UsageEvent,
)
from smythe_temporal.memory.streaming import STARTING_OVER, PlainText
from smythe_temporal.worker.history import HistoryReader
from tests.memory.operations import block, fact, texts
from tests.memory.scripted import calling
from tests.support.graphs import eventually, graph


async def test_chunks_come_in_the_documented_order(agent, model):
    await agent.memory.remember("The box is red")
    model.will(calling("weigh", parcel="box"), "It is 3 kg.\n" + block(fact("Box", "3 kg")))
    chunks = [chunk async for chunk in agent.stream("Weigh the box")]
    data = {chunk.event_type: chunk.data for chunk in chunks}
    assert list(data) == [
        *("thinking", "spreading_activation", "acting", "tool_call", "tool_result"),
        *("text_delta", "consolidating", "done"),
    ]
    assert data["tool_call"]["arguments"] == {"parcel": "box"}
    assert data["tool_result"]["result"] == "box weighs 3 kg"
    assert data["text_delta"] == data["done"]["final_response"] == "It is 3 kg."
    assert {chunk.run_id for chunk in chunks} == {data["done"]["run_id"]}


async def test_typed_text_comes_while_the_model_writes_and_holds_no_block(agent, model):
    first, second, extra = asyncio.Event(), asyncio.Event(), block(fact("a", "b"))
    model.will(["One <MEM", first, extra[4:] + " two", second, " <3"])
    events = []
    async for event in agent.stream_typed("Count"):
        events.append(event)
        if isinstance(event, TextDeltaEvent):
            (second if first.is_set() else first).set()
    assert [e.text for e in events if isinstance(e, TextDeltaEvent)] == ["One", "  two", " <3"]
    assert [type(e).__name__ for e in events if not isinstance(e, ExtensionEvent)][-5:] == [
        "UsageEvent",
        "MemoryExtractedEvent",
        "ConsolidationStartEvent",
        "ConsolidationDoneEvent",
        "ResponseCompleteEvent",
    ]
    assert events[-1].response.final_response == "One  two <3"


async def test_a_broken_reply_shows_no_text_twice(agent, model):
    shown = asyncio.Event()
    model.will(["The answer", shown, StreamBroken("Cut.")], "The answer is 4.")
    pieces = []
    async for text in agent.stream_text("2+2?"):
        pieces.append(text)
        shown.set()
    assert pieces == ["The answer", " is 4."]


async def test_a_turn_whose_reader_has_gone_is_finished_and_remembered(agent, model):
    model.will(["Half", gone := asyncio.Event(), " and half."])
    stream = agent.stream_text("Hi")
    assert await anext(stream) == "Half"
    await stream.aclose()
    gone.set()
    await agent.aclose()
    assert texts(await agent.memory.entries(layer="working")) == ["Half and half.", "Hi"]


async def test_a_turn_that_is_not_streamed_has_no_watcher(agent, connection):
    id = (await agent.run("Hi")).run_id
    reader = HistoryReader(connection.client, id)
    steps = (await reader.read(await reader.events())).steps.values()
    assert [step.activity for step in steps if not step.ticket.watched][1:] == [
        f"smythe.{name}" for name in ("hydrate", "model", "extract", "consolidate")
    ]


@pytest.mark.slow
async def test_a_stream_ends_with_the_error_of_a_failed_turn(agent, model):
    model.will([ProviderRejected("No credit.")])
    with pytest.raises(RunFailed, match="No credit"):
        [chunk async for chunk in agent.stream("Hi")]


@pytest.mark.slow
async def test_any_run_streams(home, model):
    go_on = asyncio.Event()
    model.will(["A begins", go_on, " and ends."], "B is quick.", calling("think", reasoning="Hm"))
    work = graph({"id": "a"}, {"id": "b"}, {"id": "c", "depends_on": ["a", "b"], "delegate": True})
    handle = await Swarm(provider=model).start_async(work, stream=True)
    await eventually(lambda: len(model.asked) == 2)
    text = ""
    async for piece in handle.stream_text():
        text += piece
        go_on.set()
    assert sorted(text.split("\n\n")) == ["A begins and ends.", "B is quick.", "Fine."]
    assert [piece async for piece in handle.stream_text("c")] == ["Fine."]
    events = [event async for event in handle.stream_typed()]
    assert [e.text for e in events if type(e).__name__ == "ThinkingDeltaEvent"] == ["Hm"]
    assert [chunk.event_type async for chunk in handle.stream()][-1] == "done"
    assert await asyncio.to_thread(list, Swarm().handle(handle.id).stream_text("c")) == ["Fine."]


@pytest.mark.parametrize(
    ("happenings", "shown"),
    [
        ("a:1 b:x a:2 b. a:3 a.", "123\n\nx"),
        ("a:123 a! a:1 a:234 a.", "1234"),
        ("a:123 a! a:1 a:9 a.", f"123{STARTING_OVER}19"),
        ("a:123 a! a:12 a.", f"123{STARTING_OVER}12"),
        ("a:1 b:x b! b:y b. a.", "1\n\ny"),
    ],
)
def test_plain_text_never_mixes_or_repeats_replies(happenings, shown):
    def event(word):
        at = {"run_id": "r", "node": word[0]}
        if word[1] == ".":
            return UsageEvent(**at, input_tokens=0, output_tokens=0, cost_usd=0, succeeded=True)
        return (
            RestartEvent(**at, chars=1) if word[1] == "!" else TextDeltaEvent(**at, text=word[2:])
        )

    assert "".join(map(PlainText().take, map(event, happenings.split()))) == shown
