"""An upgrade is a resume: a run goes on from its journal, whatever engine began it."""

import asyncio
import json
import subprocess
import tarfile
from io import BytesIO

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowFailureError

from smythe_temporal import Swarm, idempotency_key
from smythe_temporal.client.handle import AsyncRunHandle
from smythe_temporal.client.results import executions_of
from smythe_temporal.client.start import Launcher
from smythe_temporal.engine import scheduler
from smythe_temporal.runtime.binary import temporal_binary
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.journal import ENGINE_REVISION
from smythe_temporal.spec.tools import MCPServerSpec
from smythe_temporal.spec.values import Ref
from smythe_temporal.worker.history import HistoryReader
from tests.support.graphs import (
    ROOT,
    eventually,
    finish,
    gate,
    graph,
    node,
    resumed,
    statuses,
    until,
    waiting_at,
)

RELEASED = "a19c86e"


def activity(id, depends_on=(), **keys):
    return {"id": id, "kind": "activity", "activity": id, "depends_on": list(depends_on), **keys}


@pytest.fixture
async def stock(connection):
    return await Client.connect(connection.client.service_client.config.target_host)


async def test_a_changed_order_of_dispatch_gives_no_node_anothers_reply(
    swarm, sim, connection, run_id, monkeypatch
):
    work = graph(node("a"), node("b"), gate("ok", ["a", "b"]))
    handle = await swarm.start_async(work, id=run_id)
    await waiting_at(handle, "ok")
    await handle.leave()
    monkeypatch.setattr(scheduler, "ranks", lambda nodes: {n.id: n.id == "b" for n in nodes})
    handle = await swarm.reopen(run_id)
    await handle.approve("ok")
    state = await asyncio.wait_for(handle.wait(), 60)
    assert [each.output for each in state.nodes[:2]] == ["<a> done", "<b> done"]
    assert sim.counts == {"a": 1, "b": 1} and len(await executions_of(connection, run_id)) == 2


@pytest.mark.parametrize(
    ("journal", "reason"),
    [
        ({"version": ENGINE_REVISION + 1}, f"revision {ENGINE_REVISION + 1}"),
        ({"version": ENGINE_REVISION, "mood": 1}, "journal.mood"),
    ],
)
async def test_a_journal_of_a_newer_release_waits_and_says_why(
    swarm, stock, run_id, journal, reason
):
    async with swarm.worker():
        run = await stock.start_workflow(
            "SmytheRun", {"journal": journal}, id=run_id, task_queue=swarm.task_queue
        )

        async def has_failed_a_task():
            return (await run.describe()).raw_description.pending_workflow_task.attempt > 1

        await eventually(has_failed_a_task)
        state = await AsyncRunHandle(run_id, swarm.settings).status()
        await run.terminate()
    assert state.status == "running" and reason in state.stalled and "Upgrade" in state.stalled


@pytest.mark.parametrize("tasks_kept", [0, 2], ids=["to its start", "to a step in flight"])
async def test_a_reset_by_hand_repeats_nothing_and_forgets_no_spend(
    home, sim, connection, run_id, tasks_kept
):
    effects = []

    def pay():
        effects.append("paid")

    swarm = Swarm(activities=[pay], task_queue=run_id)
    work = graph(node("a"), activity("pay", ["a"]), node("b", ["pay"]), gate("ok", ["b"]))
    async with swarm.worker():
        handle = await swarm.start_async(work, id=run_id, detach=True)
        await waiting_at(handle, "ok")
        events = await HistoryReader(connection.client, run_id).events()
        tasks = [e for e in events if e.HasField("workflow_task_completed_event_attributes")]
        after_pay = tasks[tasks_kept + bool(tasks_kept)]
        await connection.client.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace=connection.client.namespace,
                workflow_execution=WorkflowExecution(workflow_id=run_id),
                workflow_task_finish_event_id=after_pay.event_id,
                request_id=run_id,
                reason="a test",
            )
        )
        await waiting_at(handle, "ok")
        await handle.approve("ok")
        state = await handle.wait()
    assert (state.status, effects, sim.counts) == ("completed", ["paid"], {"a": 1, "b": 1})
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd)


async def test_a_resume_from_a_stale_journal_goes_on_from_the_later_one(
    home, sim, run_id, monkeypatch
):
    effects, attempts = [], []

    def flaky():
        attempts.append(1)
        assert len(attempts) > 1

    def send():
        effects.append("sent")

    swarm = Swarm(activities=[flaky, send])
    last = node("last", ["send"], sim={"fail": [400]})
    await finish(swarm, graph(activity("flaky"), activity("send", ["flaky"]), last), id=run_id)
    check = Launcher._check

    async def while_another_resumes(launcher, carry):
        monkeypatch.setattr(Launcher, "_check", check)
        assert (await resumed(swarm, run_id)).status == "failed"

    monkeypatch.setattr(Launcher, "_check", while_another_resumes)
    state = await resumed(swarm, run_id)
    assert (state.status, effects) == ("completed", ["sent"])


async def test_an_id_that_is_submitted_again_runs_nothing(swarm, sim, stock, run_id):
    def submit(*nodes):
        request = {"graph": {"nodes": list(nodes)}}
        return stock.execute_workflow("SmytheRun", request, id=run_id, task_queue=swarm.task_queue)

    async with swarm.worker():
        assert await submit(node("a")) == await submit(node("a"))
        with pytest.raises(WorkflowFailureError) as refused:
            await submit(node("b"))
    assert "different request" in refused.value.cause.message and sim.counts == {"a": 1}
    result = await AsyncRunHandle(run_id, swarm.settings).result()
    assert result.output == "<a> done" and len(result.trace) == 2
    assert [run.status for run in await swarm.runs_async() if run.id == run_id] == ["completed"]


