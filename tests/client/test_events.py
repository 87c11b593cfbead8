import asyncio
from contextlib import aclosing
from unittest.mock import AsyncMock

import pytest
from temporalio.client import WorkflowHandle

from smythe_temporal import BadInput, Swarm
from smythe_temporal.client.events import POLL_S, state_changes
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.storage.streams import Streams
from smythe_temporal.worker import streaming
from tests.support.graphs import eventually, gate, graph, node, waiting_at
from tests.support.typist import typing
from tests.web.site import gates_opened


@pytest.fixture
async def typist(home, monkeypatch):
    async with typing() as typist:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", typist.url)
        yield typist
        typist.type(None)


async def upto(events, kind):
    async with asyncio.timeout(90):
        seen = [await anext(events)]
        while seen[-1].type != kind:
            seen.append(await anext(events))
    return seen


def shown(events):
    text = ""
    for event in events:
        text = "" if event.type == "restart" else text + event.text * (event.type == "text")
    return text


def plain(events):
    return [(event.type, event.node, event.text) for event in events]


@pytest.mark.slow
async def test_following_a_run_that_waits_sends_no_queries(swarm, connection, monkeypatch):
    handle = await swarm.start_async(graph(gate("ok")))
    await waiting_at(handle, "ok")
    changes = state_changes(connection, handle.id)
    assert (await anext(changes)).status == "waiting"
    monkeypatch.delattr(WorkflowHandle, "query")
    assert [(await anext(changes)).status for _ in range(3)] == ["waiting"] * 3


async def test_text_arrives_as_it_is_written_and_stays_out_of_history(typist, connection):
    handle = await Swarm().start_async(graph({"id": "a"}), stream=True)
    events, seen = handle.events(), []
    for piece in ("Half an ", "answ\0er"):
        typist.type(piece)
        seen += await upto(events, "text")
        assert seen[-1].text == piece
    typist.type(False, "Half of it, whole.", None)
    seen += await upto(events, "end")
    assert shown(seen) == "Half of it, whole." and [e.type for e in seen].count("restart") == 1
    assert [event.text for event in seen if event.type == "node"] == ["running", "completed"]
    history = await connection.client.get_workflow_handle(handle.id).fetch_history()
    assert not any(b"Half an " in event.SerializeToString() for event in history.events)

    async def deleted():  # in the background, so that no call waits for it
        return not await Streams(Settings.from_environment().database()).read(history.run_id, {})

    await eventually(deleted)


async def test_a_watcher_that_reconnects_mid_reply_gets_the_rest_once(typist):
    handle = await Swarm().start_async(graph({"id": "a"}), stream=True)
    typist.type("One ")
    async with aclosing(handle.events()) as events:
        seen = await upto(events, "text")
    typist.type("two ")
    async with aclosing(handle.events(seen[-1].id)) as events:
        seen += await upto(events, "text")
    typist.type("three", None)
    assert (await handle.result()).output == "One two three", "with nobody watching"
    seen += [event async for event in handle.events(seen[-1].id)]
    assert [event.text for event in seen if event.type == "text"] == ["One ", "two ", "three"]


async def test_after_any_event_come_all_the_later_ones_once(home, sim, every_way):
    def lookup(name: str) -> str:
        return f"found {name}"

    first = node("a", sim={"tools": [["lookup", {"name": "x"}]]}, agent={"tools": ["lookup"]})
    work = graph(first, gate("ok", ["a"]), node("b", ["ok"]))
    handle = await Swarm(tools=[lookup]).start_async(work, stream=True)
    events = handle.events()
    live = await upto(events, "gate")
    await handle.approve("ok", by="audit")
    live += await upto(events, "end")
    kinds = [event.type for event in live if event.type != "node"]
    assert kinds == [
        "spend",
        "tool_call",
        "tool_result",
        "text",
        "spend",
        "gate",
        "decision",
        "text",
        "spend",
        "end",
    ]
    assert live[-1].data["cost_usd"] == pytest.approx(sim.billed_usd)
    assert [e.node for e in live if (e.type, e.text) == ("node", "completed")] == ["a", "ok", "b"]
    for number, event in enumerate(live, 1):
        assert plain([each async for each in handle.events(event.id)]) == plain(live[number:])


