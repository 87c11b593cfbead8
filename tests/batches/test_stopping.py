"""Whatever stops a run, no batch is sent twice, and no paid call is lost or left behind."""

import asyncio
import threading

import pytest
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from smythe_temporal import BadInput
from smythe_temporal.worker import batches
from tests.batches.parts import assert_settled, items, once_each, sent
from tests.support.batches import CLAUDE, Batch
from tests.support.graphs import eventually, finish, gate, graph, resumed, until, waiting_at
from tests.support.simulator import error

pytestmark = pytest.mark.slow


async def waiting(swarm, sim, work=None, **options):
    sim.after_s = None
    handle = await swarm.start_async(work or graph(items(5)), batch=True, **options)
    await sent(handle)
    return handle


async def terminated(connection, handle):
    await connection.client.get_workflow_handle(handle.id).terminate()
    return await handle.wait()


def is_a_submission(method, path):
    return method == "POST" and path.endswith("/batches")


def test_a_kill_before_the_id_is_known_and_another_after_send_nothing_twice(
    app, sim, openai, model
):
    app.env |= openai
    sim.after_s, answer = None, threading.Event()

    async def keep_the_answer_back(batch):
        await asyncio.to_thread(answer.wait, 60)

    sim.on_created = keep_the_answer_back
    name = app.graph([items(20)])
    app.start("run", name, "--id", "r", "--batch", "--model", model)
    until(lambda: sim.batches)
    app.crash()
    answer.set()
    sim.end()
    # The second kill comes once the results are ours, and before the run has heard of them.
    deleting = threading.Event()
    sim.trouble = lambda method, path: method == "DELETE" and (deleting.set() or error(529))
    app.start("resume", "r")
    assert deleting.wait(90)
    app.crash()
    sim.trouble = lambda method, path: None
    run = app.json("resume", "r")
    assert sim.sizes == [20] and sim.counts == once_each(20) and not sim.held
    assert run["cost_usd"] == pytest.approx(sim.billed_usd) and not run["unconfirmed_usd"]


def test_a_run_whose_worker_is_dead_shows_its_batch_and_cancels_it(app, sim):
    sim.after_s, sim.made_by_cancel = None, 2
    run = app.start("run", app.graph([items(5)]), "--id", "r", "--batch")
    until(lambda: "Batch batch_0 of 5 calls" in run.log())
    app.crash()
    assert "Batch batch_0 of 5 calls" in app.ok("status", "r")
    app.ok("cancel", "r")
    state = app.json("status", "r")
    assert (state["status"], state["batches"], sim.held) == ("cancelled", [], [])
    assert state["cost_usd"] == pytest.approx(sim.billed_usd) and len(sim.calls) == 2


async def test_cancel_charges_what_was_finished_and_a_resume_sends_the_rest(swarm, sim, model):
    handle, sim.made_by_cancel = await waiting(swarm, sim, model=model), 2
    await handle.cancel()
    state = await handle.wait()
    assert state.status == "cancelled" and len(sim.calls) == 2
    assert_settled(state, sim)
    assert (await finish(swarm, graph(items(2)), model=model, reuse=handle.id)).cost_usd == 0
    sim.after_s = 0
    assert_settled(await resumed(swarm, handle.id), sim)
    assert sim.sizes == [5, 3] and sim.counts == once_each(5)


async def test_a_rejection_elsewhere_keeps_what_the_batch_had_finished(swarm, sim, every_way):
    handle, sim.made_by_cancel = await waiting(swarm, sim, graph(items(5), gate("g"))), 3
    await handle.reject("g")
    state = await handle.wait()
    assert state.status == "rejected" and len(sim.calls) == 3
    assert_settled(state, sim)
    sim.after_s, handle = 0, await swarm.reopen(handle.id)
    await waiting_at(handle, "g#2")
    await handle.approve("g#2")
    assert_settled(await handle.wait(), sim)
    assert sim.sizes == [5, 2] and sim.counts == once_each(5)


async def test_a_failed_item_stops_the_run_and_a_resume_repeats_only_that(swarm, sim):
    sim.scripts["item 0"] = {"fail": [500]}
    state = await finish(swarm, graph(items(5)), batch=True, max_concurrency=1)
    assert state.status == "failed" and "In the batch batch_0" in state.error
    assert_settled(state, sim)
    assert_settled(await resumed(swarm, state.id), sim)
    assert sim.sizes == [5] and sim.counts == once_each(5) | {"item 0": 2}


async def test_a_terminated_run_counts_its_batch_and_a_resume_collects_it(swarm, sim, connection):
    state = await terminated(connection, await waiting(swarm, sim))
    sim.end()
    assert state.cost_usd == state.unconfirmed_usd > sim.billed_usd
    assert "was left at its provider" in state.batches[0].described(state.is_open)
    assert_settled(await resumed(swarm, state.id), sim)
    assert sim.sizes == [5] and sim.counts == once_each(5)


async def test_a_reset_to_after_or_before_the_sending_goes_on_with_the_batch(
    swarm, sim, connection
):
    handle, client = await waiting(swarm, sim), connection.client
    events = (await client.get_workflow_handle(handle.id).fetch_history()).events
    names = [x.activity_task_scheduled_event_attributes.activity_type.name for x in events]
    after = events[names.index("smythe.send_batch") :]
    task = next(x for x in after if x.HasField("workflow_task_completed_event_attributes"))
    first = next(x for x in events if x.HasField("workflow_task_completed_event_attributes"))
    original = events[0].workflow_execution_started_event_attributes.original_execution_run_id
    for point in (task, first):
        request = ResetWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution={"workflow_id": handle.id, "run_id": original},
            workflow_task_finish_event_id=point.event_id,
            request_id=str(point.event_id),
        )
        polls = sim.batches[0].polls
        await client.workflow_service.reset_workflow_execution(request)
        await eventually(lambda polls=polls: sim.batches[0].polls > polls + 1)
    sim.end()
    assert_settled(await resumed(swarm, handle.id), sim)
    assert sim.sizes == [5] and sim.counts == once_each(5)


