"""On the server that commands start by themselves, a client without the home gains nothing.

Each test has a stock client try something on a server and a run of the test's own.
"""

import asyncio
import base64
import json
import os

import pytest
from google.protobuf.json_format import MessageToJson, Parse
from temporalio.api.common.v1 import Payload, Payloads, WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RawValue
from temporalio.converter import WorkflowSerializationContext
from temporalio.exceptions import ApplicationError

from smythe_temporal import BadInput, Swarm
from smythe_temporal.client.erasing import Eraser
from smythe_temporal.client.status import state_of
from smythe_temporal.runtime import embedded
from smythe_temporal.runtime.connection import connect
from smythe_temporal.runtime.screening import OUTSIDER
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.storage.keys import HEADER
from smythe_temporal.web.codec import decode_payloads
from tests.support.graphs import eventually, finish, gate, graph, node, resumed, waiting_at
from tests.support.product import kill_all_in

APPROVAL = {"gate": "signoff", "decision": "approve", "by": "cfo"}
GATED = graph(node("a"), gate("signoff", ["a"]), node("send", ["signoff"]))


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    """As the other tests' is, but no `server` command stands."""
    home = tmp_path_factory.mktemp("sealed")
    (home / "server").mkdir()
    lease = embedded.join(home / "server")
    yield home
    kill_all_in(home)
    lease.release()


@pytest.fixture
async def stock(connection):
    return await Client.connect(connection.client.service_client.config.target_host)


@pytest.fixture
async def theirs(stock, run_id):
    return stock.get_workflow_handle(run_id)


@pytest.fixture
def standing(home):
    """Stands, as `server` does, until what it returns is released."""
    leases = []

    def stand():
        leases.append(embedded.join(home / "server"))
        leases[-1].stand()
        return leases[-1]

    yield stand
    for lease in leases:
        lease.release()


async def events(handle, kind):
    name = f"{kind}_event_attributes"
    return [getattr(e, name) async for e in handle.fetch_history_events() if e.HasField(name)]


async def ignoring(handle, count):
    async def judged():
        state = await waiting_at(handle, "signoff")
        return len(state.ignored_decisions) == count and state

    return await eventually(judged)


async def refused(handle):
    with pytest.raises(WorkflowFailureError):
        await asyncio.wait_for(handle.result(), 60)


@pytest.mark.slow
async def test_temporal_holds_nothing_readable(home, stock, theirs, run_id, continuing):
    def file_it(text: str) -> str:
        raise ValueError(f"No cabinet for {text}")

    work = graph(
        node("Heron-memo", sim={"say": "Heron is sound", "sleep": 1.2}),
        gate("Heron-gate", ["Heron-memo"], label="Buy Heron?", timeout_s=600),
        {"id": "f", "kind": "activity", "activity": "file_it", "args": ["Heron"]}
        | {"depends_on": ["Heron-gate"]},
        goal="Assess Heron",
    )
    handle = await Swarm(activities=[file_it]).start_async(work, id=run_id, tenant="Heron")
    await waiting_at(handle, "Heron-gate")
    answer = await theirs.query("status", result_type=RawValue)
    await handle.approve("Heron-gate", by="Heron's counsel", comment="Heron is fine")
    assert "No cabinet for Heron" in (await handle.wait()).error
    seen = [answer.payload, (await theirs.describe()).raw_description]
    async for run in stock.list_workflows(f"WorkflowId = '{run_id}'"):
        history = await stock.get_workflow_handle(run_id, run_id=run.run_id).fetch_history()
        seen += [run.raw_info, *history.events]
    assert len(seen) > 30
    assert not [each for each in seen if b"Heron" in each.SerializeToString()]
    assert not [file for file in (home / "server").iterdir() if b"Heron" in file.read_bytes()]


async def test_no_signal_counts_or_wedges_the_run(swarm, sim, theirs, run_id):
    handle = await swarm.start_async(GATED, id=run_id, max_budget_usd=1)
    await waiting_at(handle, "signoff")
    vote, plain = json.dumps(APPROVAL).encode(), {"encoding": b"json/plain"}
    forged = [
        Payload(metadata=plain, data=vote),
        Payload(metadata=plain | {"smythe-stamp": b"start:0: signal 0"}, data=vote),
        Payload(metadata=plain | {"smythe": b"smythe/ref.v1"}, data=b'{"ref":"%064d"}' % 1),
        Payload(metadata=plain | {"smythe-error": b"StoreError"}, data=vote),
        Payload(metadata={"encoding": b"binary/smythe-encrypted"}, data=HEADER + bytes(60)),
        Payload(metadata={"encoding": b"json/external-storage-reference"}, data=b"{}"),
        Payload(metadata=plain | {"__temporal_external_storage_reference": b"true"}, data=vote),
    ]
    await theirs.signal("set_budget", "1000")
    for payload in forged:
        await theirs.signal("decide", RawValue(payload))

    async def judged():
        state = await waiting_at(handle, "signoff")
        return len(state.ignored_decisions) >= len(forged) and state

    state = await eventually(judged)
    assert OUTSIDER in state.ignored_decisions[-1].received
    assert (state.budget_usd, state.decisions, sim.of("send")) == (1, [], [])
    await handle.approve("signoff", by="ann")
    assert [each.by for each in (await handle.wait()).decisions] == ["ann"]