async def test_nothing_is_kept_for_watchers_until_one_comes(swarm, sim, connection, monkeypatch):
    # The writer has a task of its own, where an error would fail no test, so its calls are counted.
    monkeypatch.setattr(streaming, "_write", write := AsyncMock())
    handle = await swarm.start_async(graph(node("a"), gate("ok", ["a"])))
    await eventually(lambda: gates_opened(connection, handle.id))
    write.assert_not_called()
    history = await connection.client.get_workflow_handle(handle.id).fetch_history()
    assert not any(b"statuses" in event.SerializeToString() for event in history.events)
    async with aclosing(handle.events()) as events:
        seen = await upto(events, "node") + await upto(events, "node")
    assert plain(seen)[-2:] == [("node", "a", "completed"), ("node", "ok", "waiting")]
    assert shown(seen) == "<a> done"


@pytest.mark.parametrize(("stream", "signals"), [(False, 1), (True, 0)])
async def test_later_watchers_add_nothing_to_history(swarm, connection, stream, signals):
    handle = await swarm.start_async(graph(gate("ok")), stream=stream)
    for _ in range(3):
        async with aclosing(handle.events()) as events:
            await upto(events, "node")
    await handle.cancel()
    history = await connection.client.get_workflow_handle(handle.id).fetch_history()
    sent = [each.workflow_execution_signaled_event_attributes for each in history.events]
    assert [each.signal_name for each in sent].count("watch") == signals


async def test_catching_up_repeats_no_text_that_a_dead_worker_left(typist, monkeypatch):
    async def slowly(handle, **options):
        async for event in fetch(handle, **options):
            await asyncio.sleep(2 * POLL_S)
            yield event

    monkeypatch.setattr(Streams, "drop", AsyncMock())
    handle = await Swarm().start_async(graph({"id": "a"}, gate("ok", ["a"])), stream=True)
    typist.type("Once.")
    async with aclosing(handle.events()) as events:
        seen = await upto(events, "text")
        typist.type(None)
        seen += await upto(events, "gate")
    fetch = WorkflowHandle.fetch_history_events
    monkeypatch.setattr(WorkflowHandle, "fetch_history_events", slowly)
    async with aclosing(handle.events(seen[-1].id)) as events:
        seen += await upto(events, "node")
    assert shown(seen) == "Once."


def test_a_finished_run_can_be_read_back_without_await(swarm):
    handle = swarm.handle(swarm.execute(graph(node("a"))).execution_id)
    assert [event.type for event in handle.events()] == ["text", "spend", "node", "end"]
    with pytest.raises(BadInput, match="not the id of an event"):
        next(handle.events("nonsense"))


@pytest.mark.slow
async def test_a_worker_killed_mid_reply_leaves_the_right_text_once(app, tmp_path, monkeypatch):
    async with typing() as typist:
        shared = {
            "TEMPORAL_ADDRESS": await asyncio.to_thread(app.cluster),
            "SMYTHE_STORE": str(tmp_path / "store"),
            "SMYTHE_DATABASE": f"sqlite:///{tmp_path}/shared.db",
        }
        app.env |= {**shared, "ANTHROPIC_BASE_URL": typist.url, "SMYTHE_HOME": str(tmp_path / "w")}
        for name, value in {**shared, "SMYTHE_HOME": str(tmp_path / "consumer")}.items():
            monkeypatch.setenv(name, value)
        worker = await asyncio.to_thread(app.worker)
        handle = await Swarm().start_async(graph({"id": "a"}), stream=True, detach=True)
        events = handle.events()
        typist.type("The first ")
        seen = await upto(events, "text")
        worker.kill()
        worker.wait()
        typist.type(False)
        await asyncio.to_thread(app.worker)
        await eventually(lambda: typist.calls == 2)
        typist.type("The second ", "try.", None)
        seen += await upto(events, "end")
    assert shown(seen) == "The second try." == seen[-1].data["output"]
