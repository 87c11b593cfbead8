"""Requests that outgrow a model's context window."""

import re

import pytest

from smythe_temporal import Swarm, tool
from tests.support.graphs import finish, graph, node, resumed, statuses
from tests.support.simulator import MODEL, error, text_of, turn_of

WINDOW = 10_000
KNOWN = {f"anthropic:{MODEL}": {"input": 1, "output": 5, "context_tokens": WINDOW}}


@pytest.fixture
def refused(sim):
    """The simulator takes four bytes for a token, and these are the requests that were too long."""
    found = []

    def intercept(request):
        if (tokens := len(text_of(request["messages"])) // 4) > WINDOW:
            found.append(request)
            return error(400, message=f"prompt is too long: {tokens} tokens > {WINDOW} maximum")
        return None

    sim.intercept = intercept
    sim.brain = lambda request: {
        "id": "notes",
        "say": " ".join(["Notes:", *marks(text_of(request["messages"]))]),
    }
    return found


def marks(text):
    return re.findall(r"MARK\d+", text)


def reports(number, size, **keys):
    nodes = [node(f"r{n}", sim={"say": f"MARK{n}", "pad": size}) for n in range(number)]
    return [*nodes, node("memo", [each["id"] for each in nodes], **keys)]


@pytest.mark.parametrize(("prices", "refusals"), [(KNOWN, 0), ({}, 1)], ids=["known", "told"])
async def test_inputs_are_condensed_in_stages_and_none_is_lost(
    swarm, sim, refused, prices, refusals, every_way
):
    state = await finish(swarm, graph(*reports(8, 6000), prices=prices))
    assert (state.output, len(refused)) == ("<memo> done", refusals)
    [memo] = sim.of("memo")
    assert marks(memo.prompt) == [f"MARK{n}" for n in range(8)] and "Do memo" in memo.prompt
    assert statuses(state)["memo/condense-1-1-1"] == "completed"


async def test_one_long_input_is_read_in_parts(swarm, sim, refused):
    text = " ".join(f"MARK{n} {'é' * 500}" for n in range(100))
    work = graph(node("long", sim={"say": text}, max_tokens=60_000), node("memo", ["long"]))
    assert (await finish(swarm, work)).error is None
    assert set(marks(sim.of("memo")[0].prompt)) >= set(marks(text))


async def test_a_resume_neither_sends_the_long_request_nor_condenses_again(
    swarm, sim, refused, run_id
):
    await finish(swarm, graph(*reports(8, 6000, sim={"fail": [400]})), id=run_id)
    notes = len(sim.of("notes"))
    assert (await resumed(swarm, run_id)).status == "completed"
    assert (len(refused), len(sim.of("notes"))) == (1, notes)


async def test_a_reviewer_never_approves_what_it_has_not_read_whole(swarm, sim, refused):
    draft = node("draft", sim={"pad": 50_000}, max_tokens=60_000)
    state = await finish(swarm, graph(draft, node("red", reviews="draft"), prices=KNOWN))
    assert "too long" in state.error and not sim.of("notes") and len(refused) == 1


@tool(read_only=True)
def page(number: int) -> str:
    """Read a page."""
    return f"MARK{number} " + "x" * 9000


@pytest.mark.parametrize("at_once", [False, True])
async def test_old_tool_results_move_to_where_gather_finds_them(home, sim, refused, at_once):
    reads = [["page", {"number": n}] for n in range(6)]
    turns = [reads] if at_once else reads

    def brain(request):
        if turn_of(request) != len(turns):
            return {"id": "a", "tools": turns}
        key = re.search(r"key-\w+", text_of(request["messages"]))[0]
        return {"id": "a", "tools": [*turns, ["gather", {"key": key}]]}

    sim.brain = brain
    work = graph({"id": "a", "agent": {"name": "a", "tools": ["page"]}}, prices=KNOWN)
    handle = await Swarm(tools=[page]).start_async(work)
    assert ((await handle.wait()).status, refused) == ("completed", [])
    moved = "MARK3" if at_once else "MARK0"
    assert moved not in sim.calls[-2].prompt
    assert moved in text_of(sim.calls[-1].request["messages"][-1])
    assert "move_results" in [span.name for span in (await handle.result()).trace]
