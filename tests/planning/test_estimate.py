import pytest

from smythe_temporal import Swarm
from smythe_temporal.planning.estimate import worst_case
from smythe_temporal.spec.request import RunRequest
from smythe_temporal.worker.compiling import make_plan
from tests.support.graphs import gate, graph, node

A, B = node("a"), node("b")


def most_calls(*nodes):
    """Input is free here, and a full reply costs a dollar."""
    nodes = [each if "kind" in each else {**each, "max_tokens": 1} for each in nodes]
    work = graph(*nodes, model="offline", prices={"offline": {"input": 0, "output": 10**6}})
    return worst_case(make_plan(RunRequest(graph=work), Swarm().toolbox))


def red(id, target):
    return node(id, reviews=target, max_revisions=2)


@pytest.mark.parametrize(
    "nodes, calls",
    [
        ([A, node("b", ["a"], failure_policy="retry", max_retries=2)], 1 + 3),
        ([A, red("r", "a")], 2 * 3),
        ([A, red("r", "a"), red("s", "a")], 3 * 5),
        ([A, B, red("r", "a"), red("s", "b"), node("join", ["a", "b"])], 4 * 3 + 5),
        ([A, red("r", "a"), node("x", ["a"]), node("y", ["a"]), node("z", ["x", "y"])], 5 * 3),
        ([A, red("r", "a"), red("s", "r")], 3 * 5),
        ([A, gate("ok", ["a"]), red("r", "ok")], 2 * 3),
    ],
    ids=["retry", "review", "panel", "two drafts", "diamond", "review of a review", "of a gate"],
)
def test_the_worst_case_counts_each_revision_once_wherever_it_reaches(nodes, calls):
    assert most_calls(*nodes) == calls
