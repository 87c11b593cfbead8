"""A file as people save it gives the same graph, and a mistake is named with its line."""

import json

import jsonschema
import pytest
import yaml

from smythe_temporal import BadInput, ExecutionGraph, Node, load_graph
from smythe_temporal.spec.graph_file import dump_graph, file_schema
from smythe_temporal.spec.shipped import shipped_graphs
from tests.support.graphs import ROOT

CLEAN = """\
topology: fork_join
goal: Évaluer Société Générale
nodes:
  - id: étude
    label: |
      First line
      Second line
    failure_policy: retry
  - id: memo
    depends_on: [étude]
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "g.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_graph(path)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("fork_join", "Fork-Join").replace("retry", "RETRY"),
        CLEAN.replace("[étude]", "étude"),
        "---\n" + CLEAN + "...\n",
        json.dumps(yaml.safe_load(CLEAN)),
    ],
)
def test_other_ways_of_saving_give_the_same_graph(load, saved):
    assert load(saved) == load(CLEAN)


def test_text_stays_as_typed_and_schemas_get_json_types(load):
    graph = load("""
inputs: {zip: 01234, version: 1.10, day: 2026-01-02, country: NO, needed: }
max_budget_usd: $0.10
nodes:
  - id: no
    output_schema: {type: object, maxProperties: 2, additionalProperties: false, enum: [yes, "1"]}
  - {id: 1, depends_on: [no]}
""")
    assert list(graph.inputs.values()) == ["01234", "1.10", "2026-01-02", "NO", None]
    assert (str(graph.max_budget_usd), graph.nodes[1].depends_on) == ("0.10", ["no"])
    assert list(graph.nodes[0].output_schema.values())[1:] == [2, False, ["yes", "1"]]


def test_anchors_and_merge_keys_share_settings(load):
    graph = load("nodes:\n- &base {id: a, max_retries: 4}\n- {<<: *base, id: b}\n")
    assert [(node.id, node.max_retries) for node in graph.nodes] == [("a", 4), ("b", 4)]


def test_every_mistake_is_reported_together_with_its_line(load):
    with pytest.raises(BadInput) as raised:
        load("""\
goal: Assess ${compny}
inputs: {company: Acme}
nodes:
  - id: a
    depends_on: [b]
    max_retries: many
  - id: b
    depends_on: [a, reserch]
    labl: Hello
  - id: research
    max_turns: 2
    agent: {name: R, personna: Hi}
    timeout_s: 1
    timeout_s: 2
""")
    lines = [line.partition("g.yaml:")[2] for line in str(raised.value).splitlines()]
    expected = [
        ("1:", "Did you mean 'company'"),
        ("5:", "cycle: a → b → a"),
        ("6:", "`max_retries` should be a valid integer"),
        ("8:", "Did you mean 'research'"),
        ("9:", "Did you mean 'label'"),
        ("11:", "`kind: handoff`"),
        ("12:", "Did you mean 'persona'"),
        ("14:", "given twice"),
    ]
    for line, (number, words) in zip(lines, expected, strict=True):
        assert line.startswith(number) and words in line


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 40))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "holds no graph"),
        ("nodes: []", "no nodes"),
        (CLEAN + "worst_case: 1", "Unknown key 'worst_case'. Remove it"),
        ("nodes:\n\t- id: a", "Indent with spaces"),
        ("nodes:\n- id: a\n  label: Note: this", "in quotes"),
        (CLEAN.encode("cp1252"), "g.yaml:2: .* UTF-8"),
        ("nodes: [{id: a/b}]", "may not"),
        ("nodes: [{id: a, output_schema: {type: thing}}]", "JSON Schema"),
        ("nodes: [{id: a, output_schema: {$ref: 'other.json'}}]", "inside the schema"),
        ("nodes: [{id: a, kind: approval, approvers: [x], quorum: 2}]", "quorum"),
        ("nodes: [{id: a}]\nmax_budget_usd: .nan", "max_budget_usd"),
        ("nodes: [{id: a}]\nmax_budget_usd: 1,5", "max_budget_usd"),
        pytest.param(LAUGHS, "aliases written out", id="aliases"),
        ("nodes: &n [*n]", "aliases written out"),
        pytest.param("nodes: " + "[" * 100_000, "nests over 50|nesting depth", id="nesting"),
        pytest.param("nodes:\n" + "- {id: a}\n" * 20_001, "20,000 nodes", id="size"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(load, content, words):
    with pytest.raises(BadInput, match=words):
        load(content)


@pytest.mark.parametrize("path", shipped_graphs().values(), ids=shipped_graphs())
def test_shipped_graphs_fit_the_schema_and_survive_a_round_trip(load, path):
    jsonschema.validate(yaml.safe_load(path.read_bytes()), file_schema())
    assert load(dump_graph(load_graph(path))) == load_graph(path)


def test_the_committed_schema_is_current():
    committed = json.loads((ROOT / "workflows" / "graph.schema.json").read_bytes())
    assert committed == file_schema(), "run: make schema"


def test_a_graph_prints_as_a_tree_and_as_mermaid():
    nodes = [
        Node(id="a", agent='Q"x]'),
        Node(label="Read it"),
        Node(id="ok", kind="approval", depends_on=["a", "read-it"]),
    ]
    graph = ExecutionGraph(topology="fork-join → serial", nodes=nodes)
    assert str(graph).splitlines() == [
        "Graph (fork-join → serial)",
        "├─ 2 side by side",
        '│  ├─ a [Q"x]]',
        "│  └─ read-it: Read it",
        "└─ ok [approval] ← a, read-it",
        "",
        "Nodes: 3 | Depth: 2 | Agents: 2",
    ]
    assert graph.to_mermaid().split("\n    ") == [
        "flowchart TD",
        'n0["a: Q#34;x#93;"]',
        'n1["read-it"]',
        'n2{"ok"}',
        "n0 --> n2",
        "n1 --> n2",
    ]
