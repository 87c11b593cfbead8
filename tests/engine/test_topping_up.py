"""The budget that a run advises when it has run out is enough to finish it."""

import re
from decimal import Decimal

import pytest

from smythe_temporal.engine.budget import advising_at_least
from tests.support.graphs import finish, graph, node, resumed

FULL = {"full": True}
FIRST = node("first", sim=FULL, max_tokens=200)
SEARCHES = {"tools": [["search_documents", {"query": f"rent {n}"}] for n in range(6)]}
AHEAD = {
    "a dearer node": node("memo", ["first"], sim=FULL, max_tokens=30_000),
    "a map": {"id": "all", "kind": "map", "over": "docs", "each": node("one", sim=FULL)},
    "an agent with tools": node("memo", sim=SEARCHES, docs=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("ahead", AHEAD)
async def test_the_advice_covers_what_has_yet_to_begin(swarm, run_id, ahead):
    work = graph(FIRST, {**AHEAD[ahead], "depends_on": ["first"]})
    docs = {f"{n}.txt": (lambda n=n: b"The rent is %d. " % n * 500) for n in range(5)}
    stopped = await finish(swarm, work, id=run_id, docs=docs, max_budget_usd=0.0001)
    advised = Decimal(re.search(r"--budget ([\d.]+)$", stopped.error)[1])
    state = await resumed(swarm, run_id, advised)
    assert state.status == "completed", state.error
    assert advised < max(3 * state.cost_usd, Decimal("0.5"))


def test_advice_only_rises_and_names_a_cap_that_is_in_its_way():
    error = "To go on: resume x --budget 2.00"
    assert advising_at_least(error, Decimal(1), Decimal(3)) == error
    past = advising_at_least(error, Decimal("3.001"), Decimal(3))
    assert past.endswith("--budget 3.01 (first raise the worker's --max-budget, which is $3.00)")
    assert advising_at_least(past, Decimal(9), None) == "To go on: resume x --budget 9.00"