async def test_only_its_owner_sends_it_an_event_or_pauses_it(swarm, theirs, run_id):
    work = graph(gate("signoff"), {"id": "w", "kind": "wait", "event": "paid"})
    handle = await swarm.start_async(work, id=run_id)
    await waiting_at(handle, "signoff")
    await theirs.signal("pause")
    await theirs.signal("send", {"event": "paid"})
    state = await ignoring(handle, 2)
    assert (state.status, len(state.waits)) == ("waiting", 1)
    await handle.pause()
    await theirs.signal("resume")
    assert (await ignoring(handle, 3)).status == "paused"
    assert (await handle.send("paid")).waits == []


async def test_a_signal_counts_once_and_in_one_execution(swarm, connection, theirs, run_id):
    handle = await swarm.start_async(GATED, id=run_id, max_budget_usd=1)
    await waiting_at(handle, "signoff")
    for budget in ("1000", "2"):
        await connection.client.get_workflow_handle(run_id).signal("set_budget", budget)
        await waiting_at(handle, "signoff")
    sent = await events(theirs, "workflow_execution_signaled")
    raised = next(each for each in sent if each.signal_name == "set_budget").input.payloads[0]
    for _ in range(2):
        await theirs.signal("set_budget", RawValue(raised))
        assert (await waiting_at(handle, "signoff")).budget_usd == 2
        await theirs.signal("decide", APPROVAL)
        await theirs.terminate()
        await handle.wait()
        handle = await swarm.reopen(run_id, None)
        assert (await waiting_at(handle, "signoff")).budget_usd == 2


@pytest.mark.parametrize("how", ["plain", "copied", "empty"])
async def test_a_forged_result_is_not_taken(swarm, sim, connection, stock, theirs, run_id, how):
    work = graph(node("a"), node("b", ["a"], sim={"hold": 0}))
    handle = await swarm.start_async(work, id=run_id)
    await eventually(lambda: sim.of("b"))
    [step] = (await theirs.describe()).raw_description.pending_activities
    copied = (await events(theirs, "activity_task_completed"))[-1].result.payloads[0]
    result = {"plain": [{"status": "ok", "result": {"text": "Buy"}}], "copied": [RawValue(copied)]}
    pending = stock.get_async_activity_handle(
        workflow_id=run_id, run_id=None, activity_id=step.activity_id
    )
    await pending.complete(*result.get(how, []))
    sim.release()
    assert (await asyncio.wait_for(handle.wait(), 60)).output == "<b> done"
    ours = connection.client.get_workflow_handle(run_id)
    assert [len(await events(each, "activity_task_failed")) for each in (theirs, ours)] == [0, 1]


async def test_a_payment_that_is_failed_from_outside_is_not_made_again(home, stock, theirs, run_id):
    paid, cleared = [], asyncio.Event()

    async def pay() -> str:
        paid.append(1)
        await cleared.wait()
        return "paid"

    work = graph({"id": "pay", "kind": "activity", "activity": "pay"})
    handle = await Swarm(activities=[pay]).start_async(work, id=run_id)
    await eventually(lambda: paid)
    [step] = (await theirs.describe()).raw_description.pending_activities
    pending = stock.get_async_activity_handle(
        workflow_id=run_id, run_id=None, activity_id=step.activity_id
    )
    await pending.heartbeat("not a pulse")
    await pending.fail(ApplicationError("Try again", type="NotSent"))

    async def settled():
        return len(paid) > 1 or await events(theirs, "activity_task_failed")

    await eventually(settled)
    cleared.set()
    await handle.cancel()
    assert paid == [1]


async def test_a_worker_takes_no_strangers_run(swarm, sim, stock, run_id):
    request = {"graph": {"nodes": [node("a")]}}
    async with swarm.worker():
        started = await stock.start_workflow(
            "SmytheRun", request, id=run_id, task_queue=swarm.task_queue
        )
        with pytest.raises(WorkflowFailureError) as failure:
            await asyncio.wait_for(started.result(), 60)
        assert "smythe-temporal server" in str(failure.value.cause.cause)
        with pytest.raises(BadInput, match=OUTSIDER):
            await resumed(swarm, run_id)
    assert sim.calls == []


