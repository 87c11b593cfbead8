"""A call that Temporal loses is not made again, and a call that was never sent costs nothing."""

import asyncio
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from smythe_temporal import Swarm
from smythe_temporal.client.results import executions_of
from smythe_temporal.client.status import describe
from smythe_temporal.nodes.activity import activities as own_activity
from smythe_temporal.nodes.activity.spec import ActivityStep
from smythe_temporal.runtime import catalogue
from smythe_temporal.runtime.presence import HomePresence
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.steps import WORKER_LOST
from smythe_temporal.worker import model_call, receipts
from smythe_temporal.worker.call import Call
from tests.support.graphs import eventually, finish, gate, graph, node, resumed, until, waiting_at


def call(id, **keys):
    return {"id": id, "kind": "activity", "activity": id, **keys}


async def pending(connection, run_id):
    return (await describe(connection, run_id)).raw_description.pending_activities


async def lose(connection, run_id):
    """Temporal gives up the step in flight, as after a missed heartbeat."""
    (lost,) = await pending(connection, run_id)
    handle = connection.client.get_async_activity_handle(
        workflow_id=run_id, run_id=None, activity_id=lost.activity_id
    )
    await handle.fail(ApplicationError("Gone.", type=WORKER_LOST))


async def recovering(connection, run_id):
    return any("recover" in each.activity_type.name for each in await pending(connection, run_id))


async def cost_in_history(connection, run_id):
    journal = (await executions_of(connection, run_id))[-1].settled().journal
    return journal.cost_usd, journal.unconfirmed_usd


async def test_a_lost_call_is_waited_for_and_charged_what_it_cost(
    swarm, sim, connection, run_id, every_way
):
    handle = await swarm.start_async(graph(node("a", sim={"hold": 0}), node("b", ["a"])), id=run_id)
    await eventually(lambda: sim.calls)
    await lose(connection, run_id)
    await eventually(lambda: recovering(connection, run_id))
    sim.release()
    result = await handle.result()
    assert sim.counts == {"a": 1, "b": 1} and "<a> done" in sim.of("b")[0].prompt
    state = await handle.status()
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd) and state.unconfirmed_usd == 0
    assert await cost_in_history(connection, run_id) == (state.cost_usd, 0)
    journal = (await executions_of(connection, run_id))[-1].carry.journal
    assert list(journal.cost_by_model.values()) == [state.cost_usd]
    steps = [span for span in result.trace if span.kind == "step"]
    assert [(span.name, span.status) for span in steps] == [("model", "ok")] * 2
    assert sum(span.cost_usd for span in steps) == pytest.approx(sim.billed_usd)
    await finish(swarm, graph(node("a", sim={"hold": 0})), reuse=run_id)
    assert sim.counts["a"] == 1


@pytest.mark.slow
async def test_another_worker_waits_for_it_even_while_its_own_is_blocked(connection, tmp_path):
    values = connection.store.of("listed")
    first, second = (receipts.Receipts(HomePresence(tmp_path / home)) for home in "ab")
    environment = ActivityEnvironment(connection.client)
    assert await environment.run(first.begin, values, "name")

    async def recover():
        return await environment.run(second.recover, values, "name")

    with ThreadPoolExecutor() as elsewhere:
        found = elsewhere.submit(asyncio.run, recover())
        time.sleep(receipts.SILENCE_S + 2)
        assert not found.done()
        first.close()
        assert await asyncio.wrap_future(found) == Outcome.cut_off()


async def test_a_watcher_gets_the_text_of_a_lost_call(swarm, sim, connection, run_id):
    handle = await swarm.start_async(graph(node("a", sim={"hold": 0})), id=run_id)
    await eventually(lambda: sim.calls)
    await lose(connection, run_id)
    sim.release()
    texts = [event.text async for event in handle.events() if event.type == "text"]
    assert (texts, len(sim.calls)) == (["<a> done"], 1)


async def test_a_lost_side_effect_that_ends_well_opens_no_gate(home, connection, run_id):
    effects, go = [], asyncio.Event()

    async def pay():
        effects.append("paid")
        await go.wait()
        return "receipt 7"

    handle = await Swarm(activities=[pay]).start_async(graph(call("pay")), id=run_id)
    await eventually(lambda: effects)
    await lose(connection, run_id)
    await asyncio.sleep(2.5)  # its worker hears of that with the next heartbeat
    go.set()
    state = await asyncio.wait_for(handle.wait(), 30)
    assert (state.output, effects, state.decisions) == ("receipt 7", ["paid"], [])


async def test_a_step_that_was_given_up_is_free_and_not_sent_late(
    swarm, sim, connection, run_id, monkeypatch
):
    """As when a frozen worker wakes with a task that another has done meanwhile."""
    done_elsewhere, woke = asyncio.Event(), []

    async def frozen_the_first_time(call, step):
        if not woke:
            woke.append(asyncio.current_task())
            await done_elsewhere.wait()

    monkeypatch.setattr(Call, "beating", lambda call: nullcontext())
    monkeypatch.setattr(model_call, "earlier_run", frozen_the_first_time)
    handle = await swarm.start_async(graph(node("a"), gate("ok", ["a"])), id=run_id)
    await eventually(lambda: woke)
    await lose(connection, run_id)
    await waiting_at(handle, "ok")
    done_elsewhere.set()
    await asyncio.wait(woke)
    await handle.approve("ok")
    state = await handle.wait()
    assert sim.counts == {"a": 1} and float(state.cost_usd) == pytest.approx(sim.billed_usd)


