"""Which calls share a batch, and what their nodes make of the results."""

import asyncio
import json

import pytest

from smythe_temporal import Swarm
from smythe_temporal.client.status import describe
from smythe_temporal.client.transcript import transcript_of
from smythe_temporal.engine import batches
from tests.batches.parts import assert_settled, items, once_each, sent
from tests.support.abstracter import abstracter, grid, table_map, write
from tests.support.batches import CLAUDE, GPT
from tests.support.graphs import eventually, finish, graph, node, resumed, statuses
from tests.support.simulator import error


async def test_a_map_is_one_batch_at_half_price_and_a_lone_call_is_live(swarm, sim, every_way):
    work = graph(items(5), node("sum", ["m"]))
    state = await finish(swarm, work, batch=True, max_concurrency=2)
    assert state.status == "completed" and sim.sizes == [5]
    assert sim.counts == once_each(5) | {"sum": 1} and len(sim.batched) == 5
    assert [x.output for x in state.nodes if "/" in x.id] == [f"<item {n}> done" for n in range(5)]
    assert_settled(state, sim)


async def test_openai_is_sent_a_file_and_a_reply_may_hold_any_line_break(swarm, sim):
    sim.scripts["item 1"] = {"say": "one\u2028two\x85three"}
    state = await finish(swarm, graph(items(3)), batch=True, model=GPT)
    assert sim.sizes == [3] and "one\u2028two\x85three" in [x.output for x in state.nodes]
    assert state.cost_by_model == {GPT: state.cost_usd}
    assert_settled(state, sim)


async def test_a_node_may_ask_for_a_batch_or_refuse_one(swarm, sim):
    state = await finish(swarm, graph(node("a", batch=True), node("b"), node("c")))
    assert [call.id for call in sim.batched] == ["a"] and state.status == "completed"
    await finish(swarm, graph(node("d", batch=False), node("e"), node("f")), batch=True)
    assert [call.id for call in sim.batched] == ["a", "e", "f"]


@pytest.mark.slow
async def test_a_tool_loop_stays_live_unless_its_node_asks(home, sim):
    def look() -> str:
        """Looks."""
        return "seen"

    loop = {"sim": {"tools": [["look", {}]]}, "agent": {"tools": ["look"]}}
    work = graph(node("a", **loop), node("b", **loop), node("c", batch=True, **loop))
    state = await finish(Swarm(tools=[look]), work, batch=True)
    assert [call.id for call in sim.batched] == ["c", "c"] and sim.counts == dict.fromkeys("abc", 2)
    assert "seen" in sim.batched[1].prompt
    assert_settled(state, sim)


@pytest.mark.slow
async def test_items_that_hold_nodes_are_all_opened_for_each_stage(swarm, sim):
    first = {"id": "a", "label": "Do ${item}", "when": "1 < 2"}
    then = {"id": "b", "label": "Then ${item}", "depends_on": ["a"]}
    work = {**items(12), "each": {"kind": "subgraph", "nodes": [first, then]}}
    state = await finish(swarm, graph(work), batch=True, max_concurrency=3)
    assert sim.sizes == [12, 12] and state.status == "completed"


@pytest.mark.slow
async def test_no_item_goes_ahead_to_warm_the_cache(swarm, sim):
    await finish(swarm, graph(items(4, label="Rules. " * 1000 + "${item}")), batch=True)
    assert sim.sizes == [4]


@pytest.mark.slow
async def test_batches_go_side_by_side_by_model_and_size(swarm, sim, monkeypatch):
    monkeypatch.setattr(batches, "MAX_CALLS", 4)
    sim.after_s = None
    work = graph(items(7), items(2, "n", first=7, model=GPT))
    handle = await swarm.start_async(work, batch=True)
    await sent(handle, 3)
    sim.end()
    assert_settled(await handle.wait(), sim)
    assert sorted(sim.sizes) == [2, 3, 4] and sim.counts == once_each(9)


