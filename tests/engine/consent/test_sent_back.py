"""An agent that has acted goes on from its conversation, and needs approval to act again."""

import re

import pytest

from smythe_temporal import Market
from tests.engine.consent.parts import auction, critic, teller, wire
from tests.support.graphs import finish, gate, graph, node, resumed, statuses, waiting_at
from tests.support.simulator import text_of, turn_of

TELLER = {"name": "teller", "tools": ["wire", "balance"]}


def paying(*turns, **keys):
    return {"id": "a", "label": "Pay the bill", "agent": teller("a", *turns), **keys}


def stubborn(sim):
    """The teller looks at the balance and pays, whenever it is asked for anything."""

    def brain(request):
        last = text_of(request["messages"][-1])
        calls = {"1000": [wire(5)]}.get(last, [["balance", {}]])
        is_over = last == "sent" or "not made" in last
        return {"id": "teller", "tools": [] if is_over else calls * (turn_of(request) + 1)}

    sim.brain = brain


async def test_a_revision_rewrites_the_answer_and_pays_nothing(bank, sim, effects, every_way):
    state = await finish(bank, graph(paying(wire(5)), critic("critic", "a", False, False, True)))
    assert (state.status, effects, state.decisions) == ("completed", [5], [])
    last = sim.of("a")[-1]
    assert turn_of(last.request) == 3 and last.prompt.count("Pay the bill") == 1
    assert "Shorter." in text_of(last.request["messages"][-1])


async def test_a_further_call_that_acts_opens_a_gate(bank, sim, effects, every_way):
    stubborn(sim)
    work = graph({"id": "a", "agent": TELLER}, critic("critic", "a", False, True))
    handle = await bank.start_async(work)
    (asked,) = (await waiting_at(handle, "a:wire")).waiting_for
    assert effects == [5] and "may repeat" in asked.question and "5" in asked.details
    await handle.approve("a:wire")
    assert ((await handle.wait()).status, effects) == ("completed", [5, 5])


async def test_only_those_who_approved_the_work_may_have_it_done_again(bank, sim, effects):
    stubborn(sim)
    agent = {"id": "a", "agent": TELLER, "depends_on": ["ok"]}
    work = graph(gate("ok", approvers=["cfo"]), agent, critic("critic", "a", False, True))
    handle = await bank.start_async(work)
    await waiting_at(handle, "ok")
    await handle.approve("ok", "cfo")
    assert (await waiting_at(handle, "a:wire")).waiting_for[0].approvers == ["cfo"]


@pytest.mark.slow
async def test_the_conversation_outlives_its_worker(bank, sim, effects, run_id, every_way):
    handle = await bank.start_async(graph(paying(wire(5)), gate("ok", ["a"])), id=run_id)
    await waiting_at(handle, "ok")
    await handle.reject("ok")
    await handle.wait()
    handle = await bank.reopen(run_id)
    await waiting_at(handle, "ok#2")
    await handle.revise("ok#2", "Say when it arrives.")
    await waiting_at(handle, "ok#3")
    await handle.cancel()
    await handle.wait()
    handle = await bank.reopen(run_id)
    await waiting_at(handle, "ok#3")
    await handle.revise("ok#3", "And to whom.")
    await waiting_at(handle, "ok#4")
    assert effects == [5] and [turn_of(each.request) for each in sim.calls] == [0, 1, 2, 3]


async def test_inputs_that_have_changed_are_shown_again(bank, sim, effects):
    quote = node("quote", sim={"say": ["old terms", "new terms"]})
    work = graph(quote, paying(wire(5), depends_on=["quote"]), gate("ok", ["quote", "a"]))
    handle = await bank.start_async(work)
    await waiting_at(handle, "ok")
    await handle.revise("ok", "Again.")
    await waiting_at(handle, "ok#2")
    assert effects == [5] and "new terms" in text_of(sim.of("a")[-1].request["messages"][-1])


async def test_a_handoff_goes_on_with_the_agent_that_answered(bank, sim, effects, every_way):
    over = ["handoff", {"target_agent": "back", "message": "Yours."}]
    desk = {"id": "desk", "kind": "handoff"}
    desk["agents"] = [teller("front", wire(5), over), teller("back")]
    state = await finish(bank, graph(desk, critic("critic", "desk", False, True)))
    assert (state.status, effects) == ("completed", [5])
    assert sim.counts == {"front": 2, "back": 2, "critic": 2}


async def test_sub_tasks_that_acted_are_kept_and_new_ones_ask(bank, sim, effects, every_way):
    def brain(request):
        if "Pay" in text_of(request["messages"][0]):
            return {"id": "child", "tools": [wire(5)], "say": f"receipt {len(effects)}"}
        keys = re.findall(r"key-\w+", text_of(request["messages"]))
        turn, delegate = turn_of(request), ["delegate", {"tasks": ["Pay"]}]
        return {"id": "a", "tools": [delegate] * (turn + 1) * (turn in (0, 2)), "say": keys[:1]}

    sim.brain = brain
    agent = {"id": "a", "label": "Settle", "agent": TELLER, "delegate": True}
    handle = await bank.start_async(graph(agent, critic("critic", "a", False, True)))
    await waiting_at(handle, "a/1.1:wire")
    await handle.reject("a/1.1:wire")
    result = await handle.result()
    assert effects == [5] and result.outputs["a"] == "receipt 1"
    assert set(statuses(result.state).values()) == {"completed"}


async def test_the_winner_of_an_auction_goes_on(bank, sim, effects, run_id, every_way):
    work = graph(auction(teller("a", wire(5))), critic("critic", "job", False, False, True))
    state = await finish(bank, work, tenant=run_id)
    assert (state.status, effects) == ("completed", [5])
    assert [turn_of(each.request) for each in sim.of("a")] == [0, 1, 2, 3]


async def test_a_callable_is_not_called_again_unasked(home, effects, run_id):
    async def mailer(task):
        effects.append("mailed")
        return "done"

    swarm = Market([mailer]).swarm
    work = graph(auction("mailer"), critic("critic", "job", False, True))
    handle = await swarm.start_async(work, id=run_id, tenant=run_id)
    assert "Shorter." in (await waiting_at(handle, "job:mailer")).waiting_for[0].details
    await handle.leave()
    assert effects == ["mailed"]
    await handle.approve("job:mailer")
    assert ((await resumed(swarm, run_id)).status, len(effects)) == ("completed", 2)
