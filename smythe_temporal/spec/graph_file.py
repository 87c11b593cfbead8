"""Graph files: YAML in, with a line number for each mistake, and YAML out."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from smythe_temporal.spec.errors import BadInput, Mistake, Place
from smythe_temporal.spec.files import read_file
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.parsing import read_graph, refuse

MAX_FILE_BYTES = 20_000_000
MAX_NESTING = 50
MAX_EXPANDED = 50_000_000
"""The size with every alias written out, counting 40 for each value besides its text."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_FREE_FORM_KEYS = {"output_schema", "args", "over"}


def load_graph(path: str | Path) -> ExecutionGraph:
    """Reads a graph file. Raises `BadInput` with each mistake and its line."""
    root = _compose(Path(path))
    reader = _Reader()
    graph, mistakes = read_graph(reader.read(root))
    lines = [(_line_of(root, place), text) for place, text in mistakes] + reader.repeated
    refuse([Mistake((line,), text) for line, text in sorted(lines)], lambda at: f"{path}:{at[0]}")
    assert graph
    return graph


def dump_graph(graph: ExecutionGraph) -> str:
    """Returns the graph as the text of a graph file."""
    data = graph.model_dump(mode="json", exclude_defaults=True)
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def parse_graph(dumped: str) -> ExecutionGraph:
    """Reads back what `dump_graph` wrote."""
    return ExecutionGraph.model_validate(yaml.safe_load(dumped))


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def file_schema() -> dict[str, Any]:
    """Returns the JSON Schema of graph files, for editors."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **ExecutionGraph.model_json_schema(),
    }


def _compose(path: Path) -> yaml.Node:
    data = read_file(path, MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{path} is over 20 MB. Pass long texts with --input KEY=@FILE.")
    try:
        _check_limits(data, path)
        root: yaml.Node | None = yaml.compose(data, _LOADER)
    except yaml.reader.ReaderError as error:
        line = data[: error.position].count(b"\n") + 1
        raise BadInput(f"{path}:{line}: {error.reason}. Save the file as UTF-8 text.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(
            f"{path}:{line}: This is not valid YAML: {error.problem}. Indent with spaces, "
            "and put text that holds a colon or starts with a symbol in quotes."
        ) from None
    if not isinstance(root, yaml.MappingNode):
        raise BadInput(
            f"{path} holds no graph: it needs a `nodes:` list. "
            "`smythe-temporal init` writes an example."
        )
    return root


def _check_limits(data: bytes, path: Path) -> None:
    """Measures the flat stream of events, before anything recurses or expands an alias."""
    anchors: dict[str | None, tuple[int, int]] = {}
    stack: list[list[Any]] = [[None, 0, 0]]  # anchor, size and height of each open collection
    for event in yaml.parse(data, _LOADER):
        size = height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            stack.append([event.anchor, 40, 0])
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, height = stack.pop()
            anchors[anchor] = size, height = size, height + 1
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = size, height = 40 + len(event.value), 0
        elif isinstance(event, yaml.AliasEvent):
            inside_itself = any(event.anchor == anchor for anchor, _, _ in stack)
            size, height = anchors.get(event.anchor, (0, MAX_NESTING * inside_itself))
        top = stack[-1]
        top[1], top[2] = top[1] + size, max(top[2], height)
        if len(stack) + height > MAX_NESTING + 1 or top[1] > MAX_EXPANDED:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise BadInput(
                f"{path}:{line}: With its aliases written out, the file nests over {MAX_NESTING} "
                "levels or passes 50 MB. Flatten it, or name shared agents under `agents`."
            )


class _Reader:
    """Keeps scalars as they were typed, and lets each field's own type convert them.

    YAML's guesses would turn the id `no` into false and the input `01.10` into 1.1.
    """

    def __init__(self) -> None:
        self.repeated: list[tuple[int, str]] = []

    def read(self, node: yaml.Node, as_json: bool = False) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, as_json) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return {
                key: self.read(value, as_json or key in _FREE_FORM_KEYS)
                for key, value in self._entries(node)
            }
        if node.tag.endswith(":null"):
            return None
        if as_json and node.tag.endswith((":int", ":float", ":bool")):
            return _json_scalar(node.value)
        return node.value

    def _entries(self, node: yaml.MappingNode) -> Iterator[tuple[str, yaml.Node]]:
        own: dict[str, yaml.Node] = {}
        for key, value in node.value:
            merged = value.value if isinstance(value, yaml.SequenceNode) else [value]
            if key.value == "<<" and all(isinstance(m, yaml.MappingNode) for m in merged):
                yield from (entry for m in reversed(merged) for entry in self._entries(m))
                continue
            name = key.value if isinstance(key, yaml.ScalarNode) else "{…}"
            if name in own:
                text = f"The key {name!r} is given twice. Keep one."
                self.repeated.append((key.start_mark.line + 1, text))
            own[name] = value
        yield from own.items()


def _json_scalar(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text


def _line_of(node: yaml.Node, place: Place) -> int:
    mark = node.start_mark
    for step in place:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            mark = node.start_mark
        elif isinstance(node, yaml.MappingNode):
            for index, (key, value) in enumerate(node.value):
                if step in (key.value, index):
                    node, mark = value, key.start_mark
    return int(mark.line) + 1
