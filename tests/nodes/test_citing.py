"""A `cite` node's one chance to mend, and the judge of its claims."""

import json
import re

import pytest

from smythe_temporal.documents import judging
from smythe_temporal.reports import write_report
from smythe_temporal.spec.coverage import Quotes
from tests.support.graphs import finish, gate, graph, node, resumed, waiting_at
from tests.support.simulator import text_of

CAP, FEE = '[a.txt: "capped at $1,000,000"]', '[a.txt: "The fee is waived"]'
TRUE, FALSE = f"The cap is $1m {CAP}.", f"No fee is ever due {FEE}."


@pytest.fixture
def room(tmp_path):
    (folder := tmp_path / "room").mkdir()
    (folder / "a.txt").write_text("Loss is capped at $1,000,000. The fee is waived in May alone.")
    return folder


@pytest.fixture
def shown(sim):
    """The claims of each call to a judge, which objects to the word "ever"."""
    calls = []

    def brain(request):
        claims = re.findall(r"# Claim (\d+)\n(.*)\n<document.*\n(.*)", text_of(request["messages"]))
        calls.append([claim[1:] for claim in claims])
        said = {n: 'Only in "May" [x]' if "ever" in text else "supported" for n, text, _ in claims}
        return {"id": "judge", "say": json.dumps(said)}

    sim.brain = brain
    return calls


async def test_what_stays_untraced_shows_at_the_gate_and_in_reports(
    swarm, sim, room, connection, tmp_path
):
    says = [f"The cap is $2m {CAP}. We lose $7m.", f"{TRUE} We lose $7m."]
    work = graph(node("memo", sim={"say": says}, cite=True), gate("ok", ["memo"]))
    handle = await swarm.start_async(work, docs=room)
    state = await waiting_at(handle, "ok")
    assert sim.counts == {"memo": 2}
    assert state.quotes == state.waiting_for[0].quotes == Quotes(verified=1, untraced=1)
    await handle.approve("ok")
    state = await handle.wait()
    assert (state.output, state.quotes.untraced) == (f"{TRUE} We lose $7m [UNTRACED].", 1)
    for name in ("memo.html", "memo.md"):
        await write_report(connection, state.id, tmp_path / name)
        text = (tmp_path / name).read_text()
        assert "1 figure could not be traced to the documents: $7m." in text
        assert re.search(r"\$7m (<mark>)?\[UNTRACED\]", text)


async def test_a_judge_sees_each_claim_once_and_its_objections_stay(
    swarm, sim, room, shown, every_way
):
    says = [f"{TRUE} It is never more {CAP}. {FALSE}", f"{TRUE} It is firm {CAP}. {FALSE}"]
    state = await finish(swarm, graph(node("memo", sim={"say": says}, cite="judged")), docs=room)
    assert state.output == says[1].replace(FEE, f"{FEE} [UNSUPPORTED: Only in May x]")
    assert (state.quotes, state.gaps) == (Quotes(verified=1, failed=1), [])
    assert (FALSE, "The fee is waived in May alone.") in shown[0]
    assert [len(claims) for claims in shown] == [3, 1]
    assert sim.counts == {"memo": 2, "judge": 2}
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd)


async def test_claims_with_no_verdict_are_a_gap(swarm, sim, room, shown, monkeypatch):
    monkeypatch.setattr(judging, "JUDGED_CLAIMS", 2)
    monkeypatch.setattr(judging, "JUDGES_CALLS", 2)
    memo = " ".join(f"Loss {name} is capped {CAP}." for name in "abcde")
    work = graph(node("memo", sim={"say": memo}, cite="judged"))
    [gap] = (await finish(swarm, work, docs=room)).gaps
    assert (gap.reason, sim.counts["judge"]) == ("No model judged 1 claim of its text.", 2)
    sim.brain = lambda request: {"id": "judge", "say": "All is well."}
    [gap] = (await finish(swarm, work, docs=room)).gaps
    assert "5 claims" in gap.reason


async def test_a_judge_is_inside_the_budget(swarm, sim, room, shown):
    memo = node("memo", sim={"say": TRUE}, cite="judged", max_tokens=100)
    state = await finish(swarm, graph(memo, max_budget_usd=0.02), docs=room)
    assert (state.status, sim.counts) == ("over_budget", {"memo": 1})
    assert (await resumed(swarm, state.id, 5)).output == TRUE
    assert sim.counts == {"memo": 1, "judge": 1}


async def test_the_worst_case_covers_a_second_answer_and_the_judge(swarm, sim, room):
    sim.brain = lambda request: {"id": "judge", "say": '{"1": "No."}', "full": True}
    script = {"say": [TRUE, FALSE], "full": True}
    cited, judged = (graph(node("memo", sim=script, cite=each)) for each in (True, "judged"))
    worst = [(await swarm.estimate_async(x, docs=room)).worst_case_usd for x in (cited, judged)]
    await finish(swarm, judged, docs=room)
    assert sim.counts == {"memo": 2, "judge": 2}
    assert worst[0] < sim.billed_usd < worst[1]


async def test_watchers_get_the_memo_and_not_its_judges_verdicts(swarm, room, shown):
    work = graph(node("memo", sim={"say": TRUE}, cite="judged"))
    handle = await swarm.start_async(work, docs=room, stream=True)
    assert "".join([each.text async for each in handle.events() if each.type == "text"]) == TRUE
    assert shown


@pytest.mark.slow
async def test_the_offline_model_cites_the_table_that_it_is_given(swarm, room):
    (room / "b.txt").write_text("The loss of the buyer is capped at $1,000,000.")
    asked = {"cap": {"type": "money", "ask": "At what is loss capped?"}}
    table = {"id": "m", "kind": "map", "over": "docs", "columns": asked}
    memo = {"id": "memo", "label": "Sum up.", "depends_on": ["m"], "cite": True}
    state = await finish(swarm, graph(table, memo), docs=room, model="offline")
    assert "capped at $1,000,000" in state.output and "answer" not in state.output
    assert state.quotes.verified and not state.gaps
    bare = await finish(swarm, graph(memo | {"depends_on": []}), docs=room, model="offline")
    assert "answer" not in bare.output
