import asyncio
import json
from datetime import UTC, datetime

import pytest

from smythe_temporal import BadInput
from smythe_temporal.cli.display import overview
from smythe_temporal.client import control
from smythe_temporal.client.results import executions_of
from smythe_temporal.engine import scheduler
from smythe_temporal.runtime.preview import preview
from smythe_temporal.spec import waits as limits
from smythe_temporal.spec.carry import Carry, Resume, Signal
from smythe_temporal.spec.journal import ENGINE_REVISION, Journal
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.validation import graph_mistakes
from tests.support.graphs import eventually, gate, graph, node, resumed, statuses, until, waiting_at

CASE = {"type": "object", "required": ["case"]}


def wait(id, depends_on=(), **keys):
    keys = keys if "for_s" in keys else {"event": "police", **keys}
    return {"id": id, "kind": "wait", "depends_on": list(depends_on), **keys}


def event(data=None, name="police", **keys):
    return "send", {"event": name, "data": data, **keys}


def approval(name, decision="approve"):
    vote = {"gate": name, "decision": decision, "by": "ann", "comment": "Again."}
    return "decide", vote


class Run:
    """Executions with no Temporal, each from the stored form of the journal before it."""

    def __init__(self, *nodes):
        plan = Plan(fingerprint="", tenant="", graph=graph(*nodes), max_concurrency=1)
        self.journal = Journal(version=ENGINE_REVISION, plan=plan)
        self.go()

    def go(self, *signals, resume=False):
        inbox = [Signal(name=name, args=[arg], at=datetime.now(UTC)) for name, arg in signals]
        carry = Carry.model_validate_json(Carry(journal=self.journal).model_dump_json())
        carry = carry.resumed(Resume()) if resume else carry
        live = preview(carry.model_copy(update={"inbox": inbox}), "r", "q")
        self.journal, self.state, self.ending = live.journal, live.state(), live.ending
        return {each.id: each.output for each in self.state.nodes if each.status == "completed"}

    def let_time_pass(self):
        for record in self.journal.nodes.values():
            for each in record.waits.values():
                each.until = each.until and datetime(2020, 1, 1, tzinfo=UTC)


def test_early_events_are_kept_through_a_resume_and_each_ends_one_wait():
    run = Run(gate("ok"), wait("a", ["ok"]), wait("b", ["a"]), wait("c", ["b"]))
    run.go(event(1, id="x"), event(1, id="x"), event())
    assert run.state.kept_events == {"police": 2}
    run.go(resume=True)
    assert run.go(approval("ok"), event(3, id="x")) == {"ok": None, "a": "1", "b": "{}"}
    assert (run.state.status, run.state.kept_events) == ("waiting", {})
    assert "c waits for the event 'police'.\n  smythe-temporal send r police" in overview(run.state)


@pytest.mark.parametrize(
    ("signal", "reason"),
    [
        (event({"file": 1}), "'case' is a required property"),
        (event({"case": 1}, "polcie"), "Did you mean 'police'?"),
        (event({"case": "x" * 64_000}), "may be 64,000"),
        (event({"case": float("nan")}), "not plain JSON"),
        (("send", "police"), "one JSON object"),
        (("send", {"event": "police", "dta": 1}), "dta"),
        (("pause", "now"), "takes no argument"),
    ],
)
def test_a_useless_signal_is_logged_and_ignored(signal, reason):
    run = Run(wait("a", output_schema=CASE))
    assert run.go(signal) == {} and reason in run.state.ignored_decisions[0].reason
    assert (run.state.status, run.state.kept_events) == ("waiting", {})
    assert run.go(event({"case": 1})) == {"a": '{"case": 1}'}


def test_an_event_goes_to_the_wait_that_it_fits_though_that_opens_later():
    run = Run(wait("a", output_schema=CASE), wait("b", ["a"], output_schema={"type": "string"}))
    assert run.go(event("K"), event({"case": 1})) == {"a": '{"case": 1}', "b": '"K"'}


