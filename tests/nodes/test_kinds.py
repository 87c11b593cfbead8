"""A kind of node is one class, and only the union lists it."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from smythe_temporal import BadInput, ExecutionGraph, Node
from smythe_temporal.spec.graph_file import file_schema
from smythe_temporal.spec.node import kinds
from smythe_temporal.spec.parsing import parse
from tests.support.graphs import ROOT, until


@pytest.mark.slow
def test_a_new_kind_is_one_module_and_outlives_a_crash(app, sim):
    shutil.copy(Path(__file__).with_name("own_kind.py"), app.folder)
    sim.brain = lambda request: {"id": str(request["messages"][0]["content"])}
    own = "--app", "own_kind:swarm"
    leaflet = {"id": "leaflet", "kind": "leaflet", "label": "Write."}
    assert "needs `languages`" in app.refusal("run", app.graph([leaflet]), *own)
    running = app.start(
        "run", app.graph([leaflet | {"languages": ["fr", "de"]}]), "--id", "r", *own
    )
    until(lambda: "Translate this?" in running.log())
    app.crash()
    approving = "import own_kind; own_kind.swarm.handle('r').approve('leaflet')"
    app.ok("-c", approving, command=sys.executable)
    run = app.json("resume", "r", *own)
    assert [node["id"] for node in run["nodes"]] == ["leaflet", "leaflet/fr", "leaflet/de"]
    assert run["status"] == "completed" and list(sim.counts.values()) == [1, 1, 1]


@pytest.mark.parametrize("name", kinds())
def test_node_gives_the_class_of_its_kind_and_it_survives_storage(name):
    node = Node(kind=name.title(), label="Do it")
    stored = ExecutionGraph(nodes=[node]).model_dump_json(exclude_defaults=True)
    assert type(node) is kinds()[name] and ExecutionGraph.model_validate_json(stored).nodes == [
        node
    ]


def test_the_schema_offers_each_kind_only_its_own_keys():
    offered = {
        name: set(file_schema()["$defs"][kind.__name__]["properties"])
        for name, kind in kinds().items()
    }
    assert offered == {name: set(kind.model_fields) for name, kind in kinds().items()}
    assert "over" in offered["map"] - offered["agent"] and "model" not in offered["approval"]


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ({"kind": "approval", "quorom": 2}, "Did you mean 'quorum'?"),
        ({"kind": "approval", "modle": "x"}, "Remove it"),
        ({"kind": "approval", "over": []}, "on the approval node 'a'. It needs `kind: map`."),
        ({"kind": "aproval"}, "Did you mean 'approval'?"),
        ({"agent": {"name": "x", "personna": ""}}, "nodes[0].agent.personna: Unknown key"),
    ],
)
def test_a_hint_names_only_keys_of_the_nodes_kind(node, words):
    with pytest.raises(BadInput) as refused:
        parse(ExecutionGraph, {"nodes": [{"id": "a", **node}]})
    assert words in str(refused.value)


def test_the_reference_is_made_from_the_classes():
    spec = importlib.util.spec_from_file_location("write_nodes", ROOT / "docs/write_nodes.py")
    spec.loader.exec_module(writer := importlib.util.module_from_spec(spec))
    assert writer.PAGE.read_text("utf-8") == writer.page(), "Run: make schema"


@pytest.mark.parametrize(
    ("file", "planted"),
    [
        ("nodes/agent/briefing.py", "import random"),
        ("nodes/approval.py", "import smythe_temporal.tools.mcp_runtime"),
        ("engine/scheduler.py", "import smythe_temporal.nodes.approval"),
    ],
)
def test_the_check_refuses_an_import_that_replayed_code_may_not_have(tmp_path, file, planted):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "smythe_temporal", tmp_path / "smythe_temporal", ignore=ignored)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / "smythe_temporal" / file).open("a") as source:
        source.write(f"{planted}\n")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and f"-> {planted.split()[1]}" in " ".join(done.stdout.split())
