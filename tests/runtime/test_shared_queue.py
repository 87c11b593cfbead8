"""Stock clients submit plain JSON, and workers come and go."""

import asyncio
import time

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RawValue

from smythe_temporal import BadInput, Swarm
from smythe_temporal.client import erasing
from smythe_temporal.client.handle import AsyncRunHandle
from smythe_temporal.client.status import state_of
from smythe_temporal.runtime.connection import connect
from tests.client.erasing.traces import expire
from tests.support.graphs import finish, gate, graph, node, resumed, until, waiting_at
from tests.support.simulator import MODEL

BROKEN_JSON = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"{"))
DEEP_JSON = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"[" * 5000 + b"]" * 5000))
FOREIGN = RawValue(Payload(metadata={"encoding": b"binary/other"}, data=b"\xff"))


@pytest.fixture
async def submit(swarm, connection):
    """Starts a run from a client that has none of our converters."""
    stock = await Client.connect(connection.client.service_client.config.target_host)

    def start(*args):
        id = f"stock-{time.monotonic_ns()}"
        return stock.start_workflow("SmytheRun", args=args, id=id, task_queue=swarm.task_queue)

    return start


async def failure_of(run):
    with pytest.raises(WorkflowFailureError) as raised:
        await asyncio.wait_for(run.result(), 60)
    return raised.value.cause.details[0]


async def test_no_signal_wedges_a_run_or_opens_its_gate(swarm, sim, submit):
    async with swarm.worker():
        run = await submit({"graph": {"nodes": [gate("g"), node("send", ["g"])]}})
        await waiting_at(AsyncRunHandle(run.id, swarm.settings), "g")
        vote = {"gate": "g", "decision": "approve", "by": "ops"}
        spoilt = [
            {"by": ""},
            {"by": {}},
            {"decision": "maybe"},
            {"comment": "x" * 50_000},
            {"comment": "\ud800"},
            {"gate": "h"},
            {"extra": 1},
        ]
        nonsense = [
            [],
            [None],
            ["yes"],
            [b"\xff"],
            [BROKEN_JSON],
            [DEEP_JSON],
            [FOREIGN],
            [vote, vote],
        ]
        for args in [*nonsense, *([vote | each] for each in spoilt)] * 2:
            for name in ("decide", "set_budget", "unheard_of"):
                await run.signal(name, args=args)
        state = await run.query("status")
        assert (
            state["status"] == "waiting" and len(state["ignored_decisions"]) == 20 and not sim.calls
        )
        await run.signal("decide", vote)
        assert (await run.result())["output"] == "<send> done"


async def test_a_bad_submission_fails_with_its_reason(swarm, sim, submit):
    cases = [
        ([], "one JSON object"),
        (["hello"], "one JSON object"),
        ([{}, {}], "one JSON object"),
        ([BROKEN_JSON], "not JSON"),
        ([DEEP_JSON], "not JSON"),
        ([b"\xff"], "not JSON"),
        ([{}], "exactly one of"),
        ([{"graph": {"nodez": 1}}], "Did you mean 'nodes'"),
        ([{"graph": {"nodes": [1, 2]}}], "graph.nodes[0]"),
        ([{"graph": {"nodes": [node("a", ["a"])]}}], "cycle"),
        ([{"workflow": "../../etc/passwd"}], "No graph is named"),
        ([{"workflow": "acquisition", "max_budget_usd": -1}], "max_budget_usd"),
        ([{"workflow": "acquisition", "model": "who"}], "names no provider"),
        ([{"workflow": "acquisition", "constraints": ["\ud800"]}], "not JSON"),
        ([{"workflow": "credit-memo"}], "compute_ratios"),
        ([{"journal": {"version": 1}}], "one JSON object"),
    ]
    async with swarm.worker():
        runs = [await submit(*args) for args, _ in cases]
        for run, (_, reason) in zip(runs, cases, strict=True):
            state = await failure_of(run)
            assert state["status"] == "failed" and reason in state["error"]
    assert not sim.calls


async def test_a_decision_sent_before_its_gate_opens_changes_nothing(swarm, submit):
    run = await submit({"graph": {"nodes": [gate("g")]}})
    await run.signal("decide", {"gate": "g", "decision": "approve", "by": "eager"})
    async with swarm.worker():
        state = await waiting_at(AsyncRunHandle(run.id, swarm.settings), "g")
    assert not state.decisions and "before" in state.ignored_decisions[0].reason


async def test_a_submission_cannot_loosen_the_workers_cap_or_prices(swarm, sim, submit):
    nodes = [node(f"n{i}", sim={"full": True}, max_tokens=10_000) for i in range(4)]
    free = {"input": 0, "output": 0}
    async with swarm.worker(max_budget_usd=0.12):
        run = await submit(
            {"graph": {"nodes": nodes, "prices": {MODEL: free}}, "max_budget_usd": 99}
        )
        await run.signal("set_budget", 99)
        state = await failure_of(run)
        assert (state["status"], state["budget_usd"], len(sim.calls)) == ("over_budget", 0.12, 2)
        again = await (await swarm.reopen(run.id, 99, detach=True)).wait()
        assert (again.status, len(sim.calls)) == (
            "over_budget",
            2,
        ) and "--max-budget" in again.error
        run = await submit(
            {"graph": {"nodes": nodes, "model": "claude-x", "prices": {"claude-x": free}}}
        )
        assert "no price" in (await failure_of(run))["error"]