def test_a_full_mailbox_still_lets_an_open_wait_end(monkeypatch):
    monkeypatch.setattr(limits, "MAX_KEPT_EVENTS", 2)
    run = Run(wait("a"), wait("b", ["a"], event="later"))
    run.go(*(event(number, "later") for number in range(3)))
    assert run.state.kept_events == {"later": 2} and len(run.state.ignored_decisions) == 1
    assert run.go(event()) == {"a": "{}", "b": "0"}


def test_a_late_event_is_kept_for_the_next_wait():
    run = Run(wait("a", timeout_s=60, on_timeout="continue"), wait("b", ["a"]))
    run.let_time_pass()
    assert run.go(event("late")) == {"a": "null", "b": '"late"'}


def test_only_a_resume_after_a_timeout_starts_the_clock_again():
    run = Run(wait("a", timeout_s=60))
    before = run.state.waits
    run.go(resume=True)
    assert run.state.waits == before
    run.let_time_pass()
    for _ in range(2):
        run.go()
        assert "No event 'police' came by" in run.ending[1]
    run.go(resume=True)
    assert run.ending is None and run.state.waits[0].until > before[0].until


def test_a_revision_withdraws_the_waits_after_its_target():
    run = Run(wait("a"), wait("b", ["a"], event="other"), gate("ok", ["a"]))
    run.go(event(1))
    assert run.go(approval("ok", "revise"), event(2, "other")) == {}
    assert [each.node for each in run.state.waits] == ["a"]
    assert run.go(event(3)) == {"a": "3", "b": "2"}


def test_a_paused_run_takes_decisions_and_starts_no_new_clock():
    run = Run(gate("ok"), wait("a", ["ok"], for_s=60), gate("next", ["ok"], timeout_s=60))
    run.go(("pause", {}), approval("ok"))
    run.go()
    assert statuses(run.state) == {"ok": "completed", "a": "pending", "next": "pending"}
    assert (run.state.status, run.state.waits, run.state.waiting_for) == ("paused", [], [])
    run.go(("resume", {}))
    assert (run.state.status, len(run.state.waits), len(run.state.waiting_for)) == ("waiting", 1, 1)


@pytest.mark.parametrize(
    ("keys", "mistake"),
    [
        ({"event": None}, "needs either"),
        ({"event": "a", "for_s": 1}, "needs either"),
        ({"for_s": 1, "timeout_s": 2}, "goes with an `event`"),
        ({"on_timeout": "continue"}, "Add `timeout_s`"),
        ({"event": "${who}"}, "not an input"),
        ({"output_schema": {"type": "thing"}}, "JSON Schema"),
    ],
)
def test_a_mistake_in_a_wait_is_named(keys, mistake):
    assert mistake in graph_mistakes(graph(wait("a", **keys)))[0].text


async def open_waits(handle):
    async def found():
        return (await waiting_at(handle)).waits

    return await eventually(found)


async def test_events_and_timers_hold_no_slot_and_hand_their_texts_on(swarm, sim, every_way):
    each = {"kind": "wait", "event": "quote-${item}"}
    work = graph(
        {"id": "quotes", "kind": "map", "over": ["x", "y"], "each": each},
        node("draft"),
        wait("cool", ["draft"], for_s=0.1),
        node("letter", ["quotes", "cool"]),
    )
    handle = await swarm.start_async(work, max_concurrency=1)
    await eventually(lambda: sim.of("draft"))
    await handle.send("quote-y", {"long": "y" * 3000})
    with pytest.raises(BadInput, match="awaits no event"):
        await handle.send("offer-x")
    await handle.send("quote-x", "cheap", id="1")
    state = await asyncio.wait_for(handle.wait(), 60)
    prompt = sim.of("letter")[0].prompt
    assert state.status == "completed" and "<draft> done" in prompt
    assert prompt.index("cheap") < prompt.index("y" * 3000)
    assert (await handle.send("quote-x", "cheap", id="1")).status == "completed"
    with pytest.raises(BadInput, match="has ended as completed"):
        await handle.send("quote-x", "cheap", id="2")


