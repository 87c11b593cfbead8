"""The engine beside a company's own worker, with graphs as its children and on its Schedules."""

import asyncio
import base64
import secrets
from contextlib import asynccontextmanager

import pytest
import yaml
from temporalio.client import (
    Client,
    Schedule,
    ScheduleOverlapPolicy,
    ScheduleSpec,
    WorkflowFailureError,
)
from temporalio.converter import DataConverter
from temporalio.worker import Replayer, Worker

from smythe_temporal import AsyncRunHandle, BadInput, Swarm, schedule_action
from smythe_temporal.runtime import converter
from tests.support.company import Echo, Intake, Measure, Scrambler
from tests.support.graphs import eventually, graph, node

KEY = base64.b64encode(b"k" * 32).decode()
LONG = "Larkspur owes. " * 20_000


def memo(claim: str) -> str:
    return LONG + claim


TRIAGE = {
    "inputs": {"claim": None},
    "nodes": [
        node("extra", sim={"fail": [400]}, failure_policy="skip"),
        {
            "id": "memo",
            "kind": "activity",
            "activity": "memo",
            "args": ["${claim}"],
            "depends_on": ["extra"],
        },
    ],
}


@pytest.fixture
def company(connection, tmp_path, monkeypatch):
    """Gives a Swarm with these graphs, and a client with its plugin, while their worker runs."""

    @asynccontextmanager
    async def running(graphs, key="", codec=None):
        monkeypatch.setenv("SMYTHE_ENCRYPTION_KEY", key)
        for name, each in graphs.items():
            (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(each))
        swarm = Swarm(graphs=tmp_path, activities=[memo], task_queue=secrets.token_hex(4))
        client = await Client.connect(
            connection.client.service_client.config.target_host,
            data_converter=DataConverter(payload_codec=codec),
            plugins=[swarm.plugin()],
        )
        queue = f"theirs-{swarm.task_queue}"
        async with Worker(client, task_queue=queue, workflows=[Intake, Echo, Measure]):
            yield swarm, client

    return running


async def intake(swarm, client, name, **options):
    args, queue = [name, {"task_queue": swarm.task_queue, **options}], f"theirs-{swarm.task_queue}"
    return await client.start_workflow(Intake.run, args=args, id=queue, task_queue=queue)


async def raw(handle):
    return b"".join(each.SerializeToString() for each in (await handle.fetch_history()).events)


@pytest.mark.parametrize(
    ("key", "codec"),
    [pytest.param("", None, marks=pytest.mark.slow), (KEY, Scrambler())],
    ids=["plain", "encrypted"],
)
async def test_a_parent_gets_whole_outputs_and_replays_once_the_run_is_deleted(
    company, run_id, key, codec
):
    async with company({"triage": TRIAGE}, key, codec) as (swarm, client):
        parent = await intake(swarm, client, "triage", id=run_id, inputs={"claim": "hailstorm"})
        whole = LONG + "hailstorm"
        assert await parent.result() == {
            "output": whole,
            "outputs": {"memo": whole},
            "gaps": ["extra"],
        }
        assert (await AsyncRunHandle(run_id, swarm.settings).status()).output == whole
        history = await raw(client.get_workflow_handle(run_id))
        assert (b"hailstorm" in history, b"Larkspur" in history) == (not key, not key)
        await swarm.delete_async(run_id)
    theirs = DataConverter(payload_codec=codec)
    replayer = Replayer(workflows=[Intake], data_converter=theirs, plugins=[swarm.plugin()])
    await replayer.replay_workflow(await parent.fetch_history())


@pytest.mark.slow
async def test_a_parent_gets_outputs_that_are_too_large_for_a_payload(company):
    copies = [TRIAGE["nodes"][1] | {"id": f"copy{n}", "depends_on": []} for n in range(5)]
    async with company({"triage": TRIAGE | {"nodes": copies}}, KEY) as (swarm, client):
        args = ["triage", {"task_queue": swarm.task_queue, "inputs": {"claim": ""}}]
        queue = f"theirs-{swarm.task_queue}"
        sizes = await client.execute_workflow(Measure.run, args=args, id=queue, task_queue=queue)
    assert sizes == [5 * len(LONG) + 8, *[len(LONG)] * 5]


