import json
import shutil

import pytest

from smythe_temporal.documents import parse_citations
from tests.support import simulator
from tests.support.analyst import INVENTED, careful_analyst
from tests.support.graphs import DATA, until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not DATA.is_dir(), reason="no public data")]


def readers(sim):
    return {id: count for id, count in sim.counts.items() if id.startswith("reader")}


def test_a_filing_and_sixty_contracts_with_a_kill_and_a_new_contract(app, sim):
    for name in ("activision", "contracts"):
        shutil.copytree(DATA / name, app.folder / "room" / name, copy_function=shutil.copyfile)
    (app.folder / "room").chmod(0o755)
    sim.brain = lambda request: {
        **careful_analyst(request),
        "hold": 0 if len(sim.calls) > 50 else None,
    }
    run = ("run", "diligence", "--docs", "room", "--input", "company=A", "--budget", 20, "--yes")
    app.start(*run, "--id", "one")
    until(lambda: sum(call.end is None for call in sim.calls) == 8, seconds=300)
    cut_off = [call.request for call in sim.calls if call.end is None]
    app.crash()
    sim.release()
    state = app.json("resume", "one", "--yes", seconds=600)
    requests = [call.request for call in sim.calls]
    assert [each for n, each in enumerate(requests) if each in requests[n + 1 :]] == cut_off
    assert state["coverage"]["files"] == 61 and not sim.of("oversized")
    assert sim.billed_usd <= state["cost_usd"] <= 20
    assert any(node["id"].startswith("flags/reduce-1-") for node in state["nodes"])

    stored = {path.name: path for path in (app.home / "values").rglob("*")}
    outputs = [node["output"] or "" for node in state["nodes"]]
    texts = [each if isinstance(each, str) else stored[each["ref"]].read_text() for each in outputs]
    cited = [(c.quote, t[c.end : c.marks_end]) for t in texts for c in parse_citations(t)]
    invented = [mark for quote, mark in cited if quote == INVENTED]
    assert len(invented) > 10 and set(invented) == {" [UNVERIFIED]"}
    assert not any(mark for quote, mark in cited if quote != INVENTED)

    print(f"{len(sim.calls)} calls, {len(readers(sim))} pieces, {len(cut_off)} repeated")
    print(f"{len(cited)} citations, {len(invented)} invented, ${state['cost_usd']:.2f} reported")
    print(f"${sim.billed_usd:.2f} billed, ${state['unconfirmed_usd']:.2f} unconfirmed")
    sim.calls.clear()
    (app.folder / "room/added.txt").write_text("A fictional lease ends on a change of control.")
    again = app.json(*run, "--id", "two", "--reuse", "one", seconds=600)
    assert {id.split()[1] for id in readers(sim)} == {"added.txt"}
    print(f"with one more: {len(sim.calls)} calls, ${again['cost_usd']:.2f}")


def test_sixty_contracts_through_an_empty_account_and_two_refusals(app, sim, monkeypatch):
    names = sorted(path.name for path in (DATA / "contracts").iterdir())
    to_refuse, account = {names[3], names[-3]}, {"calls": 60}
    error = {"type": "invalid_request_error", "message": "Your credit balance is too low."}
    no_credit = 400, {"content-type": "application/json"}, json.dumps({"error": error}).encode()
    monkeypatch.setattr(simulator, "error", lambda *_: no_credit)

    def brain(request):
        if account["calls"] <= 0:
            return {"id": "unpaid", "fail": [400] * 1000}
        account["calls"] -= 1
        script = careful_analyst(request)
        if name := next((each for each in to_refuse if each in script["id"]), None):
            to_refuse.remove(name)
            return {"id": "refused", "say": "No.", "stop": "refusal"}
        return script

    sim.brain = brain
    run = ("run", "diligence", "--docs", DATA / "contracts", "--input", "company=A", "--yes")
    stopped = app.json(*run, "--id", "r", code=1, seconds=600)
    read = len(names) - stopped["coverage"]["unread_files"]
    assert stopped["status"] == "failed" and "credit" in stopped["error"]
    assert 0 < read < len(names) and stopped["gaps"] == [] and len(to_refuse) == 1

    account["calls"] = 10_000
    state = app.json("resume", "r", "--yes", seconds=600)
    assert (state["gaps"], state["coverage"]["unread_files"], state["quotes"]["failed"]) == (
        [],
        0,
        0,
    )
    assert f"{len(names)} of {len(names)} files were read" in state["output"]
    answered = [json.dumps(c.request) for c in sim.calls if c.id not in ("unpaid", "refused")]
    assert len(set(answered)) == len(answered) and sim.counts["refused"] == 2
    assert state["cost_usd"] == pytest.approx(sim.billed_usd) and not state["unconfirmed_usd"]
    print(f"stopped with {read} of {len(names)} read, for ${stopped['cost_usd']:.2f}")
    print(f"{len(answered)} answered, {sim.counts['unpaid']} unpaid, {len(readers(sim))} pieces")
    print(f"${state['cost_usd']:.4f} reported, ${sim.billed_usd:.4f} billed, {state['quotes']}")
