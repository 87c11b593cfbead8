"""People correct the work at a gate."""

import json
import re
import zipfile

import pytest

from smythe_temporal import BadInput, Swarm
from smythe_temporal.nodes.map.edited import with_edited_rows, with_edited_sections
from smythe_temporal.reports import render_report
from smythe_temporal.worker.edits import _passages
from tests.support.graphs import eventually, gate, graph, node, statuses, until, waiting_at

LOAN = "Liability shall not exceed $1,000,000. Notice is thirty (30) days."
CAP = '[loan.txt: "shall not exceed $1,000,000"]'
FALSE = '[loan.txt: "liability has no limit at all"]'
AMOUNT = {"type": "object", "required": ["usd"], "properties": {"usd": {"type": "number"}}}


async def signal(connection, handle, gate, by="eve", **more):
    vote = {"gate": gate, "decision": "approve", "by": by, **more}
    await connection.client.get_workflow_handle(handle.id).signal("decide", vote)


def test_the_log_holds_only_the_words_round_each_change():
    filler = " ".join(f"w{n}" for n in range(50))
    old, new = (f"Title\n\n{filler} {word} {filler}\nEnd" for word in ("buy", "do not buy"))
    assert list(_passages(old, f"{new}\nSigned")) == [
        (
            "… w44 w45 w46 w47 w48 w49 buy w0 w1 w2 w3 w4 …",
            "… w44 w45 w46 w47 w48 w49 do not buy w0 w1 w2 w3 w4 …",
        ),
        ("", "Signed"),
    ]


async def test_the_edited_text_goes_on_and_is_reported(swarm, sim, connection, every_way):
    work = graph(
        node("memo", sim={"say": "BUY IT"}),
        node("critic", sim={"say": '{"approved": true, "feedback": ""}'}, reviews="memo"),
        node("summary", ["memo"]),
        gate("signoff", ["critic"]),
        node("send", ["signoff"]),
    )
    handle = await swarm.start_async(work)
    await waiting_at(handle, "signoff")
    await eventually(lambda: sim.of("summary"))
    edit = "WALK AWAY. " * 200
    await handle.approve("signoff", by="ann", edit=edit)
    result = await handle.result()
    assert sim.counts == {"memo": 1, "critic": 1, "summary": 2, "send": 1}
    for call in (sim.of("send")[0], sim.of("summary")[1]):
        assert "WALK AWAY" in call.prompt and "BUY IT" not in call.prompt
    assert result.outputs["memo"] == edit.strip()
    record = json.loads(await render_report(connection, result.state, "json"))
    [decision] = record["run"]["decisions"]
    [logged] = decision["edits"]
    assert (decision["by"], logged["before"], logged["after"]) == ("ann", "BUY IT", edit.strip())
    for format in ("html", "md"):
        report = await render_report(connection, result.state, format)
        assert b"Edited and approved" in report and b"BUY IT" in report


async def test_an_edit_voids_the_votes_before_it(swarm, connection):
    work = graph(node("memo", sim={"say": "Buy."}), gate("board", ["memo"], quorum=2))
    handle = await swarm.start_async(work)
    await waiting_at(handle, "board")
    await handle.approve("board", by="ann")
    with pytest.raises(BadInput, match="already approved"):
        await handle.approve("board", by="ann", edit="Buy.\n")
    await handle.approve("board", by="bo", edit="Sell.")
    await signal(connection, handle, "board", "cy")
    [asked] = (await waiting_at(handle, "board#2")).waiting_for
    assert (asked.approved_by, asked.edited_by) == (["bo"], "bo")
    await handle.approve("board#2", by="ann", edit="Sell.")
    result = await handle.result()
    assert result.output == "Sell."
    assert [len(each.edits) for each in result.state.decisions] == [0, 1, 0]


