from datetime import UTC, datetime, timedelta
from itertools import combinations

import pytest

from smythe_temporal.client.results import Span
from smythe_temporal.reports.diagram import diagram_of
from smythe_temporal.reports.timeline import timeline_of
from smythe_temporal.spec.gates import Decision
from smythe_temporal.spec.state import NodeState, RunState

SHAPES = {
    "skip": {"a": [], "b": ["a"], "c": ["b"], "d": ["a", "c"]},
    "wide": {"a": [], **{f"n{i}": ["a"] for i in range(1000)}, "z": [f"n{i}" for i in range(1000)]},
    "deep": {f"n{i}": [f"n{i - 1}"] if i else [] for i in range(1000)},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_graph_fits_a_page_with_every_node_and_no_overlap(shape):
    drawn = diagram_of([NodeState(id=id, depends_on=needs) for id, needs in SHAPES[shape].items()])
    assert drawn.width <= 750 and drawn.height <= 1400
    assert sorted(node.id for box in drawn.boxes for node in box.nodes) == sorted(SHAPES[shape])
    for one, other in combinations(drawn.boxes, 2):
        assert one.y != other.y or abs(one.x - other.x) >= (one.width + other.width) / 2


def test_a_weeks_wait_leaves_room_for_the_work():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    later = start + timedelta(days=7, seconds=100)

    def step(node, at):
        return Span("step", node, "model", "ok", at, at + timedelta(seconds=100), 0)

    vote = Decision(gate="signoff#2", decision="approve", by="ana", at=later, shown="")
    timeline = timeline_of(
        RunState(id="r", decisions=[vote]), [step("map/1", start), step("file", later)]
    )
    assert timeline.bars == {"map/1": [(0, 46.3)], "map": [(0, 46.3)], "file": [(53.7, 100)]}
    assert timeline.decisions == {"signoff": [53.7]} and timeline.paused_s == 7 * 86400