async def test_a_side_effect_that_never_began_opens_no_gate(home, connection, run_id, monkeypatch):
    effects, run = [], own_activity.run

    async def lost_the_first_time(call: Call, step: ActivityStep):
        if not effects:
            effects.append("lost")
            await lose(connection, run_id)
            await asyncio.Event().wait()
        return await run(call, step)

    def pay():
        effects.append("paid")

    steps = [lost_the_first_time if each is run else each for each in catalogue.STEPS]
    monkeypatch.setattr(catalogue, "STEPS", steps)
    state = await finish(Swarm(activities=[pay]), graph(call("pay")), id=run_id)
    assert (state.status, effects, state.decisions) == ("completed", ["lost", "paid"], [])


async def test_a_reply_that_came_as_the_run_was_terminated_serves_its_resume(
    swarm, sim, connection, run_id, monkeypatch
):
    monkeypatch.setattr(Call, "beating", lambda call: nullcontext())
    handle = await swarm.start_async(graph(node("a", sim={"hold": 0})), id=run_id)
    await eventually(lambda: sim.calls)
    await connection.client.get_workflow_handle(run_id).terminate()
    sim.release()
    assert (await handle.wait()).unconfirmed_usd > 0
    state = await resumed(swarm, run_id)
    assert (state.output, len(sim.calls), state.unconfirmed_usd) == ("<a> done", 1, 0)
    assert float(state.nodes[0].cost_usd) == pytest.approx(sim.billed_usd)


async def test_cancelling_charges_only_the_calls_that_may_have_been_billed(
    swarm, sim, connection, run_id
):
    refused = [node(id, sim={"fail": [429], "retry_after": 60}) for id in "ab"]
    handle = await swarm.start_async(graph(*refused, node("sent", sim={"hold": 0})), id=run_id)
    await eventually(lambda: len(sim.calls) == 3)
    state = await handle.cancel()
    assert [each.id for each in state.nodes if each.cost_usd] == ["sent"]
    assert await cost_in_history(connection, run_id) == (state.cost_usd, state.cost_usd)
    sim.release()
    after = await resumed(swarm, run_id)
    assert (after.status, after.unconfirmed_usd) == ("completed", state.cost_usd)


async def test_a_reply_that_comes_just_after_a_cancel_is_charged_once(
    swarm, sim, connection, run_id
):
    work = graph(*(node(id, sim={"hold": 0}) for id in "abc"), node("z", ["a", "b", "c"]))
    handle = await swarm.start_async(work, id=run_id)
    await eventually(lambda: len(sim.calls) == 3)
    cancelling = asyncio.create_task(handle.cancel())
    async for event in connection.client.get_workflow_handle(run_id).fetch_history_events(
        wait_new_event=True
    ):
        if event.HasField("activity_task_cancel_requested_event_attributes"):
            break
    sim.release()
    state = await cancelling
    assert await cost_in_history(connection, run_id) == (state.cost_usd, state.unconfirmed_usd)
    after = await resumed(swarm, run_id)
    assert float(after.cost_usd - after.unconfirmed_usd) <= sim.billed_usd + 1e-9


async def test_a_result_that_the_sdk_cannot_hand_in_is_not_made_again(home, monkeypatch):
    effects, failures = [], [RuntimeError("no room for it")]
    encode = DataConverter.encode

    async def failing_once(converter, values):
        if failures and any(isinstance(each, Outcome) for each in values):
            raise failures.pop()
        return await encode(converter, values)

    def pay():
        effects.append("paid")
        return "done"

    monkeypatch.setattr(DataConverter, "encode", failing_once)
    state = await finish(Swarm(activities=[pay]), graph(call("pay")))
    assert (state.output, effects, failures) == ("done", ["paid"], [])


@pytest.mark.slow
async def test_an_async_activity_that_blocks_costs_other_runs_nothing(swarm, sim, caplog):
    async def block():
        time.sleep(13)
        return "woke"

    swarm = Swarm(activities=[block], task_queue=swarm.task_queue)
    async with swarm.worker():
        other = await swarm.start_async(
            graph(node("a", sim={"sleep": 4}, timeout_s=10)), detach=True
        )
        await eventually(lambda: sim.calls)
        assert (await finish(swarm, graph(call("block")), detach=True)).output == "woke"
        state = await other.wait()
    assert (state.output, len(sim.calls), state.unconfirmed_usd) == ("<a> done", 1, 0)
    assert "stood still" in caplog.text


@pytest.mark.slow
def test_calls_outlast_a_frozen_server(app, sim):
    work = app.graph([node("short", sim={"sleep": 3}), node("long", sim={"hold": 0})])
    running = app.start("run", work, "--id", "r")
    until(lambda: len(sim.calls) == 2)
    (server,) = app.servers()
    server.send_signal(signal.SIGSTOP)
    time.sleep(13)
    server.send_signal(signal.SIGCONT)
    time.sleep(4)
    sim.release()
    assert running.wait(90) == 0 and len(sim.calls) == 2
    assert app.json("status", "r")["cost_usd"] == pytest.approx(sim.billed_usd)