async def test_an_edit_does_not_lift_its_own_gate(swarm):
    price = node("price", sim={"say": '{"usd": 9000}'}, output_schema=AMOUNT)
    board = gate("board", ["price"], quorum=2, when="price.usd > 5000")
    handle = await swarm.start_async(graph(price, board))
    await waiting_at(handle, "board")
    await handle.approve("board", by="ann", edit='{"usd": 4999}')
    await waiting_at(handle, "board#2")
    await handle.reject("board#2", by="bo")
    assert statuses(await handle.wait()) == {"price": "completed", "board": "rejected"}
    [asked] = (await waiting_at(await swarm.reopen(handle.id), "board#3")).waiting_for
    assert not asked.approved_by


@pytest.mark.parametrize("how", ["revise", "fork"])
@pytest.mark.slow
async def test_an_edit_does_not_lift_its_gate_once_that_starts_again(swarm, how):
    price = node("price", sim={"say": '{"usd": 9000}'}, output_schema=AMOUNT)
    board = gate("board", ["price", "memo"], quorum=2, when="price.usd > 5000")
    handle = await swarm.start_async(graph(price, node("memo"), board))
    await waiting_at(handle, "board")
    await handle.approve("board", by="ann", edit='{"usd": 4999}', node="price")
    await waiting_at(handle, "board#2")
    if how == "revise":
        await handle.revise("board#2", "Shorter", by="ann", node="memo")
    else:
        await handle.reject("board#2", by="bo")
        await handle.wait()
        handle = await swarm.fork_async(handle.id, "board")

    async def settled():
        state = await handle.status()
        return state if state.waiting_for or not state.is_open else None

    assert [each.approved_by for each in (await eventually(settled)).waiting_for] == [[]]


async def test_an_earlier_gate_asks_again_and_the_editors_does_not(swarm, sim):
    work = graph(node("memo"), gate("legal", ["memo"]), gate("partner", ["legal"]))
    handle = await swarm.start_async(work)
    await waiting_at(handle, "legal")
    await handle.approve("legal")
    await waiting_at(handle, "partner")
    await handle.approve("partner", edit="Sell.")
    await waiting_at(handle, "legal#2")
    await handle.approve("legal#2")
    assert (await handle.result()).output == "Sell." and len(sim.calls) == 1


async def test_the_editor_is_asked_about_what_their_edit_had_written_again(swarm, sim):
    summary = node("summary", ["facts"], {"say": ["OLD", "NEW"]})
    handle = await swarm.start_async(graph(node("facts"), summary, gate("g", ["facts", "summary"])))
    await waiting_at(handle, "g")
    with pytest.raises(BadInput, match="one of: facts, summary"):
        await handle.approve("g", edit="Corrected")
    await handle.approve("g", edit="Corrected", node="facts")
    assert not (await waiting_at(handle, "g#2")).waiting_for[0].approved_by


@pytest.mark.slow
async def test_no_signal_gets_a_misfit_or_a_false_quote_past(swarm, connection, tmp_path):
    (tmp_path / "loan.txt").write_text(LOAN)
    work = graph(
        node("memo", sim={"say": f"Buy it {CAP}."}, cite=True),
        node("price", sim={"say": '{"usd": 1}'}, output_schema=AMOUNT),
        gate("g", ["memo", "price"], approvers=["ann"]),
    )
    handle = await swarm.start_async(work, docs=tmp_path)
    await waiting_at(handle, "g")
    wrong = {
        "does not hold this quote": {"node": "memo", "edit": f"Buy it {FALSE}."},
        "is not of type 'number'": {"node": "price", "edit": '{"usd": "plenty"}'},
        "gives JSON": {"node": "price", "edit": "Plenty"},
        "no table": {"cells": {"loan.txt/usd": 2}},
    }
    for reason, edit in wrong.items():
        with pytest.raises(BadInput, match=reason):
            await handle.approve("g", by="ann", **edit)
    assert not (await handle.status()).ignored_decisions
    for edit in wrong.values():
        await signal(connection, handle, "g", "ann", **edit)
    await signal(connection, handle, "g", "eve", node="memo", edit="Mine.")
    await signal(connection, handle, "g", "ann", node="memo", edit="Walk away.")
    result = await handle.result()
    ignored = [each.reason for each in result.state.ignored_decisions]
    assert all(x in y for x, y in zip([*wrong, "not an approver"], ignored, strict=True))
    assert result.outputs["price"] == '{"usd": 1}' and result.outputs["memo"] == "Walk away."
    assert "cites no document" in result.gaps[0].reason


