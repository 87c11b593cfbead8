"""Finished work is never paid for twice."""

import signal
import tempfile

import pytest
from temporalio.api.enums.v1 import EventType

from smythe_temporal import BadInput, Swarm
from smythe_temporal.client.results import executions_of
from smythe_temporal.worker.history import HistoryReader
from tests.support.graphs import (
    eventually,
    finish,
    graph,
    node,
    resumed,
    statuses,
    until,
)
from tests.support.product import API_KEY


@pytest.mark.slow
def test_kill_9_of_everything_repeats_only_the_call_in_flight(app, sim):
    parts = [
        node(id, sim={"sleep": took, "say": id * 2000})
        for id, took in [("A", 0.2), ("B", 0.4), ("C", 0)]
    ]
    app.start("run", app.graph([*parts, node("join", "ABC", {"hold": 0})]), "--id", "r")
    until(lambda: sim.of("join"))
    app.crash()
    assert "resume r" in app.json("status", "r")["stalled"]
    sim.release()
    run = app.json("resume", "r")
    assert sim.counts == {"A": 1, "B": 1, "C": 1, "join": 2}
    assert all(f'<input from="{id}">\n{id * 2000}\n' in sim.of("join")[1].prompt for id in "ABC")
    assert run["cost_usd"] >= sim.billed_usd and run["unconfirmed_usd"] > 0
    app.crash()
    assert not [
        f for f in app.home.rglob("*") if f.is_file() and API_KEY.encode() in f.read_bytes()
    ]


@pytest.mark.slow
def test_a_run_outlives_its_server_and_the_server_leaves_with_the_last_command(app, sim):
    running = app.start("run", app.graph([node("a", sim={"hold": 0}), node("b", ["a"])]))
    until(lambda: sim.calls)
    assert app.json("list")[0]["status"] == "running"
    (server,) = app.servers()
    server.kill()
    until(lambda: app.servers() not in ([], [server]))
    sim.release()
    assert running.wait(90) == 0 and sim.counts["b"] == 1
    until(lambda: not app.servers())


@pytest.mark.slow
def test_ctrl_c_keeps_the_call_in_flight_and_says_how_to_go_on(app, sim):
    running = app.start(
        "run", app.graph([node("a", sim={"hold": 0}), node("b", ["a"])]), "--id", "r"
    )
    until(lambda: sim.calls)
    running.send_signal(signal.SIGINT)
    until(lambda: "smythe-temporal resume r" in running.log())
    sim.release()
    assert running.wait(30) == 130 and "Traceback" not in running.log()
    assert app.json("resume", "r")["unconfirmed_usd"] == 0 and sim.counts == {"a": 1, "b": 1}


@pytest.mark.slow
async def test_continuing_as_new_loses_and_repeats_nothing(
    swarm, sim, connection, run_id, continuing
):
    nodes = [node(f"n{i}", [f"n{i - 3}"] if i > 2 else [], {"pad": 2000}) for i in range(15)]
    result = await swarm.execute_async(graph(*nodes), id=run_id)
    assert len(await executions_of(connection, run_id)) > 1
    assert set(sim.counts.values()) == {1} and result.total_cost_usd == pytest.approx(
        sim.billed_usd
    )
    assert sum(span.kind == "step" for span in result.trace) == 15
    await eventually(lambda: swarm.runs_async("completed"))
    assert [run.id for run in await swarm.runs_async()].count(run_id) == 1


@pytest.mark.slow
async def test_a_terminated_run_resumes_with_its_cut_off_call_charged(
    swarm, sim, connection, run_id
):
    handle = await swarm.start_async(graph(node("a"), node("b", ["a"], {"hold": 0})), id=run_id)
    await eventually(lambda: sim.of("b"))
    await connection.client.get_workflow_handle(run_id).terminate(reason="by ops")
    state = await handle.wait()
    assert (state.status, statuses(state)) == ("cancelled", {"a": "completed", "b": "pending"})
    assert state.unconfirmed_usd > 0 and "by ops" in state.error
    sim.release()
    after = await resumed(swarm, run_id)
    assert (after.status, sim.counts) == ("completed", {"a": 1, "b": 2})
    assert after.unconfirmed_usd == state.unconfirmed_usd and after.cost_usd >= sim.billed_usd


