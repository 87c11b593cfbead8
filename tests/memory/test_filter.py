import json
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from smythe_temporal.memory.extraction import TAGS, ExtractionFilter, extract, operation_of
from smythe_temporal.memory.spec import LAYERS, OPERATIONS, ExtractionReport, TenantScope
from smythe_temporal.memory.tables import SCHEMA
from smythe_temporal.memory.writing import Writer
from smythe_temporal.storage.database import Database
from tests.memory.operations import block, edge, event, fact, skill, trigger

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],
)
SCRAPS = ["a", " ", "\n", "<", ">", "</", "<MEMORY_", "<GRAPH", "{}", "[", "`", "é", "<b>"]
TAG_SCRAPS = [f"<{slash}{tag}>" for tag in TAGS for slash in ("", "/")]
PROSE = st.lists(st.sampled_from([*SCRAPS, "<MEMORY_EXTRACT> is a tag"])).map("".join)
CUTS = st.lists(st.integers(0, 400), max_size=60)
MEMORY = Database()


def filtered(text, cuts):
    sieve, edges = ExtractionFilter(), [0, *sorted(cuts), max([len(text), *cuts])]
    pieces = [sieve.feed(text[edges[n] : edges[n + 1]]) for n in range(len(edges) - 1)]
    return "".join(pieces) + sieve.flush(), sieve.blocks


@SEEDED
@given(st.lists(st.tuples(PROSE, st.sampled_from(TAGS), PROSE), max_size=3), PROSE, CUTS)
def test_blocks_go_and_all_other_text_stays(parts, ending, cuts):
    bodies = [f"\n{json.dumps([inside])}" for _, _, inside in parts]
    blocks = [f"{p}<{tag}>{body}</{tag}>" for (p, tag, _), body in zip(parts, bodies, strict=True)]
    text, prose = "".join(blocks) + ending, "".join(p for p, _, _ in parts) + ending
    assert filtered(text, cuts) == filtered(text, range(len(text))) == (prose, bodies)


@SEEDED
@given(st.lists(st.sampled_from([*SCRAPS, *TAG_SCRAPS, "```", " " * 39])).map("".join), CUTS)
def test_no_way_of_cutting_changes_the_result(text, cuts):
    assert filtered(text, cuts) == filtered(text, range(len(text))) == filtered(text, [])


def test_text_is_held_back_only_while_it_may_be_a_tag():
    sieve = ExtractionFilter()
    assert [sieve.feed(each) for each in ("1 <", " 2 <MEM", "O>", "<GRAPH_")] == [
        "1 ",
        "< 2 ",
        "<MEMO>",
        "",
    ]
    assert sieve.flush() == "<GRAPH_"


@pytest.mark.parametrize("wrap", ["{}", "```json\n{}\n```", "Here:\n{}\n"])
def test_an_ordinary_json_answer_is_left_whole(wrap):
    answer = wrap.format(json.dumps({"ops": [fact("a", "b")]}))
    found = extract(answer, LAYERS, None)
    assert (found.text, found.operations, found.refused) == (answer.strip(), [], [])


@pytest.mark.parametrize(
    "body",
    [
        "<MEMORY_EXTRACT>[@]</MEMORY_EXTRACT>",
        "<MEMORY_EXTRACT>\n```json\n[@]\n```\n</MEMORY_EXTRACT>",
        '<GRAPH_OPERATIONS>{"ops": [@]}</GRAPH_OPERATIONS>',
        '<GRAPH_OPERATIONS> {"operations": [@]} </GRAPH_OPERATIONS>',
        "<MEMORY_EXTRACT></MEMORY_EXTRACT><MEMORY_EXTRACT>@",
    ],
)
def test_a_block_is_read_in_the_shapes_that_models_write(body):
    found = extract("Hi.\n\n" + body.replace("@", json.dumps(fact("a", "b"))), LAYERS, None)
    assert (found.text, [each.text for each in found.operations]) == ("Hi.", ["b"])
    assert not found.refused


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        ({"op": "drop_table"}, "cannot be 'drop_table'"),
        (7, "cannot be None"),
        ({**fact("a", "b"), "tenant_id": "other"}, "Unknown key 'tenant_id'"),
        (fact("a"), "needs `text`"),
        (fact("a", size=float("nan")), "JSON"),
        (edge("a", "A"), "two different"),
        (event("x", at="0001-01-01T00:00:00+14:00"), "between the years"),
        (trigger("x", due_at="tomorrow"), "due_at"),
    ],
)
def test_a_bad_operation_is_refused_alone(bad, why):
    found = extract("Hi." + block(bad, event("fine")), LAYERS, None)
    assert (found.text, [each.text for each in found.operations]) == ("Hi.", ["fine"])
    assert why in found.refused[0]


def test_a_broken_or_endless_block_costs_no_answer():
    found = extract('Hi.<MEMORY_EXTRACT>[{"op":', LAYERS, None)
    assert (found.text, found.refused[0][:19]) == ("Hi.", "A block is not JSON")
    found = extract(block(*[event("x")] * 101), LAYERS, None)
    assert (len(found.operations), len(found.refused)) == (100, 1)


def test_a_time_with_no_offset_is_the_one_that_the_model_was_told(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-9")
        time.tzset()
        found = extract(block(trigger("x", due_at="2030-01-01T15:00")), LAYERS, None)
    time.tzset()
    assert found.operations[0].due_at.isoformat() == "2030-01-01T15:00:00+09:00"


ODD = st.sampled_from(
    [
        *("a", "B", "ß" * 200, "\ud83d", "a\0", "", "9999-12-31", "2030-01-01", 1e30, None),
        *(
            ["\ud83d"],
            {"\ud83d": "\ud83d"},
            {"n": 10**400},
            {"a": json.loads("[" * 300 + "]" * 300)},
        ),
    ]
)
SOUND = [fact("a", "b"), edge("a", "b"), event("a"), skill("a", "b"), trigger("a")]


@SEEDED
@given(st.sampled_from(SOUND), ODD, st.data())
def test_whatever_is_not_refused_can_be_passed_on_and_written(sound, odd, data):
    key = data.draw(st.sampled_from(list(OPERATIONS[sound["op"]][0].model_fields)))
    found = extract(block({**sound, key: odd}), LAYERS, None)
    assert len(found.operations) + len(found.refused) == 1
    report = ExtractionReport(operations=[x.model_dump(mode="json") for x in found.operations])
    passed_on = json.loads(report.model_dump_json())["operations"]
    assert [operation_of(each) for each in passed_on] == found.operations
    with MEMORY.transaction(SCHEMA) as sql:
        writer = Writer(sql, MEMORY, TenantScope(tenant_id="t"))
        for operation in found.operations:
            writer.apply(operation)
        writer.finish()