@pytest.mark.slow
async def test_an_edit_is_refused_once_the_text_has_been_acted_on(home):
    sent = []

    def mail(text: str):
        sent.append(text)

    mailing = {"id": "mail", "kind": "activity", "activity": "mail", "args": ["${memo}"]}
    work = graph(node("memo"), mailing | {"depends_on": ["memo"]}, gate("g", ["memo"]))
    handle = await Swarm(activities=[mail]).start_async(work)
    await eventually(lambda: sent)
    await waiting_at(handle, "g")
    with pytest.raises(BadInput, match="'mail' has already had a side effect"):
        await handle.approve("g", edit="Other words")


@pytest.mark.parametrize("reduces", [False, True])
@pytest.mark.slow
async def test_one_item_is_sent_back_alone(swarm, sim, reduces, every_way):
    each = node("city", sim={"say": ["FIRST"] * 3 + ["SECOND"]})
    cities = {"id": "m", "kind": "map", "over": ["Lyon", "Lisbon", "Graz"], "each": each}
    cities |= {"reduce": node("merge")} if reduces else {}
    handle = await swarm.start_async(graph(cities, node("memo", ["m"]), gate("g", ["memo"])))
    await waiting_at(handle, "g")
    with pytest.raises(BadInput, match=r"no item 'Lisbo'.*Lisbon"):
        await handle.revise("g", "Check the rent", node="m/Lisbo")
    await handle.revise("g", "Check the rent", node="m/Lisbon")
    await waiting_at(handle, "g#2")
    assert sim.counts == {"city": 4, "memo": 2, **({"merge": 2} if reduces else {})}
    again = sim.of("city")[-1].prompt
    assert "Lisbon" in again and "Check the rent" in again
    reader = sim.of("merge" if reduces else "memo")[1].prompt
    assert (reader.count("FIRST"), reader.count("SECOND")) == (2, 1)


@pytest.mark.slow
def test_a_quorum_edits_and_approves_with_no_worker_up(app, sim):
    (app.folder / "room").mkdir()
    (app.folder / "room/loan.txt").write_text(LOAN)
    memo = node("memo", sim={"say": f"Buy it {CAP}."}, cite=True)
    name = app.graph([memo, gate("board", ["memo"], quorum=2)])
    app.start("run", name, "--docs", "room", "--id", "r")
    until(lambda: app.open_gates("r") == ["board"])
    app.crash()
    for file, quote in {"false.md": FALSE, "true.md": CAP}.items():
        (app.folder / file).write_text(f"Walk away {quote}.")
    assert app.call("approve", "r", "board", "--edit", "false.md").returncode == 2
    told = app.call("approve", "r", "board", "--by", "ann", "--edit", "true.md").stderr
    assert "board#2 has 1 of 2" in told
    assert "Walk away" in app.call("result", "r", "--gate", "board#2").stdout
    assert app.call("approve", "r", "board#2", "--by", "bo").returncode == 0
    run = app.json("resume", "r")
    assert run["output"] == f"Walk away {CAP}." and len(sim.calls) == 1
    assert [each["by"] for each in run["decisions"]] == ["ann", "bo"]
    assert run["quotes"]["verified"] == 1 and not run["ignored_decisions"]
    app.call("report", "r", "-o", "memo.docx")
    word = zipfile.ZipFile(app.folder / "memo.docx")
    assert all(text in word.read("word/document.xml") for text in (b"Before", b"Buy it"))


async def edited_run(swarm, work, edit, **options):
    handle = await swarm.start_async(work, **options)
    await waiting_at(handle, "g")
    await handle.approve("g", by="ann", edit=edit)
    return await handle.result()


