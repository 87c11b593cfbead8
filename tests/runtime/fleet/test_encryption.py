import asyncio
import base64
import json
import os

import pytest
from google.protobuf.json_format import MessageToJson, Parse
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.client import Client
from temporalio.common import RawValue

from smythe_temporal import Swarm
from smythe_temporal.client.listing import list_runs
from smythe_temporal.client.status import state_of
from smythe_temporal.planning.outcomes import PlannerMemory
from smythe_temporal.runtime.connection import connect
from smythe_temporal.runtime.converter import StoreCodec
from smythe_temporal.runtime.seals import Seals
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.storage.keys import Keyring
from smythe_temporal.storage.streams import Reply, Streams
from smythe_temporal.storage.values import Store, safe_name
from smythe_temporal.web.codec import decode_payloads, encode_payloads
from tests.support.graphs import eventually, finish, gate, graph, node, resumed, waiting_at

OLD, NEW = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))
APPROVAL = {"gate": "signoff", "decision": "approve", "by": "ana"}


@pytest.fixture
def keyed(home, monkeypatch, run_id):
    """Makes a Swarm that has these keys."""

    def swarm(keys, **options):
        monkeypatch.setenv("SMYTHE_ENCRYPTION_KEY", keys)
        return Swarm(task_queue=run_id, **options)

    return swarm


@pytest.fixture
async def stock(connection):
    """A Temporal client that has no key and none of our code."""
    return await Client.connect(connection.client.service_client.config.target_host)


async def as_temporal_has_it(stock, run_id):
    seen = [(await stock.get_workflow_handle(run_id).describe()).raw_description]
    async for run in stock.list_workflows(f"WorkflowId = '{run_id}'"):
        history = await stock.get_workflow_handle(run_id, run_id=run.run_id).fetch_history()
        seen += [run.raw_info, *history.events]
    return b"".join(each.SerializeToString() for each in seen)


@pytest.mark.parametrize("keys", [OLD, ""], ids=["encrypted", "plain"])
async def test_a_key_leaves_nothing_of_a_run_readable(keyed, keys, stock, home, run_id, continuing):
    def file_it(text: str) -> str:
        raise ValueError(f"No cabinet for {text}")

    work = graph(
        node("Heron-memo", sim={"say": "Heron is sound", "pad": 5000}),
        gate("Heron-gate", ["Heron-memo"], label="Buy Heron?", timeout_s=600),
        {"id": "f", "kind": "activity", "activity": "file_it", "args": ["Heron"]}
        | {"depends_on": ["Heron-gate"]},
        goal="Assess Heron",
    )
    swarm = keyed(keys, activities=[file_it])
    handle = await swarm.start_async(work, id=run_id, tenant="Heron")
    await waiting_at(handle, "Heron-gate")
    await handle.approve("Heron-gate", by="Heron's counsel", comment="Heron is fine")
    assert "No cabinet for Heron" in (await handle.wait()).error
    assert (await resumed(swarm, run_id)).status == "failed"
    stored = [path.read_bytes() for path in home.glob(f"values/*/*/{safe_name(run_id)}/*")]
    assert len(stored) >= 2
    for data in [await as_temporal_has_it(stock, run_id), b"".join(stored)]:
        assert (b"Heron" in data) == (not keys)


async def test_a_key_covers_what_a_run_puts_in_the_database(keyed, home, run_id):
    swarm = keyed(OLD)
    await finish(swarm, graph(node("a"), goal="Assess Osprey"), tenant=run_id)
    database, reply = swarm.settings.database(), Reply(run_id, "1", 1)
    await Streams(database).append(run_id, reply, 0, "Osprey is")
    assert await Streams(database).read(run_id, {}) == [(reply, "Osprey is")]
    assert [run.goal for run in PlannerMemory(database).runs(run_id)] == ["Assess Osprey"]
    held = b"".join(path.read_bytes() for path in home.glob("sql/*"))
    assert run_id.encode() in held and b"Osprey" not in held
    assert PlannerMemory(keyed(NEW).settings.database()).runs(run_id) == []


async def test_a_wait_is_explained_to_those_with_the_key(keyed, stock, run_id):
    busy = node("a", sim={"fail": [429], "retry_after": 60})
    handle = await keyed(OLD).start_async(graph(busy), id=run_id)

    async def explained():
        return "simulated 429" in ((await handle.status()).stalled or "")

    await eventually(explained)
    held = await as_temporal_has_it(stock, run_id)
    assert b"simulated" not in held and b"waited_s" not in held
    await handle.cancel()


async def test_a_stock_client_starts_and_decides_in_plain_json(keyed, stock, run_id):
    swarm = keyed(OLD)
    async with swarm.worker():
        request = {"graph": {"nodes": [node("a"), gate("signoff", ["a"])]}}
        handle = await stock.start_workflow("SmytheRun", request, id=run_id, task_queue=run_id)
        await eventually(lambda: open_gates(swarm, run_id))
        await handle.signal("decide", APPROVAL)
        assert (await resumed(swarm, run_id)).output == "<a> done"


async def state(swarm, run_id):
    async with connect(swarm.settings) as connection:
        return await state_of(connection, run_id)


