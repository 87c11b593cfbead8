"""A company's own activities run as nodes, and no side effect is silently repeated."""

import asyncio
import threading
import time
from dataclasses import dataclass

import pytest
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError

from activities.ratios import compute_ratios
from smythe_temporal import BadInput, Swarm, idempotency_key
from tests.support.graphs import eventually, finish, gate, graph, node, resumed, until, waiting_at


def call(id, name, depends_on=(), **keys):
    return {"id": id, "kind": "activity", "activity": name, "depends_on": list(depends_on), **keys}


@dataclass
class Price:
    usd: int


@pytest.fixture
def keys():
    return []


@pytest.fixture
def paying(home, keys):
    """A Swarm whose `pay` hangs the first time, after it has acted."""

    @activity.defn(name="pay")
    async def pay_once() -> str:
        keys.append(idempotency_key())
        await asyncio.sleep(3600 if len(keys) == 1 else 0)
        return "paid"

    return Swarm(activities=[pay_once])


async def test_arguments_take_their_types_and_results_reach_dependents(home, sim, every_way):
    @activity.defn
    def total(price: Price, count: int, note: str, missing: str | None) -> dict:
        activity.heartbeat("from a thread")
        return {"total": price.usd * count, "note": note, "missing": missing}

    args = {"price": "${quote}", "count": "${n}", "note": "for ${n}", "missing": "${extra}"}
    work = graph(
        node("quote", sim={"say": '{"usd": 7}'}),
        node("extra", sim={"fail": [400]}, failure_policy="skip"),
        call("sum", "total", ["quote", "extra"], args=args),
        inputs={"n": 3},
    )
    state = await finish(Swarm(activities=[total]), work)
    assert state.output == '{"total":21,"note":"for 3","missing":null}'


async def test_own_code_sends_a_draft_back(home, sim, every_way):
    def lint(text: str):
        return {"approved": text == "dated", "feedback": "Name the date. " * 100}

    work = graph(
        node("draft", sim={"say": ["vague", "dated"]}),
        call("lint", "lint", reviews="draft", args=["${draft}"], read_only=True),
        node("memo", ["lint"]),
    )
    await Swarm(activities=[lint]).execute_async(work)
    assert sim.counts == {"draft": 2, "memo": 1} and "Name the date." in sim.of("draft")[1].prompt
    assert "dated" in sim.of("memo")[0].prompt and "vague" not in sim.of("memo")[0].prompt


@pytest.mark.parametrize("result", [{"approved": "no"}, {"approved": False}, None])
async def test_what_is_no_verdict_approves_nothing(home, sim, result):
    def lint():
        return result

    swarm, reviewer = Swarm(activities=[lint]), call("lint", "lint", reviews="draft")
    with pytest.raises(BadInput, match="must change nothing"):
        await swarm.start_async(graph(node("draft"), reviewer))
    work = graph(node("draft"), reviewer | {"read_only": True}, node("memo", ["lint"]))
    assert "lint reviews, so it must return" in (await finish(swarm, work)).error
    assert sim.counts == {"draft": 1}


@pytest.mark.parametrize("blocks", [True, False])
async def test_an_activity_sees_that_it_is_cancelled(home, blocks):
    seen = []

    def blocking():
        activity.wait_for_cancelled_sync(30)
        seen.append(activity.is_cancelled())

    async def awaiting():
        seen.append(activity.is_cancelled())
        try:
            await asyncio.sleep(30)
        finally:
            seen[0] = not seen[0] and activity.is_cancelled()

    work = blocking if blocks else awaiting
    await finish(
        Swarm(activities=[work]), graph(call("a", work.__name__, timeout_s=0.2, read_only=True))
    )
    assert await eventually(lambda: seen) == [True]


async def test_the_next_try_gets_the_last_heartbeats_details(home, run_id):
    def copy() -> list:
        before = activity.info().heartbeat_details
        if (row := before[0]["row"] if before else 0) < 2:
            activity.heartbeat({"row": row + 1}, "of 2")
            raise OSError("down")
        return before

    swarm, work = Swarm(activities=[copy]), graph(call("a", "copy", failure_policy="retry"))
    assert (await finish(swarm, work, id=run_id)).status == "failed"
    assert (await resumed(swarm, run_id)).output == '[{"row":2},"of 2"]'


