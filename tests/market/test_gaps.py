"""An auction that ends with less than was asked of it says so."""

import pytest

from tests.market.test_model_agents import agent, auction, judge
from tests.support.graphs import finish, graph

BOTH = {"auction_type": "coalition"}


@pytest.mark.parametrize(
    ("work", "reasons"),
    [
        (
            auction(agent("a"), judge=judge(1, fail=[400])),
            ["Its judge gave no grade, so the answer of a is unchecked."],
        ),
        (
            auction(agent("a"), agent("b", fail=[400]), market=BOTH),
            ["Only 1 of its 2 winners delivered."],
        ),
        (auction(agent("a"), agent("b"), market=BOTH, judge=judge(1)), []),
    ],
    ids=["no grade", "a winner short", "whole"],
)
async def test_what_an_auction_lacks_is_a_gap(swarm, run_id, work, reasons):
    state = await finish(swarm, graph(work), tenant=run_id)
    assert state.status == "completed", state.error
    assert [(gap.node, gap.reason) for gap in state.gaps] == [("job", each) for each in reasons]