async def test_each_firing_of_a_cron_is_a_run_of_its_own(home, stock, run_id):
    keys = []

    def tick():
        keys.append(idempotency_key())

    async with Swarm(activities=[tick], task_queue=run_id).worker():
        request = {"graph": {"nodes": [activity("tick")]}}
        await stock.start_workflow(
            "SmytheRun", request, id=run_id, task_queue=run_id, cron_schedule="@every 1s"
        )
        await eventually(lambda: len(keys) >= 2)
        await stock.get_workflow_handle(run_id).terminate()
    assert len(set(keys)) == len(keys)


async def test_a_finished_node_takes_no_new_step_when_a_rule_changes(
    swarm, sim, run_id, monkeypatch
):
    skipped = node("a", sim={"fail": [400]}, failure_policy="skip")
    work = graph(skipped, node("b", ["a"]), node("c", ["b"], sim={"fail": [400]}))
    await finish(swarm, work, id=run_id)
    key = scheduler.Context._key
    monkeypatch.setattr(scheduler.Context, "_key", lambda self, name: key(self, f"new-{name}"))
    state = await resumed(swarm, run_id)
    assert statuses(state) == {"a": "skipped", "b": "completed", "c": "completed"}
    assert sim.counts == {"a": 1, "b": 1, "c": 2}


def test_a_new_field_changes_no_digest():
    class Later(Ref):
        language: str = "en"

    fields = {"ref": "0" * 64, "size": 1}
    assert (
        digest(Later(**fields)) == digest(Ref(**fields)) != digest(Later(**fields, language="fr"))
    )
    # As 0.1.1 stored them, in a vote and in the list of what a run may start.
    assert digest("Go on?", [("a", Ref(**fields), ())])[:16] == "351ff5cfbdac44e1"
    assert digest(MCPServerSpec(name="ledger", command="ledger"))[:16] == "916b8126cf360f88"


@pytest.fixture
def last_release(app):
    """The folder that, as PYTHONPATH, makes the command the last release's."""
    archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("This checkout lacks the last release's commit.")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(app.folder / "released", filter="data")
    return str(app.folder / "released")


@pytest.mark.slow
async def test_a_rolling_deploy_keeps_votes_calls_and_a_waiting_client(app, sim, last_release):
    stock = await Client.connect(await asyncio.to_thread(app.cluster))
    app.env["PYTHONPATH"] = last_release
    old = app.worker()
    del app.env["PYTHONPATH"]
    board = gate("board", ["a"], quorum=2, timeout_s=3600)
    nodes = [node("a"), board, node("slow", sim={"hold": 0}), node("z", ["board", "slow"])]
    run = await stock.start_workflow(
        "SmytheRun", {"graph": {"nodes": nodes}}, id="r", task_queue="smythe"
    )
    result = asyncio.create_task(run.result())
    until(lambda: app.open_gates("r") == ["board"] and sim.of("slow"))
    app.ok("approve", "r", "board", "--by", "ann")
    old.terminate()  # it drains, holding the call
    until(lambda: "Finishing" in old.log())
    app.worker()
    app.ok("approve", "r", "board", "--by", "bo")
    assert [each["by"] for each in (await run.query("status"))["decisions"]] == ["ann", "bo"]
    sim.release()
    state = await asyncio.wait_for(result, 90)
    assert sim.counts == {"a": 1, "slow": 1, "z": 1}
    assert [each["by"] for each in state["decisions"]] == ["ann", "bo"]
    assert state["cost_usd"] == pytest.approx(sim.billed_usd)


@pytest.mark.slow
def test_a_worker_of_the_last_release_leaves_a_newer_run_alone(app, sim, last_release):
    app.cluster()
    new = app.worker()
    app.ok(
        "run", app.graph([node("a"), node("b", ["a"], {"fail": [400]})]), "--id", "r", "--detach"
    )
    until(lambda: app.json("status", "r")["status"] == "failed")
    new.terminate()
    new.wait(60)
    app.env["PYTHONPATH"] = last_release
    app.worker()
    del app.env["PYTHONPATH"]
    app.ok("resume", "r", "--detach")
    until(lambda: "another release" in (app.json("status", "r")["stalled"] or ""))
    app.worker()
    until(lambda: app.json("status", "r")["status"] == "completed", 180)
    assert sim.counts == {"a": 1, "b": 2}


@pytest.mark.slow
def test_a_cancel_and_a_late_decision_wait_for_the_move(app, sim, last_release):
    app.cluster()
    app.env["PYTHONPATH"] = last_release
    old = app.worker()
    for id, seconds in (("cancelled", 3600), ("late", 25)):
        work = app.graph([gate("ok", timeout_s=seconds), node("z", ["ok"])])
        app.ok("run", work, "--id", id, "--detach")
        until(lambda id=id: app.open_gates(id) == ["ok"])
    old.terminate()
    old.wait(60)
    del app.env["PYTHONPATH"]
    app.ok("cancel", "cancelled")
    until(lambda: not app.open_gates("late"))
    vote = json.dumps({"gate": "ok", "decision": "approve", "by": "ann"})
    signal = ["workflow", "signal", "-w", "late", "--name", "decide", "--input", vote]
    app.ok(*signal, command=temporal_binary())
    app.worker()
    ends = {"late": "rejected", "cancelled": "cancelled"}
    until(lambda: {id: app.json("status", id)["status"] for id in ends} == ends)
    assert "deadline" in app.json("status", "late")["ignored_decisions"][0]["reason"]
    assert not sim.calls