@pytest.mark.slow
def test_a_heartbeat_reaches_the_server_and_outlives_a_crash_and_a_cancel_arrives(app):
    (app.folder / "own.py").write_text(COPYING)
    app.env["SMYTHE_HEARTBEAT_S"] = "2"
    address, own = app.cluster(), ["--app", "own:swarm"]
    name = app.graph([call("a", "copy", idempotent=True)])
    first = app.start("run", name, "--id", "r", *own)

    async def beats():
        run = await (await Client.connect(address)).get_workflow_handle("r").describe()
        return str(run.raw_description.pending_activities)

    until((app.folder / "from 0").exists)
    until(lambda: "halfway" in asyncio.run(beats()))
    time.sleep(2.5)
    first.kill()
    first.wait()
    app.start("resume", "r", *own)
    until((app.folder / "from 500").exists)
    app.ok("cancel", "r")
    until((app.folder / "cancelled").exists)


COPYING = """
from pathlib import Path
from temporalio import activity
from smythe_temporal import Swarm

def copy():
    row, *_ = activity.info().heartbeat_details or [0]
    Path(f"from {row}").touch()
    while not activity.is_cancelled():
        activity.heartbeat(500, "halfway")
        activity.wait_for_cancelled_sync(0.1)
    Path("cancelled").touch()

swarm = Swarm(activities=[copy])
"""


async def test_blocking_activities_all_run_at_once(home):
    everyone = threading.Barrier(40)  # more than asyncio's own pool has threads

    def meet() -> int:
        return everyone.wait(timeout=60)

    work = graph(*(call(f"n{n}", "meet") for n in range(40)), max_concurrency=40)
    state = await finish(Swarm(activities=[meet]), work)
    assert sorted(map(int, state.output.split())) == list(range(40))


@pytest.mark.parametrize(
    ("error", "calls"), [(OSError("down"), 3), (ApplicationError("down", non_retryable=True), 1)]
)
async def test_an_error_meets_the_nodes_policy_under_one_key(home, keys, error, calls):
    def flaky():
        keys.append(idempotency_key())
        raise error

    work = graph(call("a", "flaky", failure_policy="retry", max_retries=2))
    assert "down" in (await finish(Swarm(activities=[flaky]), work)).error
    assert keys == keys[:1] * calls


@pytest.mark.parametrize(
    ("decision", "ending", "output", "calls"),
    [
        ("approve", "completed", "paid", 2),
        ("revise", "completed", "by hand", 1),
        ("reject", "rejected", None, 1),
    ],
)
async def test_a_person_decides_on_an_unknown_outcome(
    paying, keys, decision, ending, output, calls
):
    handle = await paying.start_async(graph(call("a", "pay", timeout_s=0.2, failure_policy="skip")))
    await waiting_at(handle, "a:unknown")
    await handle.decide("a:unknown", decision, "ops", "by hand")
    state = await handle.wait()
    assert (state.status, state.output, len(keys)) == (ending, output, calls)


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_call_cut_off_by_a_cancel_repeats_only_if_idempotent(
    paying, keys, run_id, idempotent
):
    handle = await paying.start_async(graph(call("a", "pay", idempotent=idempotent)), id=run_id)
    await eventually(lambda: keys)
    await handle.cancel()
    await handle.wait()
    if idempotent:
        assert (await resumed(paying, run_id)).output == "paid" and keys == keys[:1] * 2
    else:
        await waiting_at(await paying.reopen(run_id), "a:unknown")
        assert len(keys) == 1


async def test_a_revision_is_refused_after_a_side_effect(home, sim):
    work = graph(node("draft"), call("mail", "send", ["draft"]), gate("signoff", ["draft", "mail"]))

    def send():
        return "sent"

    handle = await Swarm(activities=[send]).start_async(work)
    await waiting_at(handle, "signoff")
    with pytest.raises(BadInput, match="'mail' has already had a side effect"):
        await handle.revise("signoff", "Again", node="draft")
    await handle.approve("signoff")
    assert (await handle.wait()).status == "completed" and len(sim.calls) == 1


