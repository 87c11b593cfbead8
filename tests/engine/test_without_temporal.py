"""Revisions, resumes and failure policies, with the scheduler on a plain event loop.

Steps are answered by a script in place of a worker, so each test takes milliseconds.
"""

import asyncio
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.engine.scheduler import Scheduler
from smythe_temporal.nodes.workflow import run_graph
from smythe_temporal.spec.carry import Carry, Resume, Signal
from smythe_temporal.spec.journal import ENGINE_REVISION, Journal, Outcome
from smythe_temporal.spec.request import Plan
from tests.support.graphs import gate, graph, statuses


class ScriptedDispatcher:
    """`script` lists the statuses of a node's first steps. The rest succeed."""

    def __init__(self, run):
        self._run = run
        self.cache = SimpleNamespace(expect=lambda path, texts, start: None)

    def when_free(self, priority, start):
        asyncio.get_running_loop().call_soon(start)

    async def run(self, priority, ticket, request):
        await asyncio.sleep(0)
        self._run.steps.append(f"{ticket.node} {ticket.key}")
        status = next(self._run.script.get(ticket.node, iter(())), "ok")
        text = f"{ticket.node} {ticket.key}"
        outcome = Outcome(status=status, result={"text": text}, cost_usd=1, error="It broke.")
        outcome.sent = ticket.node != "unsent"
        self._run.journal.settle(ticket, outcome)
        return outcome


class Run:
    def __init__(self, *nodes, **script):
        prices = dict.fromkeys(["m", "spare"])
        plan = Plan(
            fingerprint="", tenant="", graph=graph(*nodes), max_concurrency=8, prices=prices
        )
        self.journal = Journal(version=ENGINE_REVISION, plan=plan)
        self.script = {node: iter(each) for node, each in script.items()}
        self.steps = []

    async def go(self, *votes, resume=False):
        """One execution, from the journal as it would be stored, until it ends or waits."""
        carry = Carry.model_validate_json(Carry(journal=self.journal).model_dump_json())
        self.journal = (carry.resumed(Resume()) if resume else carry).journal
        live = LiveRun("r", "q", self.journal, lambda: datetime.now(UTC))
        scheduler = Scheduler(live)
        scheduler.dispatcher = ScriptedDispatcher(self)
        signals = [{"by": "ann", "comment": "Again.", "shown": "", **vote} for vote in votes]
        scheduler.gates.begin([])
        work = asyncio.create_task(run_graph(scheduler))
        for args in [None, *signals]:
            if args:
                scheduler.gates.receive(Signal(name="decide", args=[args], at=live.now()))
                await scheduler.gates.judge_next()
            for _ in range(200):
                await asyncio.sleep(0)
        self.status = live.ending[0] if live.ending else "completed" if work.done() else "waiting"
        work.cancel()
        return statuses(live.state())


def agent(id, *depends_on, **keys):
    return {"id": id, "model": "m", "depends_on": list(depends_on), **keys}


@pytest.mark.parametrize(
    ("keys", "outcomes", "steps", "end"),
    [
        ({}, ["failed"], 1, "failed"),
        ({"failure_policy": "retry"}, ["failed"], 2, "completed"),
        ({"failure_policy": "retry"}, ["failed"] * 2, 2, "failed"),
        ({"failure_policy": "retry"}, ["rejected"], 1, "failed"),
        ({"failure_policy": "skip"}, ["failed"], 1, "skipped"),
        ({"failure_policy": "skip", "max_retries": 2}, ["failed"] * 3, 3, "skipped"),
        ({"failure_policy": "skip", "max_retries": 2}, ["unavailable"], 1, "failed"),
        ({"failure_policy": "skip"}, ["busy"], 1, "failed"),
        ({"fallback_models": ["spare"]}, ["unavailable"], 2, "completed"),
        ({}, ["lost"] * 5, 6, "completed"),
        ({}, ["lost"] * 6, 6, "failed"),
    ],
)
async def test_a_policy_decides_what_follows_a_failure(keys, outcomes, steps, end):
    run = Run(agent("a", **keys), a=outcomes)
    assert (await run.go(), len(run.steps)) == ({"a": end}, steps)


async def test_a_step_that_is_always_lost_before_it_is_sent_does_not_loop_for_ever():
    run = Run(agent("unsent"), unsent=["lost"] * 100)
    assert (await run.go(), len(run.steps)) == ({"unsent": "failed"}, 26)


async def test_a_containers_retry_repeats_only_what_failed_inside():
    part = {"id": "s", "kind": "subgraph", "nodes": [agent("a"), agent("b", "a")]}
    run = Run(part | {"failure_policy": "retry"}, **{"s/b": ["failed"]})
    await run.go()
    assert run.steps == ["s/a r0/a1/t0/m0/0", "s/b r0/a1/t0/m0/0", "s/b r0/a2/t0/m0/0"]


async def test_only_a_resume_tries_a_failed_node_again_and_never_a_skipped_one():
    run = Run(agent("a", failure_policy="skip"), agent("b", "a"), a=["failed"], b=["failed"])
    assert await run.go() == await run.go() == {"a": "skipped", "b": "failed"}
    assert await run.go(resume=True) == {"a": "skipped", "b": "completed"}
    assert run.steps == ["a r0/a1/t0/m0/0", "b r0/a1/t0/m0/0", "b r0/a2/t0/m0/0"]


async def test_a_revision_redoes_its_target_and_what_followed_and_asks_again():
    run = Run(agent("a"), agent("b"), agent("c", "a"), gate("ok", ["a", "b"]))
    await run.go({"gate": "ok", "decision": "revise", "node": "a"})
    assert run.steps[3:] == ["a r1/a1/t0/m0/0", "c r1/a1/t0/m0/0"]
    await run.go({"gate": "ok", "decision": "approve"})
    assert run.status == "waiting"
    await run.go({"gate": "ok#2", "decision": "approve"})
    assert (run.status, len(run.steps)) == ("completed", 5)


async def test_a_revision_that_would_repeat_a_side_effect_is_refused():
    pay = {"id": "pay", "kind": "activity", "activity": "pay", "depends_on": ["a"]}
    run = Run(agent("a"), pay, gate("ok", ["a"]))
    await run.go({"gate": "ok", "decision": "revise"})
    assert "side effect" in run.journal.ignored_decisions[0].reason and len(run.steps) == 2


async def test_a_resume_asks_a_rejected_gate_again():
    run = Run(gate("ok"), agent("a", "ok"))
    await run.go({"gate": "ok", "decision": "reject"})
    await run.go()
    assert (run.status, run.steps) == ("rejected", [])
    await run.go({"gate": "ok#2", "decision": "approve"}, resume=True)
    assert run.status == "completed"