async def test_a_parent_is_told_why_its_run_failed(company):
    async with company({"triage": TRIAGE}, KEY) as (swarm, client):
        with pytest.raises(WorkflowFailureError) as raised:
            await (await intake(swarm, client, "triag")).result()
    assert "Did you mean 'triage'" in raised.value.cause.cause.message


@pytest.mark.parametrize("codec", [None, Scrambler()])
async def test_their_payloads_and_their_loop_are_as_they_were(company, run_id, codec):
    async with company({"triage": TRIAGE}, KEY, codec) as (swarm, client):
        queue = f"theirs-{swarm.task_queue}"
        echo = await client.start_workflow(Echo.run, LONG, id=run_id, task_queue=queue)
        assert await echo.result() == LONG
        request = {"workflow": "triage", "inputs": {"claim": "hail"}}
        state = await client.execute_workflow(
            "SmytheRun", request, id=f"{run_id}-run", task_queue=swarm.task_queue
        )
        assert state["status"] == "completed"
        assert asyncio.get_running_loop().get_task_factory() is None
    first, *_, last = (await echo.fetch_history()).events
    as_before = await DataConverter(payload_codec=codec).encode([LONG])
    assert first.workflow_execution_started_event_attributes.input.payloads == as_before
    assert last.workflow_execution_completed_event_attributes.result.payloads == as_before


@pytest.mark.slow
async def test_our_worker_lasts_as_long_as_any_of_theirs_and_finishes_its_calls(
    company, sim, run_id
):
    async with company({"slow": {"nodes": [node("a", sim={"hold": 0})]}}) as (swarm, client):
        async with Worker(client, task_queue=run_id, workflows=[Echo]):
            pass
        with pytest.raises(BadInput, match="is the engine's"):
            Worker(client, task_queue=swarm.task_queue, workflows=[Echo])
        run = await client.start_workflow(
            "SmytheRun", {"workflow": "slow"}, id=run_id, task_queue=swarm.task_queue
        )
        await eventually(lambda: sim.calls)
        asyncio.get_running_loop().call_later(0.5, sim.release)
    assert b"<a> done" in await raw(run)


async def test_a_failure_of_our_worker_stops_theirs_and_says_why(company, monkeypatch):
    monkeypatch.setenv("SMYTHE_WEBHOOK_URL", "not a url")
    with pytest.raises(BadInput, match="SMYTHE_WEBHOOK"):
        async with company({"triage": TRIAGE}):
            await asyncio.sleep(60)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["", KEY], ids=["plain", "encrypted"])
async def test_a_schedule_runs_a_graph_again_and_again(company, run_id, key, monkeypatch):
    # Temporal hands each run the last one's result, which is then in that one's store.
    monkeypatch.setattr(converter, "LARGEST_PAYLOAD", 400)
    async with company({"triage": TRIAGE}, key) as (swarm, client):
        action = schedule_action(
            "triage", id=run_id, task_queue=swarm.task_queue, inputs={"claim": "hailstorm"}
        )
        schedule = await client.create_schedule(run_id, Schedule(action, ScheduleSpec()))
        for count in (1, 2):

            async def started(count=count):
                return (await schedule.describe()).info.recent_actions[count - 1 :]

            await schedule.trigger(overlap=ScheduleOverlapPolicy.BUFFER_ONE)
            id = (await eventually(started))[0].action.workflow_id
            result = await asyncio.wait_for(AsyncRunHandle(id, swarm.settings).result(), 60)
            assert result.output == LONG + "hailstorm"
            assert (b"hailstorm" in await raw(client.get_workflow_handle(id))) == (not key)
            await asyncio.sleep(1.1)  # an id ends in the second at which it was started
        await schedule.delete()


async def test_an_attached_run_gives_the_loop_its_task_factory_back(swarm):
    await swarm.execute_async(graph(node("a")))
    assert asyncio.get_running_loop().get_task_factory() is None