@pytest.mark.slow
async def test_with_no_worker_an_event_counts_by_when_it_was_sent(swarm, run_id):
    keys = {"timeout_s": 6, "on_timeout": "continue"}
    work = graph(wait("early", event="a", **keys), wait("late", event="b", **keys))
    handle = await swarm.start_async(work, id=run_id)
    end = (await open_waits(handle))[0].until
    await handle.leave()
    await handle.send("a", 1)
    await asyncio.sleep((end - datetime.now(UTC)).total_seconds() + 0.2)
    shown = await handle.send("b", 2)
    for state in (shown, await resumed(swarm, run_id)):
        assert [each.output for each in state.nodes] == ["1", "null"]


@pytest.mark.slow
async def test_a_timer_a_pause_and_an_early_event_outlive_a_stop_and_an_upgrade(
    swarm, connection, run_id, monkeypatch
):
    work = graph(node("a"), node("b"), wait("cool", ["a", "b"], for_s=600), wait("then", ["cool"]))
    handle = await swarm.start_async(work, id=run_id)
    before = await open_waits(handle)
    await handle.send("police", id="1")
    await handle.pause()
    await handle.leave()
    # Its history no longer replays, so the next worker moves it as it would an older release's.
    monkeypatch.setattr(scheduler, "ranks", lambda nodes: {n.id: n.id == "b" for n in nodes})
    handle = await swarm.start_async(work, id=run_id)
    await handle.send("police", id="2")

    async def has_moved():
        return len(await executions_of(connection, run_id)) == 2

    await eventually(has_moved)
    assert (await waiting_at(handle)).status == "paused"
    assert (await handle.cancel()).waits == []
    await handle.leave()
    handle = await swarm.reopen(run_id)
    assert await open_waits(handle) == before
    state = await handle.send("police", id="1")
    assert (state.status, state.kept_events) == ("waiting", {"police": 2})


async def test_a_pause_keeps_the_call_in_flight_and_starts_no_other(swarm, sim, run_id, every_way):
    async with swarm.worker():
        work = graph(node("a", sim={"hold": 0}), node("b", ["a"]))
        handle = await swarm.start_async(work, id=run_id, detach=True)
        await eventually(lambda: sim.calls)
        assert (await handle.pause()).status == "paused"
        sim.release()

        async def settled():
            return statuses(await waiting_at(handle))["a"] == "completed"

        await eventually(settled)
        state = await handle.status()
        assert (state.status, state.reserved_usd, sim.counts) == ("paused", 0, {"a": 1})
        await eventually(lambda: is_listed(swarm, run_id, "paused"))
        state = await asyncio.wait_for((await swarm.reopen(run_id, detach=True)).wait(), 60)
    assert (state.status, state.unconfirmed_usd, sim.counts) == ("completed", 0, {"a": 1, "b": 1})


async def test_a_caller_that_waits_is_told_for_what(swarm, caplog, monkeypatch):
    monkeypatch.setattr(control, "GATE_CHECK_S", 0.05)
    handle = await swarm.start_async(graph(wait("report")))
    result = asyncio.create_task(handle.result())
    await eventually(lambda: "report waits for the event 'police'" in caplog.text)
    await handle.send("police", [1])
    assert (await result).output == "[1]"


async def is_listed(swarm, id, status):
    return id in [each.id for each in await swarm.runs_async(status)]


@pytest.mark.slow
def test_the_commands_work_with_no_worker_and_through_a_crash(app, sim):
    nodes = [wait("report", output_schema=CASE, timeout_s=600), node("letter", ["report"])]
    running = app.start("run", app.graph(nodes), "--id", "r")
    until(lambda: "report waits for the event 'police' until" in running.log())
    app.ok("pause", "r")
    until(lambda: "Paused." in running.log())
    app.crash()
    assert "not JSON" in app.refusal("send", "r", "police", "K-1")
    assert "required" in app.refusal("send", "r", "police", "{}")
    (app.folder / "data.json").write_text(json.dumps({"case": "K-1"}))
    assert app.json("send", "r", "police", "@data.json")["status"] == "paused"
    app.ok("resume", "r")
    assert "K-1" in sim.of("letter")[0].prompt