async def test_a_wrong_name_or_argument_is_refused_before_any_spend(paying):
    with pytest.raises(BadInput, match="Did you mean 'pay'"):
        await paying.start_async(graph(call("a", "pey")))
    with pytest.raises(BadInput, match="do not fit pay"):
        await paying.start_async(graph(call("a", "pay", args=[1])))


@pytest.mark.slow
def test_the_shipped_example_files_a_memo_behind_its_gate(app):
    app.ok("init", "credit-memo")
    app.ok(
        "run", "credit-memo.yaml", "--app", "activities.app:swarm", "--model", "offline", "--yes"
    )
    (filed,) = (app.folder / "filed-memos").iterdir()
    assert "revenue growth 52.1%" in filed.read_text("utf-8")


HEADER = (
    "year,revenue,cost_of_sales,operating_profit,current_assets,current_liabilities,debt,equity"
)


ACCOUNTS = f"{HEADER}\n2025,200,50.5,-20,30,10,5,0\n"


@pytest.mark.parametrize(
    "saved",
    [
        ACCOUNTS,
        "Accounts\r\n\r\n" + ACCOUNTS.replace(",", ";").replace("_", " ").title() + ";;;\r\n",
        ACCOUNTS.replace(",", ";").replace(".", ","),
        ACCOUNTS.replace("2025", "2025.0"),
        *(ACCOUNTS.replace("-20", loss) for loss in ["(20)", "20-", "\N{MINUS SIGN}20"]),
    ],
)
def test_ratios_read_accounts_as_spreadsheets_save_them(saved):
    assert compute_ratios(saved) == (
        "In 2025: gross margin 74.8%, operating margin -10.0%, current ratio 3.00, "
        "debt to equity not meaningful."
    )


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (ACCOUNTS.replace("200", "1.200"), r"Line 2: revenue is '1\.200'"),
        (ACCOUNTS.replace("200", '"1,200"'), "Line 2: revenue is '1,200'"),
        (ACCOUNTS.replace("200", "1,200"), "more cells than the header"),
        (ACCOUNTS.replace("-20", "(-20)"), "operating_profit is"),
        (ACCOUNTS + "2025,1,1,1,1,1,1,1", "more than one row"),
    ],
)
def test_ratios_refuse_what_could_be_read_two_ways(saved, words):
    with pytest.raises(ApplicationError, match=words):
        compute_ratios(saved)


async def test_an_activity_that_has_acted_is_not_sent_back_itself(home, sim, keys):
    def send():
        keys.append(idempotency_key())
        return "sent"

    swarm = Swarm(activities=[send])
    work = graph(node("draft"), call("mail", "send"), gate("signoff", ["draft", "mail"]))
    handle = await swarm.start_async(work)
    await waiting_at(handle, "signoff")
    with pytest.raises(BadInput, match=r"'mail' has already had a side effect.*another input"):
        await handle.revise("signoff", "Again")
    await handle.revise("signoff", "Again", node="draft")
    await waiting_at(handle, "signoff#2")
    await handle.approve("signoff#2")
    assert (await handle.wait()).status == "completed" and len(keys) == 1

    red = node("red", sim={"say": '{"approved": false, "feedback": "No"}'}, reviews="mail")
    state = await finish(swarm, graph(call("mail", "send"), red))
    assert "'mail' depends on it" in state.error and len(keys) == 2


async def test_a_string_that_fits_a_schema_arrives_as_text_and_a_skipped_one_as_nothing(home, sim):
    got = []

    def file(name: str, line: str, missing: str | None):
        got.append((name, line, missing))

    text = {"output_schema": {"type": "string"}}
    name = node("name", sim={"say": '"Acme"'}, **text)
    note = node("note", sim={"fail": [400]}, failure_policy="skip", **text)
    filing = {"id": "file", "kind": "activity", "activity": "file", "depends_on": ["name", "note"]}
    filing["args"] = ["${name}", "${name}: ${note}", "${note}"]
    await finish(Swarm(activities=[file]), graph(name, note, filing))
    assert got == [("Acme", "Acme: ", None)]
