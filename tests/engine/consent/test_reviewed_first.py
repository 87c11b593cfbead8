"""What acts waits for the reviewers of its inputs, but for those that depend on it."""

import asyncio

import pytest

from tests.engine.consent.parts import call, critic, inside, teller, wire
from tests.support.graphs import (
    eventually,
    finish,
    gate,
    graph,
    node,
    resumed,
    statuses,
    waiting_at,
)

DRAFT = node("draft", sim={"say": ["wrong", "right"]})
SLOW = {"sleep": 0.3}
CRITIC = critic("critic", "draft", False, True, sim=SLOW)
PUBLISH = call("publish", ["draft"], args=["${draft}"])


async def test_an_activity_gets_only_the_approved_draft(bank, effects, every_way):
    state = await finish(bank, graph(DRAFT, CRITIC, PUBLISH, max_concurrency=2))
    assert (state.status, effects) == ("completed", ["right"])


async def test_an_agent_reads_at_once_and_acts_after_the_review(bank, sim, effects, every_way):
    agent = {"id": "a", "depends_on": ["draft"], "agent": teller("a", ["balance", {}], wire(5))}
    held = critic("critic", "draft", False, True, depends_on=["go"])
    handle = await bank.start_async(graph(DRAFT, gate("go"), held, agent))
    await waiting_at(handle, "go")
    await eventually(lambda: sim.counts["a"] == 2)
    await handle.approve("go")
    assert ((await handle.wait()).status, effects) == ("completed", [5])
    assert "right" in sim.of("a")[-1].prompt


SHAPES = {
    "indirect": [CRITIC, node("middle", ["draft"]), call("publish", ["middle"])],
    "in a subgraph": [CRITIC, inside("s", inside("t", call("publish")), depends_on=["draft"])],
    "in a map": [
        CRITIC,
        {"id": "m", "kind": "map", "over": ["x"], "depends_on": "draft", "each": call("publish")},
    ],
    "a second reviewer": [
        critic("first", "draft", True),
        critic("second", "first", False, True, sim=SLOW),
        PUBLISH,
    ],
    "a reviewer that is asked again": [
        node("rules"),
        critic("of-rules", "rules", False, True, sim=SLOW),
        critic("critic", "draft", True, False, True, depends_on=["rules"]),
        PUBLISH,
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_nothing_acts_before_the_last_review(bank, sim, effects, shape):
    state = await finish(bank, graph(DRAFT, *SHAPES[shape]))
    assert (state.status, len(effects), sim.counts["draft"]) == ("completed", 1, 2)
    assert effects != ["wrong"]


async def test_a_reviewer_behind_a_gate_in_a_subgraph_is_waited_for(bank, effects):
    check = inside("s", gate("ok"), critic("critic", "ok", True), depends_on=["draft"])
    handle = await bank.start_async(graph(DRAFT, check, PUBLISH))
    assert statuses(await waiting_at(handle, "s/ok"))["publish"] == "pending" and effects == []
    await handle.approve("s/ok")
    assert ((await handle.wait()).status, len(effects)) == ("completed", 1)


@pytest.mark.slow
async def test_a_map_starts_no_more_items_while_one_waits(bank, sim, effects, every_way):
    each = {"agent": teller("item", wire(5))}
    items = {"id": "m", "kind": "map", "over": list("abcdef"), "depends_on": "draft", "each": each}
    held = critic("critic", "draft", True, depends_on=["go"])
    handle = await bank.start_async(graph(DRAFT, gate("go"), held, items, max_concurrency=1))
    await waiting_at(handle, "go")
    await eventually(lambda: sim.counts["item"])
    await asyncio.sleep(0.5)
    assert sim.counts["item"] <= 2 and effects == []
    await handle.approve("go")
    assert ((await handle.wait()).status, effects) == ("completed", [5] * 6)


async def test_what_only_reads_does_not_wait(bank):
    held = critic("critic", "draft", True, depends_on=["go"])
    work = graph(DRAFT, gate("go", ["look"]), held, call("look", ["draft"], "balance"))
    assert statuses(await waiting_at(await bank.start_async(work), "go"))["look"] == "completed"


async def test_a_reviewer_that_needs_the_effect_is_not_waited_for(bank, effects):
    work = graph(DRAFT, PUBLISH, critic("critic", "draft", True, depends_on=["publish"]))
    assert ((await finish(bank, work)).status, effects) == ("completed", ["wrong"])


async def test_two_effects_do_not_wait_for_each_other(bank, effects, every_way):
    nodes = [
        each
        for own, other in ("ab", "ba")
        for each in (
            node(own),
            call(f"send-{own}", [own], "publish"),
            critic(f"of-{own}", own, True, depends_on=[f"send-{other}"]),
        )
    ]
    assert ((await finish(bank, graph(*nodes))).status, len(effects)) == ("completed", 2)


async def test_a_draft_that_is_never_approved_is_never_published(bank, effects, run_id):
    never = critic("critic", "draft", False, False, True, max_revisions=1)
    state = await finish(bank, graph(DRAFT, never, PUBLISH), id=run_id)
    assert (state.status, effects) == ("failed", [])
    assert ((await resumed(bank, run_id)).status, effects) == ("completed", ["right"])


@pytest.mark.parametrize(("policy", "published"), [("skip", 0), ("retry", 1)])
async def test_a_failure_beside_it_leaves_nothing_waiting(bank, effects, policy, published):
    say = ["No verdict.", '{"approved": true, "feedback": ""}']
    broken = node("critic", sim={**SLOW, "say": say}, reviews="draft")
    send = inside("send", call("publish", failure_policy="skip"), depends_on=["draft"])
    state = await finish(bank, graph(inside("s", DRAFT, broken, send, failure_policy=policy)))
    assert (state.status, len(effects)) == ("completed", published)
