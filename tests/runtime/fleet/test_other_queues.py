"""A node calls an activity on a queue of the company's own, whose worker knows nothing of us."""

import asyncio
import base64
import json
import secrets
import shutil
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest
import yaml
from temporalio import activity
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from smythe_temporal import AsyncRunHandle, BadInput, Swarm, Task
from smythe_temporal.client import status
from smythe_temporal.planning.architects import DeterministicArchitect
from tests.support.company import Scrambler
from tests.support.graphs import ROOT, eventually, finish, gate, graph, node, resumed, waiting_at

KEY = base64.b64encode(b"k" * 32).decode()
SCHEMA = {"type": "object", "properties": {"payee": {"type": "string"}, "usd": {"type": "number"}}}
CLAIM = node("claim", sim={"say": '{"payee": "Ines", "usd": 700}'}, output_schema=SCHEMA)


@dataclass
class Claim:
    payee: str
    usd: int


class Payments:
    def __init__(self, connection):
        self.queue, self.calls, self.keys = f"payments-{secrets.token_hex(4)}", [], []
        self._address = connection.client.service_client.config.target_host

    def node(self, id, name, depends_on=(), **keys):
        own = {"activity": name, "task_queue": self.queue, "depends_on": list(depends_on)}
        return {"id": id, "kind": "activity", **own, **keys}

    @asynccontextmanager
    async def worker(self, **options):
        client = await Client.connect(self._address, **options)
        activities = [self.pay, self.hang_once, self.refuse, self.binary]
        async with Worker(client, task_queue=self.queue, activities=activities):
            yield client

    def _note(self, *args):
        self.calls.append(args)
        self.keys.append(activity.info().activity_id.partition(".")[0])

    @activity.defn
    async def pay(self, claim: Claim, usd: int, letter: str) -> dict:
        self._note(claim, usd, letter)
        return {"paid": usd, "receipt": letter.upper()}

    @activity.defn
    async def hang_once(self) -> str:
        self._note()
        await asyncio.sleep(3600 if len(self.calls) == 1 else 0)
        return "paid"

    @activity.defn
    async def refuse(self, options: dict) -> None:
        self._note()
        raise ApplicationError("No funds.", type="Declined", non_retryable=options["final"])

    @activity.defn
    async def binary(self) -> bytes:
        return b"\xff"


@pytest.fixture
def payments(connection):
    return Payments(connection)


def paying(payments, *more):
    letter = node("letter", sim={"say": "Dear Ines. " * 200})
    args = ["${claim}", "${claim.usd}", "${letter}"]
    return [CLAIM, letter, payments.node("pay", "pay", ["claim", "letter"], args=args), *more]


@pytest.mark.slow
async def test_arguments_and_results_are_plain_and_a_resume_pays_once(
    payments, sim, run_id, every_way, monkeypatch
):
    monkeypatch.setenv("SMYTHE_ENCRYPTION_KEY", KEY)
    swarm, work = Swarm(), graph(*paying(payments, node("memo", ["pay"], sim={"fail": [400]})))
    async with payments.worker():
        assert (await finish(swarm, work, id=run_id)).status == "failed"
        result = await swarm.resume_async(run_id)
    assert payments.calls == [(Claim("Ines", 700), 700, "Dear Ines. " * 200)]
    assert (
        json.loads(result.outputs["pay"])["paid"] == 700
        and "DEAR INES. " * 200 in sim.calls[-1].prompt
    )
    assert ("pay", "activity", "ok") in {(x.node, x.name, x.status) for x in result.trace}
    [sent] = await AsyncRunHandle(run_id, swarm.settings).transcript("pay")
    assert sent.arguments[:2] == [{"payee": "Ines", "usd": 700}, 700]


async def test_a_result_that_no_worker_has_seen_is_read_from_history(payments, run_id, monkeypatch):
    monkeypatch.setattr(status, "UNTAKEN_S", 0)
    swarm, work = (
        Swarm(),
        graph(
            payments.node("pay", "pay", args=[{"payee": "Ines", "usd": 7}, 7, ""]),
            gate("ok", ["pay"]),
        ),
    )
    handle = await swarm.start_async(work, id=run_id)

    async def stalled():
        return f"'pay' from the queue {payments.queue!r}" in ((await handle.status()).stalled or "")

    await eventually(stalled)
    await handle.leave()
    async with payments.worker():
        await waiting_at(AsyncRunHandle(run_id, swarm.settings), "ok")
    assert len(payments.calls) == 1


@pytest.mark.parametrize(("final", "calls"), [(False, 2), (True, 1)])
async def test_only_the_nodes_policy_tries_again(payments, final, calls):
    work = graph(payments.node("a", "refuse", args={"final": final}, failure_policy="retry"))
    async with payments.worker():
        assert "It raised Declined: No funds." in (await finish(Swarm(), work)).error
    assert payments.keys == payments.keys[:1] * calls


