import shutil

import pytest

from smythe_temporal.documents import parse_citations
from tests.support.analyst import INVENTED, analyst
from tests.support.graphs import DATA, until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not DATA.is_dir(), reason="no public data")]


def readers(sim):
    return {id: count for id, count in sim.counts.items() if id.startswith("reader")}


def test_a_filing_and_sixty_contracts_with_a_kill_and_a_new_contract(app, sim):
    for name in ("activision", "contracts"):
        shutil.copytree(DATA / name, app.folder / "room" / name, copy_function=shutil.copyfile)
    (app.folder / "room").chmod(0o755)
    sim.brain = lambda request: {**analyst(request), "hold": 0 if len(sim.calls) > 50 else None}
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