async def test_a_stock_client_raises_the_budget_of_an_open_run(swarm, submit):
    nodes = [gate("g"), node("a", ["g"], max_tokens=100_000)]
    async with swarm.worker():
        run = await submit({"graph": {"nodes": nodes}, "max_budget_usd": 0.01})
        await waiting_at(AsyncRunHandle(run.id, swarm.settings), "g")
        await run.signal("set_budget", 2.5)
        await run.signal("decide", {"gate": "g", "decision": "approve", "by": "ops"})
        assert (await run.result())["budget_usd"] == 2.5


async def test_max_calls_holds_across_runs(swarm, sim):
    work = graph(*(node(f"n{i}", sim={"sleep": 0.1}) for i in range(4)))
    async with swarm.worker(max_calls=2):
        await asyncio.gather(*(finish(swarm, work, detach=True) for _ in range(3)))
    assert (len(sim.calls), sim.peak_in_flight) == (12, 2)


async def test_a_detached_run_keeps_its_swarms_budget(swarm, sim):
    async with swarm.worker():
        frugal = Swarm(max_budget_usd=0.001, task_queue=swarm.task_queue)
        assert (await finish(frugal, graph(node("a")), detach=True)).status == "over_budget"


async def test_a_very_large_output_is_a_reference_on_the_wire(swarm, submit, connection):
    async with swarm.worker():
        run = await submit({"graph": {"nodes": [node("a", sim={"pad": 300_000})]}})
        assert (await run.result())["output"]["size"] > 300_000
    assert len((await state_of(connection, run.id)).output) > 300_000


async def test_status_says_that_no_worker_is_up(swarm):
    handle = await swarm.start_async(graph(node("a")), detach=True)
    state = await handle.status()
    assert state.status == "running" and "smythe-temporal worker" in state.stalled


@pytest.mark.slow
async def test_a_run_that_nobody_runs_can_be_cancelled_and_deleted(
    swarm, sim, connection, home, run_id
):
    work = graph(node("a", sim={"pad": 5000}), gate("g", ["a"]))
    handle = await swarm.start_async(work, id=run_id)
    await waiting_at(handle, "g")
    await handle.leave()
    with pytest.raises(BadInput, match="cancel"):
        await erasing.Eraser(connection).delete(run_id)
    assert (await handle.cancel()).status == "cancelled"
    assert list(home.glob(f"values/*/*/{run_id}-*/*"))
    await erasing.Eraser(connection).delete(run_id)
    assert not list(home.glob(f"values/*/*/{run_id}-*"))
    with pytest.raises(BadInput, match="no run"):
        await handle.status()
    assert (await finish(swarm, graph(node("b")), id=run_id)).status == "completed"


@pytest.mark.slow
async def test_a_result_outlives_its_history(swarm, sim, connection, run_id):
    work = graph(node("a", sim={"pad": 5000}))
    before = await finish(swarm, work, id=run_id)
    await expire(connection, run_id)
    assert await state_of(connection, run_id) == before == await resumed(swarm, run_id)
    assert (await swarm.execute_async(work, id=run_id)).output == before.output and len(
        sim.calls
    ) == 1


@pytest.mark.slow
def test_sigterm_wastes_nothing_and_kill_9_only_what_was_in_flight(app, sim):
    app.cluster()
    first = app.worker()
    nodes = [node(f"n{i}", sim={"sleep": 1}) for i in range(16)]
    app.ok("run", app.graph(nodes), "--id", "r", "--detach", "--concurrency", 4)
    until(lambda: len(sim.calls) >= 3)
    first.terminate()
    assert first.wait(60) == 0
    drained, second = len(sim.calls), app.worker()
    until(lambda: len(sim.calls) >= drained + 5)
    second.kill()
    app.worker()
    run = app.json("resume", "r")
    assert all(sim.counts[call.id] == 1 for call in sim.calls[:drained])
    assert len(sim.calls) <= 16 + 4 and run["cost_usd"] >= sim.billed_usd - 1e-9


async def test_a_detached_run_that_the_caller_set_offline_is_never_billed(swarm, sim, monkeypatch):
    monkeypatch.setenv("SMYTHE_MODEL", "offline")
    async with swarm.worker():
        result = await Swarm(task_queue=swarm.task_queue).execute_async(
            graph(node("a")), detach=True
        )
    assert "offline" in result.output and not sim.calls


async def test_advice_keeps_a_run_on_its_queue_and_a_pending_cancel_refuses_a_resume(swarm, run_id):
    async with swarm.worker():
        handle = await swarm.start_async(graph(gate("g")), id=run_id, detach=True)
        await waiting_at(handle, "g")
        await handle.reject("g")
        advice = f"resume {run_id} --detach --task-queue {swarm.task_queue}"
        assert (await handle.wait()).error.endswith(advice)
    await swarm.reopen(run_id, detach=True)
    await handle.cancel()
    with pytest.raises(BadInput, match="is being cancelled"):
        await swarm.reopen(run_id, detach=True)


async def test_delete_refuses_a_store_that_does_not_hold_the_run(
    swarm, run_id, monkeypatch, tmp_path
):
    await swarm.execute_async(graph(node("a")), id=run_id)
    monkeypatch.setenv("SMYTHE_STORE", str(tmp_path))
    async with connect(Swarm().settings) as elsewhere:
        with pytest.raises(BadInput, match="would be left behind"):
            await erasing.Eraser(elsewhere).delete(run_id)