@pytest.mark.parametrize(
    "by",
    [
        pytest.param("timeout", marks=pytest.mark.slow),
        "shutdown",
        pytest.param("cancel", marks=pytest.mark.slow),
    ],
)
async def test_a_call_that_was_cut_off_is_repeated_only_by_a_decision(payments, run_id, by):
    swarm = Swarm()
    work = graph(payments.node("a", "hang_once", timeout_s=1 if by == "timeout" else None))
    async with payments.worker():
        handle = await swarm.start_async(work, id=run_id)
        await eventually(lambda: payments.calls)
        if by == "cancel":
            await handle.cancel()
            await handle.wait()
            handle = await swarm.reopen(run_id)
        if by != "shutdown":
            await waiting_at(handle, "a:unknown")
    async with payments.worker():
        await waiting_at(handle, "a:unknown")
        assert len(payments.calls) == 1
        await handle.approve("a:unknown")
        assert (await handle.result()).output == "paid" and payments.keys == payments.keys[:1] * 2


@pytest.mark.slow
async def test_a_call_that_no_worker_took_needs_no_decision(payments, connection, run_id):
    swarm = Swarm()
    handle = await swarm.start_async(graph(*paying(payments)), id=run_id)

    async def is_scheduled():
        run = await connection.client.get_workflow_handle(run_id).describe()
        return any(x.activity_type.name == "pay" for x in run.raw_description.pending_activities)

    await eventually(is_scheduled)
    await handle.cancel()
    await handle.wait()
    async with payments.worker():
        assert (await resumed(swarm, run_id)).status == "completed" and len(payments.calls) == 1


async def test_a_result_that_is_not_json_goes_to_a_person(payments):
    async with payments.worker():
        handle = await Swarm().start_async(graph(payments.node("a", "binary")))
        assert "is not JSON" in (await waiting_at(handle, "a:unknown")).waiting_for[0].question


async def test_arguments_too_large_for_temporal_are_not_sent(payments):
    work = graph(payments.node("a", "pay", args=["${text}"]), inputs={"text": "x" * 2_100_000})
    assert "may have 1,500,000" in (await finish(Swarm(), work)).error


@pytest.mark.slow
async def test_with_the_plugin_arguments_go_through_the_companys_codec(payments, tmp_path, run_id):
    (tmp_path / "refund.yaml").write_text(yaml.safe_dump({"nodes": paying(payments)}))
    swarm = Swarm(graphs=tmp_path, task_queue=run_id)
    theirs = DataConverter(payload_codec=Scrambler())
    async with payments.worker(data_converter=theirs, plugins=[swarm.plugin()]):
        handle = await swarm.start_async("refund", detach=True)
        assert json.loads((await handle.result()).output)["paid"] == 700


async def test_only_an_attached_graph_or_the_workers_own_may_name_a_queue(payments, sim, tmp_path):
    work = graph(*paying(payments))

    class Planner(DeterministicArchitect):
        def plan(self, task):
            return work

    (tmp_path / "refund.yaml").write_text(yaml.safe_dump({"nodes": paying(payments)}))
    swarm = Swarm(graphs=tmp_path, architect=Planner(), task_queue=payments.queue + "-ours")
    with pytest.raises(BadInput, match="may name a task_queue"):
        await swarm.start_async(work, untrusted=True)
    assert "may name a task_queue" in (await finish(swarm, Task(goal="Pay."))).error
    changed = graph(*paying(payments), goal="Pay more.")
    wrapped = graph({"id": "inner", "kind": "subgraph", "workflow": "refund"})
    async with swarm.worker():
        for submitted in (changed, wrapped):
            assert "may name a task_queue" in (await finish(swarm, submitted, detach=True)).error
    assert not sim.calls


@pytest.mark.slow
def test_a_sealed_run_is_refused_before_any_spend(app, sim):
    pay = {"id": "pay", "kind": "activity", "activity": "pay", "task_queue": "payments"}
    done = app.call("run", app.graph([node("a"), pay]))
    assert done.returncode and "smythe-temporal server" in done.stderr and not sim.calls


@pytest.mark.slow
def test_a_typescript_activity_runs_as_a_node(app):
    shutil.copy(ROOT / "tests/support/payments.ts", app.folder)
    (app.folder / "package.json").write_text("{}")
    packages = ["@temporalio/worker@1", "@temporalio/activity@1", "tsx@4"]
    subprocess.run(
        ["npm", "install", "--no-audit", "--no-fund", *packages], cwd=app.folder, check=True
    )
    app.env["SMYTHE_ENCRYPTION_KEY"] = KEY
    app.start("--import", "tsx", "payments.ts", app.cluster(), "payments", command="node")
    theirs = {"kind": "activity", "task_queue": "payments"}
    claim = {"payee": "${claim.payee}", "amount": "${claim.usd}"}
    nodes = [
        CLAIM,
        {"id": "pay", "activity": "pay", "args": [claim, 5], "depends_on": ["claim"], **theirs},
        {"id": "ack", "activity": "acknowledge", **theirs},
        {"id": "no", "activity": "refuse", "failure_policy": "skip", **theirs},
    ]
    run = app.json("run", app.graph(nodes))
    outputs = {each["id"]: each["output"] for each in run["nodes"]}
    assert (outputs["pay"], outputs["ack"]) == ('{"reference":"PAY-Ines","total":705}', "null")
    assert "AccountClosed: The account is closed." in run["gaps"][0]["reason"]
    [paid] = map(json.loads, (app.folder / "payments.jsonl").read_text().splitlines())
    assert len(paid.pop("key")) == 32 and paid == {"payee": "Ines", "amount": 700, "fee": 5}