@pytest.mark.parametrize("how", ["started again", "reset"])
async def test_a_cancelled_run_cannot_be_revived(swarm, sim, stock, theirs, run_id, how):
    async with swarm.worker():
        work = graph(node("a", sim={"hold": 0}), node("b", ["a"]))
        handle = await swarm.start_async(work, id=run_id, detach=True)
        await eventually(lambda: sim.calls)
        await handle.cancel()
        sim.release()
        if how == "reset":
            await reset(stock, run_id)
        else:
            [start] = await events(theirs, "workflow_execution_started")
            copy = RawValue(start.input.payloads[0])
            await stock.start_workflow("SmytheRun", copy, id=run_id, task_queue=swarm.task_queue)
        await refused(theirs)
    assert sim.counts == {"a": 1}
    state = await handle.status()
    assert (state.status, len(state.nodes), state.cost_usd > 0) == ("cancelled", 2, True)


async def reset(stock, run_id):
    request = ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution=WorkflowExecution(workflow_id=run_id),
        workflow_task_finish_event_id=4,
        request_id=run_id,
    )
    await stock.workflow_service.reset_workflow_execution(request)


async def test_a_plain_run_outlives_the_standing_server_but_not_its_own_end(
    swarm, sim, stock, theirs, standing, run_id
):
    lease = standing()
    handle = await swarm.start_async(GATED, id=run_id, detach=True)
    lease.release()
    async with swarm.worker():
        await waiting_at(handle, "signoff")
        await theirs.signal("decide", APPROVAL)
        assert (await theirs.result())["output"] == "<send> done"
        await reset(stock, run_id)
        await refused(theirs)
    assert sim.counts == {"a": 1, "send": 1}


async def test_a_run_stays_sealed_when_a_server_stands(swarm, sim, stock, theirs, standing, run_id):
    async with swarm.worker():
        handle = await swarm.start_async(GATED, id=run_id, detach=True)
        await waiting_at(handle, "signoff")
        standing()
        await theirs.terminate()
        handle = await swarm.reopen(run_id, None, detach=True)
        await waiting_at(handle, "signoff")
        await theirs.signal("decide", APPROVAL)
        await ignoring(handle, 1)
        await theirs.terminate()
        request = {"graph": {"nodes": [node("send")]}}
        await stock.start_workflow("SmytheRun", request, id=run_id, task_queue=swarm.task_queue)
        await refused(theirs)
    assert sim.counts == {"a": 1}


@pytest.mark.slow
async def test_an_id_that_is_used_again_gets_another_key(
    swarm, connection, theirs, standing, run_id
):
    async with swarm.worker():
        await finish(swarm, graph(node("a")), id=run_id, detach=True)
        [start] = await events(theirs, "workflow_execution_started")
        await Eraser(connection).delete(run_id)
        assert (await finish(swarm, graph(node("b")), id=run_id, detach=True)).output == "<b> done"
        assert (await connection.seals.load(run_id)).unwrap(start.input.payloads[0]) is None
        await Eraser(connection).delete(run_id)
        standing()
        await finish(swarm, graph(node("c")), id=run_id, detach=True)
        assert (await theirs.result())["output"] == "<c> done"


async def test_the_encryption_key_covers_a_runs_own(home, monkeypatch, run_id):
    monkeypatch.setenv("SMYTHE_ENCRYPTION_KEY", base64.b64encode(os.urandom(32)).decode())
    assert (await finish(Swarm(), graph(node("a")), id=run_id)).status == "completed"
    monkeypatch.delenv("SMYTHE_ENCRYPTION_KEY")
    async with connect(Settings.from_environment()) as keyless:
        with pytest.raises(MissingKey, match="SMYTHE_ENCRYPTION_KEY is not set"):
            await state_of(keyless, run_id)


async def test_a_client_takes_no_plain_result_for_a_sealed_runs(swarm, connection, run_id):
    state = await finish(swarm, graph(node("a")), id=run_id)
    converter = connection.client.data_converter
    plain = converter.payload_converter.to_payloads([state])
    own = converter.with_context(WorkflowSerializationContext("default", run_id))
    assert await own.decode(plain) == [OUTSIDER]


async def test_another_store_is_named(swarm, monkeypatch, tmp_path, run_id):
    await finish(swarm, graph(node("a")), id=run_id)
    monkeypatch.setenv("SMYTHE_STORE", str(tmp_path))
    async with connect(Settings.from_environment()) as elsewhere:
        with pytest.raises(MissingKey, match="Set SMYTHE_STORE"):
            await state_of(elsewhere, run_id)


async def test_the_codec_endpoint_reads_a_sealed_run(swarm, connection, theirs, run_id):
    async def may_read(_):
        return True

    await finish(swarm, graph(node("a"), goal="Assess Heron"), id=run_id)
    [start] = await events(theirs, "workflow_execution_started")
    answer = await decode_payloads(connection.store, MessageToJson(start.input), may_read)
    assert b"Assess Heron" in Parse(answer, Payloads()).payloads[0].data
