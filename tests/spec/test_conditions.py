"""What a condition means, and the mistakes in one that are found before a run."""

import subprocess
import sys

import pytest

from smythe_temporal import BadInput, Task
from smythe_temporal.planning.model_plans import Situation, read_plan
from smythe_temporal.spec.cel import Condition
from smythe_temporal.spec.validation import graph_mistakes
from tests.support.graphs import gate, graph, node

VALUES = {
    "c": {"whole": 700, "real": 700.0, "huge": 10**30, "text": "700", "none": None, "nul": "a\0b"},
    "rows": [{"n": 1}, {"n": 2.5}],
    "many": list(range(10_001)),
}
LINE = {"type": "object", "properties": {"usd": {"type": "number"}}}
CLAIM = {
    "type": "object",
    "properties": {
        "kind": {"enum": ["theft", "fraud"]},
        "amount": {"type": "integer"},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
        "extra": {"anyOf": [{"$ref": "#/$defs/line"}, {"type": "null"}]},
        "free": {"type": "object"},
    },
    "$defs": {"line": LINE},
}


@pytest.mark.parametrize(
    "text",
    [
        "c.whole == c.real && c.whole == 700.0 && c.real == 700 && c.real in [1, 700]",
        "c.whole < 700.5 && c.real > 699 && c.huge > 1",
        "c.whole * 1.1 == 770 && c.real * 2 == 1400 && c.whole / 8 == c.real / 8 && 7 / 2 == 3.5",
        "0.1 + 0.2 == 0.3",
        "c.none == null && c != null && !has(c.absent) && !(c.none in ['a'])",
        "c.nul != 'a' && size(c.nul) == 3",
        "rows.exists_one(x, x.n + 1 == 3.5) && rows.map(x, x.n * 2) == [2, 5]",
        "'ABC'.lowerAscii() + 'd' == 'abcd' && type(c.text) == string",
        "timestamp('2030-01-01T00:00:00Z') + duration('24h') == timestamp('2030-01-02T00:00:00Z')",
        "!(c.none != null && c.none.x > 1)",
    ],
)
def test_it_holds(text):
    assert Condition(text).holds(VALUES) is True
    assert Condition(f"!({text})").holds(VALUES) is False


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("c.text == 700", "compares string with number"),
        ("c.text in [700]", "compares string with number"),
        ("c.text > 5", "does not take"),
        ("c.none > 5", "does not take"),
        ("c.absent == 1", 'no field "absent"'),
        ("c.none.x == 1", "field of null"),
        ("c.whole", "not true or false"),
        ("c.whole / 0 > 1", "by zero"),
        ("c.text * 3 == 'x'", "calculates with"),
        ("many.all(x, x >= 0)", "10,000 items"),
        ("size(many + many) > 0", "10,000 characters or items"),
    ],
)
def test_what_cannot_be_evaluated_is_never_false(text, why):
    with pytest.raises(BadInput, match=why):
        Condition(text).holds(VALUES)


def mistakes(**keys):
    nodes = [node(id, output_schema=CLAIM) for id in ("claim", "red-team", "other")]
    nodes += [gate("ok", ["claim"]), {"id": "x", "depends_on": ["claim", "red-team", "ok"], **keys}]
    return " ".join(each.text for each in graph_mistakes(graph(*nodes, inputs={"limit": 5})))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"when": "claim.amuont > 5"}, "Did you mean 'amount'?"),
        ({"when": "has(ok.amuont)"}, "Did you mean 'amount'?"),
        ({"when": 'outputs["red-team"].extra.ud > 5'}, "Did you mean 'usd'?"),
        ({"when": "claim.lines.exists(x, x.ud > 5)"}, "Did you mean 'usd'?"),
        ({"when": "claim.kind in ['theft', 'frod']"}, "Did you mean 'fraud'?"),
        ({"when": "claim.amount == '5'"}, "of type number, and is used as string"),
        ({"when": "claim.amount"}, "used as boolean"),
        ({"when": "claim.amount > limt"}, "Did you mean 'limit'?"),
        ({"when": "red-team.amount > 5"}, 'Write outputs["red-team"]'),
        ({"when": "other.amount > 5"}, "Add 'other' to `depends_on`"),
        ({"when": "len(claim.lines) > 1"}, "'len'"),
        ({"when": "claim.amount > 5 and true"}, "at character 18"),
        ({"when": "${limit} > 5"}, "no ${}"),
        ({"label": "Pay ${claim.amuont}"}, "Did you mean 'amount'?"),
        ({"label": "Pay ${clam.amount}"}, "Did you mean 'claim'?"),
        ({"label": "Pay ${other.amount}"}, "Add 'other' to `depends_on`"),
        ({"kind": "activity", "activity": "a", "args": ["${claim.lines.0.ud}"]}, "'usd'?"),
        ({"kind": "map", "over": [1], "each": {"when": "item > claim.amuont"}}, "'amount'?"),
        ({"kind": "map", "over": [1], "reduce": {"when": True}}, "Put `when` on the map"),
        ({"kind": "subgraph", "nodes": [{"id": "a", "when": "item > 1"}]}, "'item'"),
    ],
)
def test_a_mistake_is_named_with_its_fix(keys, said):
    assert said in mistakes(**keys)


def test_what_the_schema_allows_is_no_mistake():
    when = "claim.free.any == 1 && claim.extra != null && claim.lines[0].usd > limit / 2.5"
    assert not mistakes(when=when, label="${claim} ${red-team.lines.0.usd} ${limit} ${ok.kind}")


def test_a_models_plan_cannot_put_a_condition_on_a_gate():
    plan = '{"nodes": [{"id": "ok", "kind": "approval", "when": "false"}]}'
    with pytest.raises(BadInput, match="may not set `when`"):
        read_plan(plan, Situation(task=Task(goal="Pay.")))


def test_drawings_show_the_condition():
    work = graph(node("a"), node("b", ["a"], when="a == 'x'"))
    assert "← a, when a == 'x'" in str(work) and "n0 -.-> n1" in work.to_mermaid()


@pytest.mark.slow
def test_a_graph_with_no_condition_does_not_load_the_library():
    code = (
        "import sys; from smythe_temporal import Swarm; import smythe_temporal.runtime.catalogue\n"
        "Swarm.from_yaml('workflows/acquisition.yaml'); sys.exit('cel_expr_python' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
