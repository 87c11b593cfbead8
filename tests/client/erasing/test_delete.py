"""Deleting runs, and what is known of their cost afterwards. Each test has a tenant of its own."""

import asyncio
from datetime import UTC, datetime

import pytest

from smythe_temporal import BadInput, Memory, MemoryAgent, RunFailed, Swarm
from smythe_temporal.client.erasing import Eraser
from smythe_temporal.client.inventory import spend
from smythe_temporal.client.status import describe
from smythe_temporal.memory.authorship import RunMemory
from smythe_temporal.spec.provider import ProviderRejected
from smythe_temporal.spec.retention import age_of
from smythe_temporal.storage import ledger
from smythe_temporal.storage.values import Values
from tests.client.erasing.traces import MARKER, expire, listed
from tests.memory.operations import texts
from tests.memory.scripted import Scripted
from tests.support.graphs import finish, gate, graph, node, resumed, waiting_at
from tests.support.simulator import MODEL

slow = pytest.mark.slow


def noting(text):
    return graph(node("note", sim={"say": text}, memory=True))


async def total(connection, tenant):
    return sum(float(each.cost_usd) for each in await spend(connection, tenant=tenant))


@slow
async def test_kept_memories_stay_when_the_id_is_used_and_deleted_again(
    swarm, sim, connection, run_id
):
    await finish(swarm, noting("First."), id=run_id, tenant=run_id)
    await Eraser(connection, keep_memory=True).delete(run_id)
    await finish(swarm, noting("Second."), id=run_id, tenant=run_id)
    [run] = (await Eraser(connection).delete(run_id)).runs
    assert (run.memories, texts(await Memory().entries(run_id))) == (1, ["First."])
    assert await total(connection, run_id) == pytest.approx(sim.billed_usd)
    with pytest.raises(BadInput, match="no run"):
        await Eraser(connection).delete(run_id)


@slow
async def test_older_than_takes_a_tenants_old_runs_with_or_without_history(
    swarm, sim, connection, run_id
):
    old, expired, waiting, theirs, new = (f"{run_id}/{name}" for name in "abcde")
    await finish(swarm, noting("Old."), id=old, tenant=run_id)
    await finish(swarm, noting("Expired."), id=expired, tenant=f"{run_id}/legal")
    await finish(swarm, noting("Theirs."), id=theirs, tenant=f"{run_id}x")
    handle = await swarm.start_async(graph(gate("ok")), id=waiting, tenant=run_id)
    await waiting_at(handle, "ok")
    await handle.reject("ok")
    await handle.wait()
    handle = await swarm.reopen(waiting)  # open, with a record and a closed execution that are old
    await waiting_at(handle, "ok#2")
    await expire(connection, expired)
    await listed(connection, old, theirs)
    line = datetime.now(UTC)
    await asyncio.sleep(3)
    await finish(swarm, noting("New."), id=new, tenant=run_id)

    async def delete(**options):
        eraser = Eraser(connection, tenant=run_id, **options)
        deletion = await eraser.delete_older_than(datetime.now(UTC) - line)
        return {run.id: run.memories for run in deletion.runs}

    assert await delete(dry_run=True) == {old: 1, expired: 1}
    assert await describe(connection, old) and len(await Memory().entries(run_id)) == 2
    assert await delete() == {old: 1, expired: 1}
    assert await delete() == {}
    assert texts(await Memory().entries(run_id)) == ["New."]
    left = [
        id
        for id in (old, expired, waiting, theirs, new)
        if await connection.store.of(id).last_written()
    ]
    assert left == [waiting, theirs, new]
    await handle.approve("ok#2")
    assert (await handle.wait()).status == "completed"


@slow
@pytest.mark.parametrize(
    "where", [(RunMemory, "erase"), (Values, "delete")], ids=["memory", "values"]
)
async def test_the_next_delete_finishes_one_that_was_cut_off(
    swarm, sim, connection, run_id, monkeypatch, where
):
    handle = await swarm.start_async(
        graph(node("a", memory=True), gate("ok", ["a"])), id=run_id, tenant=run_id
    )
    await waiting_at(handle, "ok")
    await handle.leave()
    await connection.client.get_workflow_handle(run_id).terminate()  # so it has no record
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(*where, None)
        await Eraser(connection).delete(run_id)
    assert not await describe(connection, run_id)
    [run] = (await Eraser(connection, tenant=run_id).delete_older_than("90d")).runs
    assert run.id == run_id and not await Memory().entries(run_id)
    assert not await connection.store.of(run_id).last_written()
    assert await total(connection, run_id) == pytest.approx(sim.billed_usd)