async def open_gates(swarm, run_id):
    return (await state(swarm, run_id)).waiting_for


@pytest.mark.slow
@pytest.mark.parametrize("before", [OLD, ""], ids=["rotated", "turned on"])
async def test_an_open_run_goes_on_under_a_new_key(keyed, before, sim, run_id):
    work = graph(node("a", sim={"pad": 5000}), gate("signoff", ["a"]), node("b", ["signoff"]))
    swarm = keyed(before)
    async with swarm.worker():
        await waiting_at(await swarm.start_async(work, id=run_id, detach=True), "signoff")
    swarm = keyed(f"{NEW},{OLD}")
    async with swarm.worker():
        handle = await swarm.reopen(run_id, detach=True)
        await handle.approve("signoff", by="ana")
        assert (await handle.wait()).status == "completed"
    assert sim.counts == {"a": 1, "b": 1} and "<a> done x x" in sim.of("b")[0].prompt


@pytest.mark.parametrize("wrong", ["", NEW], ids=["missing", "wrong"])
async def test_without_its_key_a_run_is_never_shown_wrongly(keyed, wrong, run_id, caplog):
    done, waiting = run_id, f"{run_id}-open"
    await finish(keyed(OLD), graph(node("a")), id=done)
    handle = await keyed(OLD).start_async(graph(gate("signoff")), id=waiting)
    await waiting_at(handle, "signoff")
    keyed(wrong)
    names_it = f"with the key {Keyring(OLD).ids[0]}, and SMYTHE_ENCRYPTION_KEY"
    async with connect(Settings.from_environment()) as connection:
        for id in (done, waiting):
            with pytest.raises(MissingKey, match=names_it):
                await state_of(connection, id)

        async def left_out():  # Temporal's list lags behind its runs
            assert not {done, waiting} & {each.id for each in await list_runs(connection)}
            return "left out of the list" in caplog.text and names_it in caplog.text

        await eventually(left_out)
    await handle.cancel()


@pytest.mark.slow
@pytest.mark.parametrize("wrong", ["", NEW], ids=["missing", "wrong"])
async def test_a_worker_without_the_key_does_no_harm_and_says_so(keyed, wrong, sim, run_id):
    async def explained():
        return "SMYTHE_ENCRYPTION_KEY" in ((await handle.status()).stalled or "")

    handle = await keyed(OLD).start_async(graph(node("a")), id=run_id, detach=True)
    async with keyed(wrong).worker():
        await eventually(explained)
    async with keyed(OLD).worker():
        assert (await asyncio.wait_for(handle.wait(), 60)).status == "completed"
    assert sim.counts == {"a": 1}


async def test_a_changed_or_borrowed_decision_is_ignored(keyed, stock, run_id):
    handle = await keyed(OLD).start_async(graph(gate("signoff")), id=run_id)
    await waiting_at(handle, "signoff")
    store = Store("unused", "default", Keyring(OLD))
    [borrowed] = await StoreCodec(Seals(store), "another-run").encode([as_payload(APPROVAL)])
    renamed = Payload(metadata={**borrowed.metadata, "smythe-run": run_id.encode()})
    renamed.data = borrowed.data
    for payload in (borrowed, renamed, Payload(metadata=renamed.metadata, data=b"junk")):
        await stock.get_workflow_handle(run_id).signal("decide", RawValue(payload))

    async def all_judged():  # a signal stays out of history while a workflow task is under way
        after = await waiting_at(handle, "signoff")
        return len(after.ignored_decisions) == 3 and after

    assert not (await eventually(all_judged)).decisions
    typed_in = Parse(encode_payloads(store, body(as_payload(APPROVAL))), Payloads()).payloads[0]
    assert b"signoff" not in typed_in.data
    await stock.get_workflow_handle(run_id).signal("decide", RawValue(typed_in))
    assert (await handle.wait()).status == "completed"


def as_payload(value):
    return Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(value).encode())


def body(*payloads):
    return MessageToJson(Payloads(payloads=payloads)).encode()


@pytest.mark.parametrize("keys", [OLD, ""], ids=["encrypted", "plain"])
async def test_the_codec_server_decodes_only_the_runs_that_may_be_read(tmp_path, keys):
    async def may_read(run_id):
        return run_id == "mine"

    store, small, large = Store(str(tmp_path), "default", Keyring(keys)), "hi", "x" * 300_000
    mine = await StoreCodec(Seals(store), "mine").encode([as_payload(small), as_payload(large)])
    [theirs] = await StoreCodec(Seals(store), "theirs").encode([as_payload("y" * 300_000)])
    answer = await decode_payloads(store, body(*mine, theirs), may_read)
    assert list(Parse(answer, Payloads()).payloads) == [
        as_payload(small),
        as_payload(large),
        theirs,
    ]


@pytest.mark.parametrize(
    "sent",
    [b"", b"\xff", b"3", b'{"payloads": 3}', b'{"payloads": [{"data": 1}]}', b"[" * 99999],
    ids=lambda sent: repr(sent[:20]),
)
def test_the_codec_server_refuses_what_is_not_payloads(tmp_path, sent):
    with pytest.raises(BadInput, match="payloads"):
        encode_payloads(Store(str(tmp_path), "default"), sent)