async def test_a_batch_that_cannot_be_cancelled_is_left_to_a_resume(swarm, sim):
    handle = await waiting(swarm, sim)
    sim.trouble = lambda method, path: error(401)
    await handle.cancel()
    state = await handle.wait()
    assert state.cost_usd == state.unconfirmed_usd == state.batches[0].reserved_usd
    sim.trouble, sim.after_s = lambda method, path: None, 0
    assert_settled(await resumed(swarm, handle.id), sim)
    assert sim.sizes == [5]


async def test_a_paused_run_collects_its_batch_and_sends_no_other(swarm, sim):
    later = {**items(3, "n", first=5), "depends_on": ["m"]}
    handle = await waiting(swarm, sim, graph(items(5), later))
    await handle.pause()
    sim.after_s = 0

    async def is_collected():
        return not (await handle.status()).batches

    await eventually(is_collected)
    assert_settled(await handle.status(), sim)
    assert sim.sizes == [5]
    assert_settled(await resumed(swarm, handle.id), sim)
    assert sim.sizes == [5, 3]


async def test_delete_removes_a_batch_that_was_left(swarm, sim, connection, model):
    state = await terminated(connection, await waiting(swarm, sim, model=model))
    with pytest.raises(BadInput, match="has to end before it can be deleted"):
        await swarm.delete_async(state.id)
    assert sim.held
    await swarm.delete_async(state.id)
    assert not sim.held and not sim.calls


async def test_an_error_that_hides_a_batch_is_no_reason_to_send_another(swarm, sim, model):
    async def with_lookalikes(batch):
        for number in range(3):  # others' batches of the same size, which fill a page
            requests = {f"x{number}-{n}": body for n, body in enumerate(batch.requests.values())}
            given = batch.given and {**batch.given, "metadata": None}
            sim.batches.append(Batch(f"other_{number}", requests, given, state="expired"))
        return error(500)

    sim.on_created = with_lookalikes
    state = await finish(swarm, graph(items(3)), batch=True, model=model)
    assert state.status == "completed" and sim.counts == once_each(3) and len(sim.batches) == 4
    assert not any(other.deleted for other in sim.batches[1:])


async def test_a_batch_that_may_be_anothers_is_never_cancelled(swarm, sim):
    async def fail(batch):
        return error(500)

    sim.after_s, sim.on_created = None, fail
    handle = await swarm.start_async(graph(items(3)), batch=True)
    await eventually(lambda: sim.batches)
    await handle.cancel()
    assert (await handle.wait()).unconfirmed_usd and sim.batches[0].state == "in_progress"
    sim.end()
    assert_settled(await resumed(swarm, handle.id), sim)
    assert sim.sizes == [3]


@pytest.mark.parametrize("status", [429, 529])
async def test_a_batch_that_never_arrived_is_sent_again(swarm, sim, model, status, monkeypatch):
    monkeypatch.setattr(batches, "TO_APPEAR_S", 0.1)
    refusals = [error(status)]
    sim.trouble = lambda *asked: is_a_submission(*asked) and refusals and refusals.pop()
    assert_settled(await finish(swarm, graph(items(3)), batch=True, model=model), sim)
    assert sim.sizes == [3] and not refusals


async def test_a_provider_that_takes_no_batch_stops_the_run_at_no_cost(swarm, sim, monkeypatch):
    monkeypatch.setattr(batches, "TO_APPEAR_S", 0)
    sim.trouble = lambda *asked: is_a_submission(*asked) and error(529)
    state = await finish(swarm, graph(items(3)), batch=True)
    assert (state.status, state.cost_usd, state.batches) == ("failed", 0, [])
    assert f"not taken for {CLAUDE}" in state.error and "simulated 529" in state.error


async def test_a_batch_that_somebody_has_deleted_is_charged_in_full(swarm, sim):
    handle = await waiting(swarm, sim)
    [batch] = (await handle.status()).batches
    sim.batches[0].deleted = True
    state = await handle.wait()
    assert state.status == "failed" and "has no result" in state.error
    assert state.cost_usd == state.unconfirmed_usd == batch.reserved_usd


async def test_another_workspaces_key_waits_for_the_right_one(swarm, sim, connection, monkeypatch):
    state = await terminated(connection, await waiting(swarm, sim))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-test-another")
    sim.trouble = lambda method, path: error(404)
    handle = await type(swarm)().reopen(state.id)

    async def says_why():
        return "This key does not see it" in ((await handle.status()).stalled or "")

    await eventually(says_why)
    assert sim.sizes == [5] and not sim.calls


async def test_results_are_not_held_up_by_a_copy_that_cannot_be_deleted(swarm, sim):
    sim.trouble = lambda method, path: method == "DELETE" and error(403)
    state = await finish(swarm, graph(items(3)), batch=True)
    assert state.status == "completed" and float(state.cost_usd) == pytest.approx(sim.billed_usd)
    assert "still at its provider" in state.batches[0].described(state.is_open)
    with pytest.raises(BadInput, match="could not be deleted"):
        await swarm.delete_async(state.id)
    sim.trouble = lambda method, path: None
    await swarm.delete_async(state.id)
    assert not sim.held