@slow
async def test_memories_in_a_database_of_their_own_are_not_left_behind(
    home, connection, run_id, tmp_path
):
    memory = Memory(database=f"sqlite:///{tmp_path}/own.db")
    await finish(Swarm(memory=memory), noting("Mine."), id=run_id)
    with pytest.raises(BadInput, match="--app"):
        await Eraser(connection).delete(run_id)
    await Eraser(connection, memory).delete(run_id)
    assert await memory.entries() == []


async def test_values_with_no_history_and_no_end_are_kept_while_fresh(connection, run_id):
    await connection.store.of(run_id).put(b"An upload")
    with pytest.raises(BadInput, match="may be starting"):
        await Eraser(connection).delete(run_id)
    would = await Eraser(connection, dry_run=True).delete_older_than("0s")
    assert run_id not in [run.id for run in would.runs]


@slow
async def test_an_agents_memories_outlive_a_turn_and_its_turns_go_with_the_tenant(
    swarm, connection, run_id
):
    model, memory = Scripted(), Memory()
    await finish(swarm, graph(node("reply")), id=run_id, tenant=run_id)
    async with MemoryAgent(model) as agent:
        first = await agent.run(f"I owe {MARKER}", run_id)
        second = await agent.run("And more", f"{run_id}/legal")
        theirs = await agent.run("Hello", f"{run_id}x")
        model.will([ProviderRejected("No")])
        with pytest.raises(RunFailed) as failed:
            await agent.run("This writes nothing", run_id)
        await RunMemory(memory, failed.value.state.id).release()  # 0.1.1 kept no note of it
        await Eraser(connection).delete(first.run_id)
        assert await memory.recall(MARKER, run_id)
        await listed(connection, failed.value.state.id)
        assert await agent.memory.forget_tenant(run_id) == 8
    ids = [second.run_id, failed.value.state.id, theirs.run_id, run_id]
    assert [id for id in ids if await describe(connection, id)] == ids[2:]
    assert [id for id in ids if await connection.store.of(id).last_written()] == ids[2:]


@slow
async def test_spend_is_the_bill_however_a_run_stands(swarm, sim, connection, run_id):
    async def agrees():
        await listed(connection, run_id)
        assert await total(connection, run_id) == pytest.approx(sim.billed_usd, abs=1e-12)

    work = graph(
        node("a"),
        node("b", ["a"], sim={"fail": [400]}),
        gate("first", ["b"]),
        node("c", ["first"]),
        gate("second", ["c"]),
    )
    assert (await finish(swarm, work, id=run_id, tenant=run_id)).status == "failed"
    await agrees()
    handle = await swarm.reopen(run_id)
    await waiting_at(handle, "first")
    await agrees()
    await handle.cancel()
    await handle.wait()
    await agrees()
    handle = await swarm.reopen(run_id)
    await waiting_at(handle, "first")
    await handle.approve("first")
    await waiting_at(handle, "second")
    await handle.leave()
    await connection.client.get_workflow_handle(run_id).terminate()
    await agrees()
    await Eraser(connection).delete(run_id)
    [row] = await spend(connection, "month,model", run_id)
    assert row.model_dump(mode="json") == {
        "month": f"{datetime.now(UTC):%Y-%m}",
        "model": f"anthropic:{MODEL}",
        "cost_usd": pytest.approx(sim.billed_usd),
    }


@slow
async def test_spend_finds_a_run_that_is_in_no_ledger_and_no_history(
    swarm, sim, connection, run_id
):
    work = graph(node("a", sim={"fail": [400]}), planning_cost_usd=5)
    await finish(swarm, work, id=run_id, tenant=run_id)
    await resumed(swarm, run_id)
    await expire(connection, run_id)
    mine = ledger._LINES.delete().filter_by(tenant=run_id)  # as if 0.1.1 had run it
    await connection.settings.database().write(ledger.SCHEMA, lambda sql: sql.execute(mine))
    assert await total(connection, run_id) == pytest.approx(sim.billed_usd), "without the plan's"


@pytest.mark.parametrize("age", ["90", "-1d", "1.5d", "3mo", "", "9" * 20 + "d"])
def test_an_age_needs_a_whole_number_and_a_unit(age):
    with pytest.raises(BadInput, match="such as 90d"):
        age_of(age)