async def test_a_cancelled_run_has_no_failing_workflow_task(swarm, sim, connection, run_id):
    work = graph(node("a", sim={"hold": 0}), node("b"))
    handle = await swarm.start_async(work, id=run_id, max_concurrency=1)
    await eventually(lambda: sim.calls)
    await handle.cancel()
    kinds = [event.event_type for event in await HistoryReader(connection.client, run_id).events()]
    assert kinds[-1] == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED
    assert EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED not in kinds


async def test_an_id_runs_once_and_refuses_another_request(swarm, sim, run_id):
    await finish(swarm, graph(node("a")), id=run_id)
    again = await finish(swarm, graph(node("a")), id=run_id, max_budget_usd=5, max_concurrency=2)
    assert (again.output, len(sim.calls)) == ("<a> done", 1)
    with pytest.raises(BadInput, match="different request"):
        await finish(swarm, graph(node("b")), id=run_id)


async def test_a_resume_keeps_its_model_and_names_what_the_worker_lacks(
    swarm, sim, run_id, monkeypatch
):
    await finish(swarm, graph(node("a", sim={"fail": [400]})), id=run_id)
    with monkeypatch.context() as without_key:
        without_key.delenv("ANTHROPIC_API_KEY")
        with pytest.raises(BadInput, match="ANTHROPIC_API_KEY"):
            await resumed(Swarm(), run_id)
    assert (await resumed(Swarm(model="offline"), run_id)).output == "<a> done"


async def test_a_paid_reply_waits_for_a_broken_store(home, sim, tmp_path, monkeypatch):
    monkeypatch.setenv("SMYTHE_STORE", str(tmp_path / "store"))
    handle = await Swarm().start_async(graph(node("a", sim={"pad": 5000, "hold": 0})))
    await eventually(lambda: sim.calls)
    (tmp_path / "store").rename(tmp_path / "aside")
    (tmp_path / "store").write_text("a file, where a folder should be")
    sim.release()

    async def stalled():
        return "SMYTHE_STORE" in ((await handle.status()).stalled or "")

    await eventually(stalled)
    (tmp_path / "store").unlink()
    (tmp_path / "aside").rename(tmp_path / "store")
    assert len((await handle.wait()).output) > 5000 and len(sim.calls) == 1


@pytest.mark.slow
@pytest.mark.parametrize("breaks_early", [True, False], ids=["indexing", "checking quotes"])
async def test_documents_wait_for_scratch_space(swarm, sim, tmp_path, monkeypatch, breaks_early):
    (tmp_path / "room").mkdir()
    (tmp_path / "room/lease.txt").write_text("A fictional lease.")
    scratch = tmp_path / "scratch"
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    if not breaks_early:
        scratch.mkdir()
    handle = await swarm.start_async(graph(node("a", sim={"hold": 0})), docs=tmp_path / "room")
    if not breaks_early:
        await eventually(lambda: sim.calls)
        scratch.rmdir()
    sim.release()

    async def stalled():
        return "TMPDIR" in ((await handle.status()).stalled or "")

    await eventually(stalled)
    scratch.mkdir()
    assert (await handle.wait()).output == "<a> done" and len(sim.calls) == 1


@pytest.mark.parametrize(("width", "seconds"), [(8, 10), (18, 12)])
async def test_a_wide_run_allows_time_for_its_results_to_queue(swarm, connection, width, seconds):
    work = graph(*(node(f"n{n}") for n in range(width)), max_concurrency=None)
    run = connection.client.get_workflow_handle((await finish(swarm, work)).id)
    steps = [
        each.activity_task_scheduled_event_attributes async for each in run.fetch_history_events()
    ]
    calls = [each for each in steps if each.activity_type.name == "smythe.model"]
    assert {each.heartbeat_timeout.seconds for each in calls} == {seconds}