@pytest.mark.slow
async def test_a_slow_live_call_does_not_hold_a_batch_back(swarm, sim, monkeypatch):
    monkeypatch.setattr(batches, "LINGER", batches.LINGER / 20)
    work = graph(node("slow", sim={"hold": 0}, batch=False), items(3))
    handle = await swarm.start_async(work, batch=True)
    await eventually(lambda: len(sim.batched) == 3)
    sim.release()
    assert_settled(await handle.wait(), sim)


@pytest.mark.slow
async def test_status_names_the_batch_and_polling_adds_no_history(swarm, sim, connection):
    sim.after_s = None
    handle = await swarm.start_async(graph(items(3)), batch=True)
    await sent(handle)
    await eventually(lambda: sim.batches[0].polls)
    events = (await describe(connection, handle.id)).history_length
    await eventually(lambda: sim.batches[0].polls >= 3)
    assert (await describe(connection, handle.id)).history_length == events
    state = await handle.status()
    [batch] = state.batches
    assert batch.described().startswith(f"Batch batch_0 of 3 calls to {CLAUDE}, sent 0 min ago")
    assert (state.stalled, set(statuses(state).values())) == (None, {"running"})
    assert state.reserved_usd == batch.reserved_usd > 0 == state.cost_usd
    sim.trouble = lambda method, path: error(401, message="invalid x-api-key")

    async def says_why():
        return "invalid x-api-key" in ((await handle.status()).stalled or "")

    await eventually(says_why)
    sim.trouble = lambda method, path: None
    sim.end()
    assert_settled(await handle.wait(), sim)


@pytest.mark.slow
async def test_the_budget_holds_and_what_did_not_fit_follows(swarm, sim):
    sim.after_s = None
    sim.scripts = {f"item {n}": {"full": True} for n in range(10)}
    handle = await swarm.start_async(graph(items(10)), batch=True, max_budget_usd="0.02")
    [batch] = (await sent(handle)).batches
    assert batch.calls + batch.held_back == 10 > batch.calls > 1
    assert "did not fit the budget" in batch.described()
    sim.after_s = 0
    state = await handle.wait()
    assert state.status == "over_budget" and 0.015 < sim.billed_usd <= 0.02 and sim.sizes[1:]
    assert_settled(state, sim)
    assert_settled(await resumed(swarm, handle.id, 1), sim)
    assert sim.counts == once_each(10) and len(sim.batched) == 10


@pytest.mark.slow
async def test_a_higher_budget_sends_at_once_what_did_not_fit(swarm, sim):
    sim.after_s = None
    handle = await swarm.start_async(graph(items(10)), batch=True, max_budget_usd="0.02")
    await sent(handle)
    await swarm.reopen(handle.id, 1)
    state = await sent(handle, 2)
    assert sum(sim.sizes) == 10 and not any(batch.held_back for batch in state.batches)
    sim.end()
    assert_settled(await handle.wait(), sim)


@pytest.mark.slow
async def test_a_live_call_waits_for_the_money_that_a_batch_holds(swarm, sim):
    sim.after_s = None
    timer = {"id": "w", "kind": "wait", "event": "go"}
    work = graph(items(5), timer, node("live", ["w"], max_tokens=2000))
    handle = await swarm.start_async(work, batch=True, max_budget_usd="0.02")
    await sent(handle)
    await handle.send("go")
    await asyncio.sleep(1)
    assert not sim.calls and (await handle.status()).is_open
    sim.end()
    assert (await handle.wait()).status == "completed"


@pytest.mark.slow
async def test_failed_and_expired_items_go_on_under_their_policy(swarm, sim, model):
    sim.after_s = None
    sim.scripts = {"item 0": {"fail": [529]}, "item 1": {"fail": [400]}}
    work = graph(items(6, failure_policy="skip", max_retries=1))
    handle = await swarm.start_async(work, batch=True, model=model)
    await sent(handle)
    sim.end(made=4)
    sim.after_s = 0
    state = await handle.wait()
    assert sim.sizes == [6, 3] and sim.counts == once_each(6) | {"item 0": 2}
    assert [gap.node for gap in state.gaps] == [state.nodes[2].id]
    assert "simulated 400" in state.gaps[0].reason
    assert_settled(state, sim)