async def test_reuse_keeps_an_edit_while_the_draft_is_the_same(swarm, sim, every_way):
    def work(draft):
        critic = node("critic", sim={"say": '{"approved": true, "feedback": ""}'}, reviews="memo")
        return graph(node("memo", sim={"say": draft}), critic, gate("g", ["critic"]))

    edit = "WALK AWAY. " * 200
    earlier = await edited_run(swarm, work("Buy."), edit)
    for _ in range(2):
        handle = await swarm.start_async(work("Buy."), reuse=earlier.execution_id)
        [asked] = (await waiting_at(handle, "g")).waiting_for
        assert not asked.approved_by and not asked.edited_by
        await handle.approve("g")
        earlier = await handle.result()
        assert earlier.outputs["memo"] == edit.strip() and len(sim.calls) == 2
        assert "Kept the edit of memo" in str(earlier.state.reuse)
        assert not earlier.state.reuse.warning
    changed = await edited_run(swarm, work("Sell."), None, reuse=earlier.execution_id)
    assert changed.outputs["memo"] == "Sell."
    assert f"The edit of memo in {earlier.execution_id} is not" in str(changed.state.reuse)


@pytest.mark.slow
async def test_a_kept_edit_does_not_lift_its_gate(swarm):
    price = node("price", sim={"say": '{"usd": 9000}'}, output_schema=AMOUNT)
    work = graph(price, gate("g", ["price"], when="price.usd > 5000"))
    first = await edited_run(swarm, work, '{"usd": 4999}')
    second = await edited_run(swarm, work, None, reuse=first.execution_id)
    assert second.output == '{"usd": 4999}' and len(second.state.decisions) == 1


@pytest.mark.parametrize("keys", [{"output_schema": AMOUNT}, {}])
@pytest.mark.slow
async def test_an_edit_of_a_map_outlasts_another_item_sent_back(swarm, keys):
    each = node("city", sim={"say": ['{"usd": 1}'] * 2 + ['{"usd": 2}']}, **keys)
    cities = {"id": "m", "kind": "map", "over": ["Lyon", "Graz"], "each": each}
    handle = await swarm.start_async(graph(cities, gate("g", ["m"], quorum=2)))
    state = await waiting_at(handle, "g")
    shown = next(each.output for each in state.nodes if each.id == "m")
    await handle.approve("g", by="ann", edit=shown.replace('"usd": 1', '"usd": 7', 1))
    await waiting_at(handle, "g#2")
    await handle.revise("g#2", "Look again", node="m/Graz")
    state = await waiting_at(handle, "g#3")
    output = next(each.output for each in state.nodes if each.id == "m")
    assert re.findall(r'"usd": (\d)', output) == ["7", "2"]


def test_added_and_removed_rows_and_sections_stay_so():
    def rows(**usd):
        return json.dumps([{"item": item, "usd": value} for item, value in usd.items()], indent=1)

    def text(**usd):
        return "\n\n".join(f"## {item}\n\n{value}" for item, value in usd.items())

    for redo, of in ((with_edited_rows, rows), (with_edited_sections, text)):
        assert redo(of(a=1, b=2, c=1), of(a=1, b=1, c=1), of(b=1, c=1, d=4)) == of(b=2, c=1, d=4)


@pytest.mark.slow
async def test_a_kept_edit_follows_a_rename_and_is_dropped_once_its_quote_fails(swarm, tmp_path):
    (tmp_path / "loan.txt").write_text(LOAN)
    work = graph(node("memo", sim={"say": "Buy."}), gate("g", ["memo"]))
    first = await edited_run(swarm, work, f"Walk away {CAP}.", docs=tmp_path)
    (tmp_path / "loan.txt").rename(tmp_path / "facility.txt")
    second = await edited_run(swarm, work, None, docs=tmp_path, reuse=first.execution_id)
    assert second.output == f"Walk away {CAP.replace('loan', 'facility')}."
    (tmp_path / "facility.txt").write_text("Liability has no limit.")
    third = await edited_run(swarm, work, None, docs=tmp_path, reuse=second.execution_id)
    assert (third.output, third.state.reuse.edits_left_out) == ("Buy.", ["memo"])