@pytest.mark.slow
async def test_a_setting_that_is_refused_is_left_out_of_the_next_batch(swarm, sim):
    refusal = error(400, message="temperature is not supported")
    sim.intercept = lambda request: refusal if "temperature" in request else None
    state = await finish(swarm, graph(items(3, temperature=0.5)), batch=True)
    assert state.status == "completed" and sim.sizes == [3, 3]
    assert_settled(state, sim)


@pytest.mark.slow
async def test_quotes_are_mended_in_one_more_batch(swarm, sim, tmp_path):
    def answers(cap):
        return json.dumps({"cap": {"quote": f'[X.txt: "The cap is {cap}."]', "value": cap}})

    replies = {x: {"say": [answers(9).replace("X", x), answers(5).replace("X", x)]} for x in "ab"}
    abstracter(sim, **replies)
    docs = write(tmp_path, {f"{x}.txt": f"Of {x}. The cap is 5." for x in "abc"})
    handle = await swarm.start_async(graph(table_map("cap")), docs=docs, batch=True)
    assert_settled(await handle.wait(), sim)
    assert sim.sizes == [3, 2] and len(sim.calls) == 5
    assert [cells[0][1] for cells in grid(await handle.table()).values()] == [5, 5, 5]


@pytest.mark.slow
async def test_reuse_forks_and_transcripts_see_ordinary_model_steps(swarm, sim, connection):
    old = await finish(swarm, graph(items(3)), batch=True)
    [call] = await transcript_of(connection, old, old.nodes[1].id)
    assert (call.name, call.status, call.reply.text) == (CLAUDE, "ok", "<item 0> done")
    assert "Do item 0" in call.messages[0].text and call.cost_usd == old.nodes[1].cost_usd > 0
    new = await finish(swarm, graph(items(5)), batch=True, reuse=old.id)
    assert sim.sizes == [3, 2] and (new.reuse.replies, new.reuse.saved_usd) == (3, old.cost_usd)
    assert (await finish(swarm, graph(items(5)), reuse=new.id)).cost_usd == 0
    await (await swarm.fork_async(old.id, "m")).wait()
    assert sim.sizes == [3, 2, 3]


async def test_an_address_with_no_batch_api_is_called_live(swarm, sim):
    sim.trouble = lambda method, path: error(404) if "batches" in path else None
    state = await finish(swarm, graph(items(3)), batch=True)
    assert state.status == "completed" and sim.counts == once_each(3) and not sim.batched


@pytest.mark.slow
async def test_a_queue_that_is_too_short_is_fed_in_parts(swarm, sim):
    sim.queue_room = 3
    state = await finish(swarm, graph(items(8)), batch=True, model=GPT)
    assert sim.counts == once_each(8) and len(sim.batched) == 8
    assert_settled(state, sim)


@pytest.mark.slow
async def test_an_empty_account_stops_the_run_or_falls_back(swarm, sim):
    broke = error(400, message="Your credit balance is too low to access the Anthropic API.")
    sim.trouble = lambda *asked: broke if asked == ("POST", "/v1/messages/batches") else None
    state = await finish(swarm, graph(items(3, failure_policy="skip")), batch=True)
    assert (state.status, state.cost_usd) == ("failed", 0) and "credit balance" in state.error
    state = await finish(swarm, graph(items(3, fallback_models=[GPT])), batch=True)
    assert state.cost_by_model == {GPT: state.cost_usd} and sim.sizes == [3]


async def test_an_estimate_has_both_prices_and_names_what_stays_live(swarm):
    alone, both = graph(node("a")), graph(items(50))
    estimate = await swarm.estimate_async(both)
    assert estimate.batch_cost_usd == estimate.estimated_cost_usd / 2
    assert any(line.startswith("With --batch: about $") for line in estimate.lines())
    estimate = await swarm.estimate_async(alone)
    assert estimate.batch_cost_usd == estimate.estimated_cost_usd
    estimate = await swarm.estimate_async(both, model="gemini:gemini-2.5-flash")
    assert estimate.batch_cost_usd == estimate.estimated_cost_usd
    assert estimate.live_models == ["gemini:gemini-2.5-flash"]
    assert any("its calls stay live" in line for line in estimate.lines())
